#pragma once

#include <cstdint>
#include <functional>
#include <set>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "storage/test_store.h"

namespace kiln::storage {

// For tests: what a store may hold, after writes and deletes of which some failed. One that failed is *in doubt*: it
// counts wholly or not at all, in its place in the order. Once it has been seen to count, it must go on counting.
class Ledger {
 public:
  // Each runs `attempt`, which tells the store, and passes on what that throws.
  void Write(const std::vector<TestSample>& samples, const std::function<void()>& attempt);
  void Delete(std::span<const compute::Selection> selections, const std::function<void()>& attempt);
  // From now on, samples that have expired by this clock may be gone.
  void AllowExpiry(int64_t now_ms, int64_t retention_ms);

  // These return what is wrong with `found`, or nothing.
  std::string Observe(const Contents& found);
  // Ends all doubt.
  std::string ObserveAfterRestart(const Contents& found);
  // What a flush has left of the expired samples must stay from now on, until more expiry is allowed.
  void NoteFlushed(const Contents& found);

  // If no change in doubt counts, and nothing has expired.
  const Contents& likely() const { return outcomes_.front().contents; }
  // It doubles with each change in doubt.
  size_t outcomes() const { return outcomes_.size(); }

 private:
  struct Outcome {
    Contents contents;
    uint64_t counted = 0;  // A bit for each change in doubt.
  };

  void Apply(const std::function<void(Contents&)>& change, const std::function<void()>& attempt);
  Contents Unexpired(const Contents& contents) const;

  std::vector<Outcome> outcomes_{1};
  int doubts_ = 0;
  // An expired sample may be gone, and a repeat may have taken its place, so it only has to be one of these.
  std::set<std::tuple<int, int64_t, uint64_t>> undeleted_;
  int64_t expired_before_ms_ = INT64_MIN;
  int64_t newest_ms_ = -kTimeMsMax;
};

}  // namespace kiln::storage
