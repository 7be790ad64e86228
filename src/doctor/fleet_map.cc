#include "doctor/fleet_map.h"

#include <absl/container/btree_map.h>

#include <algorithm>
#include <numeric>

#include "base/time.h"
#include "doctor/json_writer.h"
#include "doctor/queries.h"

namespace kiln::doctor {
namespace {

constexpr size_t kCellsPerGroupMin = 8;
// As many as QueryShowing names.
constexpr size_t kQueriedGpusMax = 64;

std::vector<float> MergedValues(const FleetReading& fleet, std::span<const uint32_t> members, Merge merge) {
  std::vector<double> merged(fleet.grid.bins, kUnknown);
  std::vector<uint32_t> counts(fleet.grid.bins);
  for (const uint32_t member : members) {
    const std::span<const float> values = fleet.ValuesOf(member);
    for (size_t bin = 0; bin < values.size(); ++bin) {
      const double value = values[bin];
      if (!IsKnown(value)) continue;
      double& cell = merged[bin];
      if (counts[bin]++ == 0) {
        cell = value;
      } else {
        cell = merge == Merge::kMean  ? cell + value
               : merge == Merge::kMin ? std::min(cell, value)
                                      : std::max(cell, value);
      }
    }
  }
  for (size_t bin = 0; bin < merged.size() && merge == Merge::kMean; ++bin) merged[bin] /= std::max(counts[bin], 1U);
  return {merged.begin(), merged.end()};
}

// To three digits, or to the unit where that is finer, which keeps the answer small.
void AddMapValue(JsonWriter& json, double value) {
  double scale = 1;
  while (std::abs(value) * scale < 100 && value != 0 && scale < 1e15) scale *= 10;
  json.Add("", std::round(value * scale) / scale);
}

void AddMapCell(JsonWriter& json, const FleetReading& fleet, const FleetMap::Cell& cell) {
  const uint32_t first = cell.members.front();
  json.Add("gpus", cell.members.size());
  if (cell.members.size() == 1) {
    for (size_t facet = 0; facet < kFacetNames.size(); ++facet) {
      json.Add(kFacetNames[facet], FacetOf(static_cast<Facet>(facet), fleet.GpuOf(first), fleet.OwnerOf(first)));
    }
  } else {
    json.Add("host", fleet.GpuOf(first).host);
    json.Add("last_host", fleet.GpuOf(cell.members.back()).host);
  }
  json.Array("values", cell.values, [&](float value) { AddMapValue(json, value); });
}

std::string QueryOfSignal(const FleetReading& fleet) {
  std::vector<Origin> origins;
  for (const FleetReading::Member& member : fleet.members) {
    if (member.address != nullptr) origins.push_back({&fleet.metrics[member.metric], member.address});
  }
  return origins.size() <= kQueriedGpusMax ? QueryShowing(origins) : "";
}

void AddFleetTotals(JsonWriter& json, std::span<const FleetReading::Totals> totals) {
  using Totals = FleetReading::Totals;
  json.Array("gpus", totals, [&](const Totals& bin) { json.Add("", bin.gpus); });
  json.Array("utilization_percent", totals, [&](const Totals& bin) {
    json.AddRounded("", bin.telling_utilization == 0 ? kUnknown : 100 * bin.busy_gpus / bin.telling_utilization);
  });
  json.Array("power_watts", totals,
             [&](const Totals& bin) { json.AddRounded("", bin.telling_power == 0 ? kUnknown : bin.watts); });
}

}  // namespace

FleetMap MapFleet(const FleetReading& fleet, const MapOptions& options) {
  absl::btree_map<std::string_view, std::vector<uint32_t>> by_name;
  for (uint32_t i = 0; i < fleet.members.size(); ++i) {
    const std::string_view name =
        options.group ? FacetOf(*options.group, fleet.GpuOf(i), fleet.OwnerOf(i)) : std::string_view();
    by_name[name].push_back(i);
  }

  FleetMap map;
  std::vector<std::vector<uint32_t>> members;  // By group.
  const size_t names_per_group = CeilDiv(by_name.size(), std::max<size_t>(options.cells_max / kCellsPerGroupMin, 1));
  for (size_t names = 0; const auto& [name, own] : by_name) {
    if (names++ % names_per_group == 0) {
      map.groups.push_back({.first = std::string(name)});
      members.emplace_back();
    }
    map.groups.back().last = name;
    map.groups.back().gpus += own.size();
    members.back().insert(members.back().end(), own.begin(), own.end());
  }

  const auto add_cells = [&](size_t cells, const FleetMap::Group& group) {
    return cells + CeilDiv(group.gpus, map.gpus_per_cell);
  };
  // In powers of two, so that a cell seldom splits a host.
  while (std::accumulate(map.groups.begin(), map.groups.end(), size_t{0}, add_cells) > options.cells_max) {
    map.gpus_per_cell *= 2;
  }
  for (size_t group = 0; group < members.size(); ++group) {
    std::ranges::sort(members[group]);
    for (std::span<const uint32_t> rest = members[group]; !rest.empty();) {
      const std::span<const uint32_t> own = rest.first(std::min(rest.size(), map.gpus_per_cell));
      map.groups[group].cells.push_back({{own.begin(), own.end()}, MergedValues(fleet, own, options.merge)});
      rest = rest.subspan(own.size());
    }
  }
  return map;
}

std::string FleetJson(const FleetReading& fleet, const FleetMap& map) {
  const Grid& grid = fleet.grid;
  const bool is_empty = fleet.members.empty();
  std::string text;
  JsonWriter json(text);
  json.Object("", [&] {
    json.Add("gpus", fleet.members.size());
    json.Add("start", is_empty ? kUnknown : Seconds(grid.start_ms - 1));
    json.Add("end", is_empty ? kUnknown : Seconds(grid.StartOf(grid.bins) - 1));
    json.Add("step", is_empty ? kUnknown : Seconds(grid.bin_ms));
    json.Add("field", fleet.field);
    json.Add("query", QueryOfSignal(fleet));
    json.Object("totals", [&] { AddFleetTotals(json, fleet.totals); });
    json.Add("gpus_per_cell", map.gpus_per_cell);
    json.Array("groups", map.groups, [&](const FleetMap::Group& group) {
      json.Object("", [&] {
        json.Add("name", group.first);
        json.Add("last_name", group.last);
        json.Add("gpus", group.gpus);
        json.Array("cells", group.cells,
                   [&](const FleetMap::Cell& cell) { json.Object("", [&] { AddMapCell(json, fleet, cell); }); });
      });
    });
    json.Object("effort", [&] {
      json.Add("series", fleet.effort.series);
      json.Add("samples", fleet.effort.samples);
      json.AddRounded("seconds", fleet.effort.seconds);
      json.Add("backend", fleet.effort.backend);
    });
  });
  return text;
}

}  // namespace kiln::doctor
