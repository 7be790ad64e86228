#include "migrate/series_writer.h"

#include <algorithm>

#include "base/error.h"

namespace kiln::migrate {

void SeriesWriter::Begin(std::vector<Label>& labels) {
  std::string_view name;
  if (const auto found = std::ranges::find(labels, kMetricNameLabel, &Label::name); found != labels.end()) {
    name = found->value;
    labels.erase(found);
  }
  try {
    writer_.SetLabels(labels);
    metric_ = &metrics_.Get(name);
  } catch (const Error& error) {
    metric_ = nullptr;
    fault_ = error.what();
  }
}

void SeriesWriter::Add(int64_t time_ms, double value) {
  if (time_ms < slice_.min_ms || time_ms > slice_.max_ms) return;
  if (metric_ == nullptr) return writer_.report().Reject(0, fault_);
  writer_.AddField(*metric_, value);
  writer_.EndEvent(time_ms);
}

}  // namespace kiln::migrate
