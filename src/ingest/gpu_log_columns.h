#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "catalogue/signals.h"
#include "ingest/batch_writer.h"
#include "ingest/events.h"

namespace kiln::ingest {

// How a row of cells reads as the header of a GPU tool's log.
struct GpuHeaderMatch {
  catalogue::Tool tool = catalogue::Tool::kNvidiaSmi;
  size_t known_columns = 0;
};
// Empty unless a name is so typical of one tool that no other table would have it.
std::optional<GpuHeaderMatch> MatchGpuHeader(std::span<const std::string_view> cells);

// What the columns under one header of a GPU log hold.
struct GpuLogColumns {
  struct LabelColumn {
    size_t column = 0;
    std::string name;
  };
  struct Source {
    size_t column = 0;
    std::string unit;  // Of its cells that name none.
  };
  struct Field {
    MetricSlot metric;
    std::string unit;
    bool is_signal = false;       // If not, it has its column's cleaned name, and may well hold text.
    std::vector<Source> sources;  // The first that has a value gives it.
  };
  struct ClockEventColumn {
    size_t column = 0;
    uint32_t bit = 0;
  };

  GpuLogColumns(catalogue::Tool tool, std::span<const std::string_view> cells, const EventOptions& options);

  catalogue::Tool tool;
  std::vector<std::string> names;  // As the header writes them.
  std::optional<size_t> time;
  std::optional<size_t> date;
  std::optional<size_t> gpu;   // Its index.
  std::optional<size_t> card;  // Its UUID or bus.
  std::optional<size_t> host;
  std::vector<LabelColumn> labels;  // All but `gpu`.
  std::vector<Field> fields;
  std::vector<ClockEventColumn> clock_events;
  std::vector<size_t> unused;
};

// A cell's number, and the unit that it names. Hexadecimal, a performance state such as P0, and pairs of words such as
// Active and Not Active, which are 1 and 0, count as numbers.
struct Quantity {
  double value = 0;
  std::string_view unit;
};
std::optional<Quantity> ParseQuantity(std::string_view cell, DecimalMark mark, std::string& scratch);

}  // namespace kiln::ingest
