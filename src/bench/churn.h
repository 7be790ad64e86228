#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "model/batch.h"
#include "model/history.h"

namespace kiln::bench {

// Cuts each series into short-lived ones, which differ in the label `pod`. Series take turns to end, but each a
// multiple of five minutes before `end_ms`, so that 5-minute windows that end there hold what they would without the
// cuts.
struct Churn {
  int64_t lifetime_ms = 0;  // A multiple of five minutes, or 0 for no cuts.
  int64_t end_ms = 0;

  // Of the pod that holds a series' sample at `time_ms`.
  TimeRange LifeAt(std::string_view label_key, int64_t time_ms) const;
  static std::string PodKey(std::string_view label_key, TimeRange life);
};

// Its series stand in the order of their births, as a server would meet them.
class ChurnedHistory : public History {
 public:
  // Borrows `whole`.
  ChurnedHistory(const History& whole, Churn churn);

  const std::vector<Series>& series() const override { return series_; }
  void Read(size_t series, TimeRange range, Samples& samples) const override;

 private:
  const History& whole_;
  std::vector<Series> series_;
  std::vector<size_t> origins_;  // In `whole_`.
};

// Thread-safe if `next` is, which it borrows.
class ChurningSink : public Sink {
 public:
  ChurningSink(Sink& next, Churn churn) : next_(next), churn_(churn) {}
  void Write(const Batch& batch) override;

 private:
  Sink& next_;
  Churn churn_;
};

}  // namespace kiln::bench
