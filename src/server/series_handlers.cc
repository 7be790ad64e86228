#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <tuple>
#include <vector>

#include "base/error.h"
#include "promql/engine.h"
#include "promql/result_json.h"
#include "promql/selector_budget.h"
#include "promql/text.h"
#include "server/handlers.h"
#include "server/parameters.h"

namespace kiln::server {

std::vector<compute::Selection> SelectionsOf(const Parameters& parameters, std::string_view fallback) {
  const TimeRange range = parameters.Range();
  std::vector<compute::Selection> selections;
  promql::SelectorBudget budget;
  for (const std::string_view selector : parameters.All("match[]")) {
    selections.push_back({Parameters::Blaming("match[]", [&] { return promql::ParseSelector(selector); }), range});
    budget.Charge(selections.back().matchers);
  }
  if (selections.empty()) selections.push_back({{Matcher(std::string(fallback), MatchOp::kNotEqual, "")}, range});
  return selections;
}

namespace {

// Holds a query's slot for as long as its table is in use.
struct LookUp {
  LookUp(const Call& call, const std::vector<compute::Selection>& selections)
      : slot(call.AwaitQuerySlot(call.services.options.query_timeout_ms)),
        table(selections.front().range.empty() ? LabelTable() : call.source().Series(selections)) {}

  access::FairQueue::Held slot;
  LabelTable table;
};

// The first `limit` of `items`, or with 0 all of them, as an array.
template <typename Item, typename Append>
Response ArrayResponse(const Call& call, const std::vector<Item>& items, size_t limit, Append append) {
  const size_t count = limit == 0 ? items.size() : std::min(limit, items.size());
  std::string array = "[";
  for (size_t i = 0; i < count; ++i) {
    if (i > 0) array.push_back(',');
    append(array, items[i]);
  }
  array.push_back(']');
  std::vector<std::string> warnings = call.warnings();
  if (count < items.size()) warnings.emplace_back("results truncated due to limit");
  return SuccessResponse(array, warnings);
}

// The `limit` largest counts, equal ones by name, without holding the others.
class TopCounts {
 public:
  explicit TopCounts(size_t limit) : limit_(limit) {}

  // `name()` is called only if the count ranks so far.
  template <typename Name>
  void Add(uint64_t count, Name name) {
    if (top_.size() == limit_ && count < top_.rbegin()->count) return;
    top_.insert({count, std::string(name())});
    if (top_.size() > limit_) top_.erase(std::prev(top_.end()));
  }

  std::string Json() const {
    std::string array;
    for (const auto& [count, name] : top_) {
      array += fmt::format(R"({}{{"name":{},"value":{}}})", array.empty() ? "" : ",", promql::Quoted(name), count);
    }
    return '[' + array + ']';
  }

 private:
  struct Entry {
    uint64_t count;
    std::string name;

    bool operator<(const Entry& other) const { return std::tie(other.count, name) < std::tie(count, other.name); }
  };

  size_t limit_;
  std::multiset<Entry> top_;
};

}  // namespace

Response HandleSeries(const Call& call) {
  const Parameters parameters = Parameters::OfUrlAndForm(call.request);
  if (parameters.All("match[]").empty()) throw Error(ErrorKind::kBadInput, "no match[] parameter provided");
  const size_t limit = parameters.Limit();
  const LookUp found(call, SelectionsOf(parameters, kMetricNameLabel));
  const LabelRows rows(found.table);
  std::vector<Label> labels;
  return ArrayResponse(call, rows.SortedRows(), limit, [&](std::string& out, uint32_t row) {
    rows.Get(row, labels);
    promql::AppendJsonLabels(out, labels);
  });
}

Response HandleLabelNames(const Call& call) {
  const Parameters parameters = Parameters::OfUrlAndForm(call.request);
  const size_t limit = parameters.Limit();
  const LookUp found(call, SelectionsOf(parameters, kMetricNameLabel));
  std::vector<std::string> names = found.table.Names();
  std::erase_if(names, [&](const std::string& name) {
    return std::ranges::all_of(found.table.Column(name).codes, [](uint32_t code) { return code == 0; });
  });
  return ArrayResponse(call, names, limit, promql::AppendJsonString);
}

Response HandleLabelValues(const Call& call) {
  const std::string name = DecodeLabelName(call.segment);
  const Parameters parameters = Parameters::OfUrlAndForm(call.request);
  const size_t limit = parameters.Limit();
  const LookUp found(call, SelectionsOf(parameters, name));
  const LabelColumn column = found.table.Column(name);

  std::vector<bool> seen(column.dictionary->size());
  std::vector<std::string_view> values;
  for (const uint32_t code : column.codes) {
    if (code == 0 || seen[code]) continue;
    seen[code] = true;
    values.push_back((*column.dictionary)[code]);
  }
  std::ranges::sort(values);
  return ArrayResponse(call, values, limit, promql::AppendJsonString);
}

// Unlike elsewhere, a negative `limit` means all and 0 means none.
Response HandleMetadata(const Call& call) {
  const Parameters parameters = Parameters::OfUrl(call.request);
  int64_t families_left = parameters.Integer("limit").value_or(-1);
  const int64_t per_family = parameters.Integer("limit_per_metric").value_or(0);
  // Narrowing it takes a look-up.
  const auto slot = call.matchers().empty() ? nullptr : call.AwaitQuerySlot(call.services.options.query_timeout_ms);
  std::string data = "{";
  for (auto& [family, entries] :
       call.services.metadata.List(call.token(), call.source(), parameters.Text("metric").value_or(""))) {
    if (families_left == 0) break;
    if (families_left > 0) --families_left;
    if (per_family > 0) entries.resize(std::min<size_t>(entries.size(), per_family));
    if (data.size() > 1) data.push_back(',');
    promql::AppendJsonString(data, family);
    for (const MetricMetadata& entry : entries) {
      data += fmt::format(R"({}{{"type":"{}","help":{},"unit":{}}})", &entry == entries.data() ? ":[" : ",",
                          MetricTypeName(entry.type), promql::Quoted(entry.help), promql::Quoted(entry.unit));
    }
    data.push_back(']');
  }
  return SuccessResponse(call, data + '}');
}

Response HandleCardinality(const Call& call) {
  constexpr int64_t kLimitMax = 10'000;
  const int64_t limit = Parameters::OfUrl(call.request).Integer("limit").value_or(10);
  if (limit < 1 || limit > kLimitMax) Parameters::Reject("limit", fmt::format("it must be from 1 to {}", kLimitMax));
  const LookUp all(call, SelectionsOf({}, kMetricNameLabel));

  TopCounts series_by_metric(limit);
  TopCounts values_by_label(limit);
  TopCounts bytes_by_label(limit);
  TopCounts series_by_pair(limit);
  uint64_t pairs = 0;
  for (const std::string& name : all.table.Names()) {
    const LabelColumn column = all.table.Column(name);
    std::vector<uint32_t> series(column.dictionary->size());
    for (const uint32_t code : column.codes) ++series[code];
    uint64_t values = 0;
    uint64_t bytes = 0;
    for (uint32_t code = 1; code < series.size(); ++code) {
      if (series[code] == 0) continue;
      const std::string_view value = (*column.dictionary)[code];
      ++values;
      bytes += (name.size() + value.size() + 2) * series[code];  // Each text has a byte for its length.
      series_by_pair.Add(series[code], [&] { return fmt::format("{}={}", name, value); });
      if (name == kMetricNameLabel) series_by_metric.Add(series[code], [&] { return value; });
    }
    if (values == 0) continue;
    pairs += values;
    values_by_label.Add(values, [&] { return name; });
    bytes_by_label.Add(bytes, [&] { return name; });
  }
  const TimeRange times = call.StoredTimes();
  return SuccessResponse(
      call,
      fmt::format(R"({{"headStats":{{"numSeries":{},"numLabelPairs":{},"chunkCount":0,"minTime":{},"maxTime":{}}},)"
                  R"("seriesCountByMetricName":{},"labelValueCountByLabelName":{},"memoryInBytesByLabelName":{},)"
                  R"("seriesCountByLabelValuePair":{}}})",
                  all.table.rows(), pairs, times.min_ms, times.max_ms, series_by_metric.Json(), values_by_label.Json(),
                  bytes_by_label.Json(), series_by_pair.Json()));
}

}  // namespace kiln::server
