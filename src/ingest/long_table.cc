#include "ingest/long_table.h"

#include <absl/strings/match.h>

#include <algorithm>
#include <charconv>
#include <cstdint>

#include "ingest/event_rules.h"
#include "ingest/text.h"
#include "model/labels.h"

namespace kiln::ingest {

std::optional<LongTable> LongTable::Of(std::span<const std::string> columns, const EventOptions& options,
                                       std::string_view also_metric) {
  // The first of `names` that a column has.
  const auto find = [&](std::initializer_list<std::string_view> names) -> std::optional<size_t> {
    for (const std::string_view name : names) {
      const auto column =
          std::ranges::find_if(columns, [&](const std::string& any) { return absl::EqualsIgnoreCase(any, name); });
      if (column != columns.end() && !IsListedLabel(name, options)) return column - columns.begin();
    }
    return std::nullopt;
  };
  const std::optional<size_t> metric = find({kMetricNameLabel, "metric_name", "metric name", "metricname",
                                             "metric-name", "metric", "field_name", "_field", also_metric});
  const std::optional<size_t> value =
      find({"value", "metric_value", "metric value", "metricvalue", "metric-value", "_value"});
  if (!metric || !value) return std::nullopt;
  return LongTable{*metric, *value, columns[*metric] == kMetricNameLabel};
}

std::string LabelOfColumn(std::string_view column) {
  if (!Take(column, "__label_")) return std::string(column);
  std::string label;
  while (!column.empty()) {
    uint8_t byte = 0;
    const bool is_escape = column.size() >= 3 && column.front() == '%' &&
                           std::from_chars(column.data() + 1, column.data() + 3, byte, 16).ptr == column.data() + 3;
    label += is_escape ? static_cast<char>(byte) : column.front();
    column.remove_prefix(is_escape ? 3 : 1);
  }
  return label;
}

}  // namespace kiln::ingest
