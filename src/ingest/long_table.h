#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "ingest/events.h"

// Tables with a row for each sample, whatever their format. Every column but the time and these two is a label.
namespace kiln::ingest {

struct LongTable {
  size_t metric_column = 0;
  size_t value_column = 0;
  // The metric's column is `__name__`, as in Kiln's own files. Then only `timestamp` is the time, if there is one, and
  // labels are taken exactly as they stand.
  bool is_export = false;

  // Empty if the table is wide: it lacks `value` or a column that names the metric, or `labels=` lists either. The
  // caller checks that the metric's column holds text. `also_metric` is one more name for that column.
  static std::optional<LongTable> Of(std::span<const std::string> columns, const EventOptions& options,
                                     std::string_view also_metric = "metric");
};

// The label that a column of a long table holds: its name, unless docs/format/parquet.md has renamed it.
std::string LabelOfColumn(std::string_view column);

}  // namespace kiln::ingest
