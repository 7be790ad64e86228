#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <set>

#include "base/env.h"
#include "storage/published.h"

namespace kiln::storage {

// Counts the series that have a sample in the head, or one from the last hour. Writes note nothing for that: it walks
// the published series when it is asked, and adds the newer ones to that count for some seconds. Thread-safe.
class ActiveSeries {
 public:
  // Borrows both.
  ActiveSeries(Env& env, const Published& published) : env_(env), published_(published) {}

  // `indexed` is the number of series in the index.
  uint64_t Count(uint64_t indexed);
  // The series from `first_id` on count until the result is dropped, by when their samples are to be published.
  std::shared_ptr<void> Expect(uint32_t first_id);

 private:
  void Recount(int64_t now_ms);

  Env& env_;
  const Published& published_;

  std::mutex mutex_;  // Guards the rest.
  std::multiset<uint32_t> expected_from_;
  std::weak_ptr<const Version> version_;  // A seal, a deletion and new ids each bring another.
  int64_t counted_at_ms_ = 0;
  uint64_t inactive_ = 0;
};

}  // namespace kiln::storage
