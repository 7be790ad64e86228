#pragma once

#include <absl/container/flat_hash_set.h>

#include <cstdint>
#include <string>
#include <string_view>

#include "base/time.h"
#include "model/batch.h"
#include "model/sample.h"

namespace kiln::cli {

// What has been written, in bounded memory.
class Tally {
 public:
  void Add(const Batch& batch);
  void Add(const Tally& other);

  uint64_t samples() const { return samples_; }
  TimeRange times() const { return times_; }
  // Such as "21 series from 2026-12-25T10:00:00Z to 2026-12-25T11:00:00Z".
  std::string Extent() const;
  // Such as "12.3 M samples, 2.1 M/s", counting from when the tally was made.
  std::string Pace() const;

 private:
  static constexpr size_t kCountedSeriesMax = 3'000'000;

  void AddSeries(size_t hash) {
    if (series_.size() < kCountedSeriesMax) series_.insert(hash);
  }

  absl::flat_hash_set<size_t> series_;  // Their hashes.
  uint64_t samples_ = 0;
  TimeRange times_ = TimeRange::Empty();
  Stopwatch stopwatch_;
};

// Tallies what another sink has taken. Borrows it.
class TallyingSink : public Sink {
 public:
  explicit TallyingSink(Sink& sink) : sink_(sink) {}

  void Write(const Batch& batch) override {
    has_failed_ = true;
    sink_.Write(batch);
    has_failed_ = false;
    tally_.Add(batch);
  }

  const Tally& tally() const { return tally_; }
  // Tells an error of the sink from one of the source.
  bool has_failed() const { return has_failed_; }

 private:
  Sink& sink_;
  Tally tally_;
  bool has_failed_ = false;
};

// Such as "1 event" and "2 events".
std::string Plural(uint64_t count, std::string_view noun);

}  // namespace kiln::cli
