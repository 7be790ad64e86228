#include <algorithm>
#include <mutex>
#include <vector>

#include "base/error.h"
#include "promql/engine.h"
#include "promql/result_json.h"
#include "server/handlers.h"
#include "server/parameters.h"

namespace kiln::server {
namespace {

// With no `match[]`, every series that has the label `fallback`.
std::vector<compute::Selection> SelectionsOf(const Parameters& parameters, std::string_view fallback) {
  TimeRange range;
  range.min_ms = std::clamp(parameters.Time("start").value_or(range.min_ms), -kTimeMsMax, kTimeMsMax);
  range.max_ms = std::clamp(parameters.Time("end").value_or(range.max_ms), -kTimeMsMax, kTimeMsMax);
  if (range.empty()) Parameters::Reject("end", "end timestamp must not be before start time");

  std::vector<compute::Selection> selections;
  for (const std::string_view selector : parameters.All("match[]")) {
    try {
      selections.push_back({promql::ParseSelector(selector), range});
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kBadInput) throw;
      Parameters::Reject("match[]", error.what());
    }
  }
  if (selections.empty()) selections.push_back({{Matcher(std::string(fallback), MatchOp::kNotEqual, "")}, range});
  return selections;
}

// The first `limit` of `items`, or with 0 all of them, as an array.
template <typename Item, typename Append>
Response ArrayResponse(const std::vector<Item>& items, size_t limit, Append append) {
  const size_t count = limit == 0 ? items.size() : std::min(limit, items.size());
  std::string array = "[";
  for (size_t i = 0; i < count; ++i) {
    if (i > 0) array.push_back(',');
    append(array, items[i]);
  }
  array.push_back(']');
  return SuccessResponse(array, count < items.size());
}

}  // namespace

Response HandleSeries(const Call& call) {
  const Parameters parameters = Parameters::OfUrlAndForm(call.request);
  if (parameters.All("match[]").empty()) throw Error(ErrorKind::kBadInput, "no match[] parameter provided");
  const size_t limit = parameters.Limit();
  const std::scoped_lock slot(call.services.query_slots);
  const LabelRows rows(call.store().Series(SelectionsOf(parameters, kMetricNameLabel)));
  std::vector<Label> labels;
  return ArrayResponse(rows.SortedRows(), limit, [&](std::string& out, uint32_t row) {
    rows.Get(row, labels);
    promql::AppendJsonLabels(out, labels);
  });
}

Response HandleLabelNames(const Call& call) {
  const Parameters parameters = Parameters::OfUrlAndForm(call.request);
  const size_t limit = parameters.Limit();
  const std::scoped_lock slot(call.services.query_slots);
  const LabelTable table = call.store().Series(SelectionsOf(parameters, kMetricNameLabel));
  std::vector<std::string> names = table.Names();
  std::erase_if(names, [&](const std::string& name) {
    return std::ranges::all_of(table.Column(name).codes, [](uint32_t code) { return code == 0; });
  });
  return ArrayResponse(names, limit, promql::AppendJsonString);
}

Response HandleLabelValues(const Call& call) {
  const std::string name = DecodeLabelName(call.segment);
  const Parameters parameters = Parameters::OfUrlAndForm(call.request);
  const size_t limit = parameters.Limit();
  const std::scoped_lock slot(call.services.query_slots);
  const LabelColumn column = call.store().Series(SelectionsOf(parameters, name)).Column(name);

  std::vector<bool> seen(column.dictionary->size());
  std::vector<std::string_view> values;
  for (const uint32_t code : column.codes) {
    if (code == 0 || seen[code]) continue;
    seen[code] = true;
    values.push_back((*column.dictionary)[code]);
  }
  std::ranges::sort(values);
  return ArrayResponse(values, limit, promql::AppendJsonString);
}

}  // namespace kiln::server
