#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "base/limits.h"
#include "promql/text.h"
#include "server/handlers.h"
#include "server/parameters.h"

namespace kiln::server {
namespace {

constexpr size_t kLabelsToBlame = 10;
constexpr std::array<std::string_view, 3> kLimitUnitNames = {"count", "bytes", "milliseconds"};

std::string LimitsJson() {
  std::vector<std::string> entries;
  for (const LimitFacts& facts : AllLimits()) {
    entries.push_back(fmt::format(R"({{"limit":"{}","value":{},"unit":"{}","refusals":{}}})", facts.flag,
                                  LimitOf(facts.limit), kLimitUnitNames[static_cast<size_t>(facts.unit)],
                                  RefusalsOf(facts.limit)));
  }
  return fmt::format("[{}]", fmt::join(entries, ","));
}

struct BlamedLabel {
  std::string name;
  uint64_t values = 0;
  uint64_t series = 0;
  std::string_view metric;  // That has the most of those series.
};

BlamedLabel Blame(const std::string& name, const LabelColumn& column, const LabelColumn& metrics) {
  BlamedLabel label{name};
  std::vector<bool> seen(column.dictionary->size());
  std::vector<uint32_t> series_by_metric(metrics.dictionary->size());
  for (size_t row = 0; row < column.codes.size(); ++row) {
    const uint32_t code = column.codes[row];
    if (code == 0) continue;
    if (!seen[code]) ++label.values;
    seen[code] = true;
    ++label.series;
    ++series_by_metric[metrics.codes[row]];
  }
  label.metric = (*metrics.dictionary)[std::ranges::max_element(series_by_metric) - series_by_metric.begin()];
  return label;
}

std::string BlameJson(const LabelTable& series, const Interrupt& interrupt) {
  const LabelColumn metrics = series.Column(kMetricNameLabel);
  std::vector<BlamedLabel> labels;
  for (const std::string& name : series.Names()) {
    interrupt.Check();
    if (BlamedLabel label = Blame(name, series.Column(name), metrics); label.values > 0) {
      labels.push_back(std::move(label));
    }
  }
  std::ranges::stable_sort(labels, std::greater(), &BlamedLabel::values);
  std::vector<std::string> entries(std::min(labels.size(), kLabelsToBlame));
  for (size_t i = 0; i < entries.size(); ++i) {
    entries[i] = fmt::format(R"({{"name":{},"values":{},"series":{},"metric":{}}})", promql::Quoted(labels[i].name),
                             labels[i].values, labels[i].series, promql::Quoted(labels[i].metric));
  }
  return fmt::format("[{}]", fmt::join(entries, ","));
}

}  // namespace

Response HandleLimits(const Call& call) {
  const Parameters parameters = Parameters::OfUrl(call.request);
  const storage::Status status = call.WholeStore().status();
  const TimeRange times = call.UserTimes();
  std::vector<compute::Selection> selections = SelectionsOf(parameters, kMetricNameLabel);
  if (!parameters.Text("start") && !parameters.Text("end") && !times.empty()) {
    const int64_t start_ms = std::min(times.max_ms, call.services.options.env->NowMs()) - kHourMs;
    for (compute::Selection& selection : selections) selection.range.min_ms = std::max(start_ms, -kTimeMsMax);
  }
  const int64_t timeout_ms = call.services.options.query_timeout_ms;
  const Interrupt interrupt(timeout_ms, call.request.is_abandoned);
  const auto slot = call.AwaitQuerySlot(timeout_ms);
  const LabelTable series = selections.front().range.empty() ? LabelTable() : call.source().Series(selections);
  return SuccessResponse(
      call, fmt::format(R"({{"activeSeries":{},"indexBytes":{},"labels":{},"limits":{}}})", status.active_series,
                        status.index_bytes, BlameJson(series, interrupt), LimitsJson()));
}

}  // namespace kiln::server
