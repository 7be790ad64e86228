#pragma once

#include <absl/container/flat_hash_set.h>

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "model/batch.h"
#include "model/labels.h"
#include "rules/alerts.h"

namespace kiln::rules {

// Each is a metric's name as AppendString writes it, and a label key.
using SeriesSet = absl::flat_hash_set<std::string>;

// The samples that one evaluation of a rule writes, all at one time.
class Output {
 public:
  explicit Output(int64_t time_ms) : time_ms_(time_ms) {}

  // False, and nothing is added, if the series has a sample already. Throws as AppendLabelKey does.
  bool Add(std::string_view metric, std::span<Label> labels, double value);
  // ALERTS and ALERTS_FOR_STATE for those that are active.
  void AddAlerts(const Alerts& alerts);
  // A stale marker for each of `earlier` that has got no sample.
  void EndOthers(const SeriesSet& earlier);

  void WriteTo(Sink& sink) const;
  // Those that got a sample.
  SeriesSet& series() { return series_; }

 private:
  void Append(std::string_view series, double value);

  int64_t time_ms_;
  SeriesSet series_;
  Batch batch_;
};

}  // namespace kiln::rules
