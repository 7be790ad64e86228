#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <optional>
#include <string>

#include "ingest/gpu_log_lines.h"

namespace kiln::ingest {

// What only the whole of a GPU log can tell.
struct GpuLogSurvey {
  DateOrder date_order = DateOrder::kUnknown;
  absl::flat_hash_map<std::string, DecimalMark> marks;  // By the column's name. A point for the others.
  bool uses_date_lines = false;
  bool has_whole_times = true;  // Every row has a time of its own, with a date.

  // Rows that do not name their GPU are numbered from 0 in each round. One begins with each run, after `gpu_count`
  // rows, and after a pause of `pause_ms`.
  std::optional<uint32_t> gpu_count;
  std::optional<int64_t> pause_ms;
};

// Reads every line. Throws kBadInput, naming a flag, where it would have to guess.
GpuLogSurvey SurveyGpuLog(const Input& input, GpuLogDialect dialect, const EventOptions& options);

// A time that is good for the distance between two rows, whatever the zone.
std::optional<int64_t> RoughTime(std::string_view text);

}  // namespace kiln::ingest
