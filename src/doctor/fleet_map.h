#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "doctor/fleet_reader.h"

// A fleet of any size as a bounded number of cells, for a heat map. docs/web.md describes the JSON.
namespace kiln::doctor {

// What a cell of several GPUs shows.
enum class Merge : uint8_t { kMean, kMin, kMax };
inline constexpr auto kMergeNames = std::to_array<std::string_view>({"mean", "min", "max"});

struct MapOptions {
  std::optional<Facet> group;
  uint32_t cells_max = 4096;  // Positive. There are at most an eighth as many groups, or one.
  Merge merge = Merge::kMean;
};

struct FleetMap {
  struct Cell {
    std::vector<uint32_t> members;  // Of the reading, ascending.
    std::vector<float> values;      // By bin.
  };
  // The GPUs with one name, or where there are too many of those, with the names from `first` to `last`.
  struct Group {
    std::string first;
    std::string last;
    size_t gpus = 0;
    std::vector<Cell> cells;
  };

  size_t gpus_per_cell = 1;   // The last cell of a group may have fewer.
  std::vector<Group> groups;  // By name.
};

FleetMap MapFleet(const FleetReading& fleet, const MapOptions& options);
std::string FleetJson(const FleetReading& fleet, const FleetMap& map);

}  // namespace kiln::doctor
