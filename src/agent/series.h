#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "agent/fields.h"
#include "model/batch.h"

namespace kiln::agent {

using LabelMap = std::map<std::string, std::string>;

// The label key of both sets, of which `more` wins. Throws kBadInput as AppendLabelKey does.
std::string LabelKeyOf(const LabelMap& labels, LabelMap more = {});

// Values that share their labels.
struct Group {
  std::string label_key;
  Values values;
};

// Adds all of a group's values as one event.
void AddEvent(const Group& group, int64_t time_ms, Batch& batch);

// Knows which series a card had last, to tell those that begin and end. Not thread-safe.
class SeriesLedger {
 public:
  // `groups` hold all that the card has now. Adds the fresh values, the first of each new series, and a stale marker
  // for each series that has gone.
  void Advance(const std::vector<Group>& groups, int64_t time_ms, Batch& batch);

 private:
  // By label key and metric: the last turn in which the series was there.
  std::map<std::string, std::map<std::string_view, uint64_t>> live_;
  uint64_t turn_ = 0;
};

// Keeps the value that was last written to each series, until a stale marker ends it. Thread-safe.
class LatestValues : public Sink {
 public:
  void Write(const Batch& batch) override;

  // All at the time of the last event.
  Batch Get() const;

 private:
  mutable std::mutex mutex_;
  std::map<std::string, std::map<std::string, double, std::less<>>, std::less<>> values_;  // By label key and metric.
  int64_t time_ms_ = 0;
};

}  // namespace kiln::agent
