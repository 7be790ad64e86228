#include "ingest/gpu_log_columns.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/strings/ascii.h>
#include <absl/strings/match.h>

#include <algorithm>
#include <charconv>

#include "catalogue/units.h"
#include "ingest/csv_header.h"
#include "ingest/event_rules.h"
#include "ingest/text.h"

namespace kiln::ingest {
namespace {

using catalogue::Tool;

// A header's cell, such as "power.draw [W]".
struct Heading {
  std::string_view written;  // Without its unit.
  std::string_view unit;
  std::string name;  // Cleaned.

  bool is_dotted() const { return absl::StrContains(written, '.'); }
};

std::vector<Heading> HeadingsOf(std::span<const std::string_view> cells) {
  std::vector<Heading> headings;
  for (const std::string_view cell : cells) {
    std::string_view written = ColumnName(cell, headings.size());
    std::string_view unit;
    if (const size_t open = written.find_last_of("[(");
        open != std::string_view::npos && open > 0 && (written.ends_with(']') || written.ends_with(')'))) {
      unit = Trim(written.substr(open + 1, written.size() - open - 2));
      written = Trim(written.substr(0, open));
    }
    headings.push_back({written, unit, catalogue::CleanName(written)});
  }
  return headings;
}

bool HasHeading(const std::vector<Heading>& headings, std::string_view name) {
  return std::ranges::find(headings, name, &Heading::name) != headings.end();
}

bool StartsWithAny(std::string_view text, std::initializer_list<std::string_view> prefixes) {
  return std::ranges::any_of(prefixes,
                             [&](std::string_view prefix) { return absl::StartsWithIgnoreCase(text, prefix); });
}

// `all_known` lets "index,memory.used" pass, which beside other names could be any computer's memory.
bool IsTypical(Tool tool, const Heading& heading, bool all_known) {
  const bool is_signal = !catalogue::ReadingsOf(tool, heading.name).empty();
  switch (tool) {
    case Tool::kNvidiaSmi:
      if (!heading.is_dotted()) return is_signal && !heading.unit.empty() && heading.name == "utilization_gpu";
      if (is_signal) return all_known || !heading.unit.empty() || !heading.name.starts_with("memory");
      return heading.written.find_first_of(" \t,;|") == std::string_view::npos &&
             (StartsWithAny(heading.written, {"clocks_event_reasons", "clocks_throttle_reasons", "ecc.errors.",
                                              "encoder.stats.", "pcie.link.", "remapped_rows."}) ||
              (!heading.unit.empty() && StartsWithAny(heading.written, {"clocks.", "utilization.", "module.power."})));
    case Tool::kDmon:
      return (is_signal && !IsOneOf(heading.name, {"mem", "temp"})) || IsOneOf(heading.name, {"pviol", "tviol"});
    case Tool::kDcgmi:
      return is_signal && (heading.name != "power" || (all_known && heading.written == "POWER"));
    case Tool::kAmdSmi:
      return is_signal && (StartsWithAny(heading.name, {"gfx", "umc_", "hotspot"}) ||
                           heading.name.ends_with("socket_power") || heading.name.ends_with("_vram"));
  }
  return false;
}

// Sorts the columns of one header into time, labels and fields.
class ColumnPlanner {
 public:
  ColumnPlanner(GpuLogColumns& columns, const EventOptions& options) : columns_(columns), options_(options) {}

  void Plan(std::vector<Heading> headings) {
    // `amd-smi monitor` has the memory's activity under this name, and `amd-smi metric` its temperature.
    if (columns_.tool == Tool::kAmdSmi && (HasHeading(headings, "gfx") || HasHeading(headings, "hotspot"))) {
      const auto memory = std::ranges::find(headings, "mem", &Heading::name);
      if (memory != headings.end()) memory->name = HasHeading(headings, "gfx") ? "mem_util" : "memory_temperature";
    }
    std::vector<size_t> measured;
    for (size_t i = 0; i < headings.size(); ++i) {
      const Heading& heading = headings[i];
      if (heading.name.empty() || !IsUtf8(heading.written)) continue;
      if (AddTime(heading, i) || AddLabel(heading, i)) continue;
      (catalogue::IsInventory(heading.name) ? columns_.unused : measured).push_back(i);
    }
    AddFields(headings, measured);
    // dmon's -o D writes a date and no time.
    if (!columns_.time && columns_.tool != Tool::kDmon) std::swap(columns_.time, columns_.date);
  }

 private:
  bool AddTime(const Heading& heading, size_t column) {
    const bool is_date = IsOneOf(heading.name, {"date", "datetime", "date_time"});
    if ((!is_date && !TimeRank(heading.name, options_)) || IsListedLabel(heading.written, options_)) return false;
    std::optional<size_t>& place = is_date ? columns_.date : columns_.time;
    if (!place) place = column;
    return true;
  }

  bool AddLabel(const Heading& heading, size_t column) {
    std::string_view name = catalogue::IdentityLabelOf(columns_.tool, heading.name);
    if (name.empty()) {
      // The tools' own names have dots or are in the catalogue, so one like `node` or `job_id` was added by a script.
      const bool is_added = !heading.is_dotted() && !catalogue::IsInventory(heading.name) &&
                            (IsIdentifying(heading.name) || NamesAThing(heading.name) || heading.name == "xcp");
      if (!is_added && !IsListedLabel(heading.written, options_) && !IsListedLabel(heading.name, options_))
        return false;
      name = heading.is_dotted() ? heading.name : heading.written;
    }
    if (!FaultOfName(name).empty() || !label_names_.emplace(name).second) {
      columns_.unused.push_back(column);
      return true;
    }
    if (name == catalogue::kGpuLabel) {
      columns_.gpu = column;
      return true;
    }
    // Not by a serial number, which many cards lack.
    if (name == catalogue::kUuidLabel || name == catalogue::kBusLabel) columns_.card = column;
    if (IsOneOf(name, {catalogue::kHostLabel, "host", "node"})) columns_.host = column;
    columns_.labels.push_back({column, std::string(name)});
    return true;
  }

  GpuLogColumns::Field& FieldNamed(std::string_view name, std::string_view unit, bool is_signal) {
    const auto [place, is_new] = field_places_.try_emplace(name, columns_.fields.size());
    if (is_new) columns_.fields.push_back({{std::string(name)}, std::string(unit), is_signal});
    return columns_.fields[place->second];
  }

  void AddFields(const std::vector<Heading>& headings, const std::vector<size_t>& measured) {
    std::vector<std::pair<catalogue::Reading, size_t>> readings;
    for (const size_t column : measured) {
      for (catalogue::Reading reading : catalogue::ReadingsOf(columns_.tool, headings[column].name)) {
        if (!headings[column].unit.empty()) reading.unit = headings[column].unit;
        if (catalogue::ScaleBetween(reading.unit, reading.signal->unit)) readings.emplace_back(reading, column);
      }
    }
    std::ranges::stable_sort(readings, {}, [](const auto& reading) { return reading.first.rank; });
    // A column that only stands in where a better one is blank keeps its own name as well.
    absl::flat_hash_set<std::string_view> renamed;
    for (const auto& [reading, column] : readings) {
      GpuLogColumns::Field& field = FieldNamed(reading.signal->name, reading.signal->unit, true);
      if (field.sources.empty()) renamed.insert(headings[column].name);
      field.sources.push_back({column, std::string(reading.unit)});
    }
    for (const size_t column : measured) {
      const Heading& heading = headings[column];
      if (renamed.contains(heading.name)) continue;
      FieldNamed(heading.name, heading.unit, false).sources.push_back({column, std::string(heading.unit)});
      if (const std::optional<uint32_t> bit = catalogue::ClockEventBitOf(heading.name)) {
        columns_.clock_events.push_back({column, *bit});
        FieldNamed(catalogue::kClockEventsSignal, "", true);
      }
    }
  }

  GpuLogColumns& columns_;
  const EventOptions& options_;
  absl::flat_hash_set<std::string> label_names_;
  absl::flat_hash_map<std::string, size_t> field_places_;
};

}  // namespace

std::optional<GpuHeaderMatch> MatchGpuHeader(std::span<const std::string_view> cells) {
  if (cells.empty() ||
      std::ranges::any_of(cells, [](std::string_view cell) { return !cell.empty() && IsDigit(cell[0]); })) {
    return std::nullopt;
  }
  const std::vector<Heading> headings = HeadingsOf(cells);
  const bool has_gpu = HasHeading(headings, "gpu");
  const bool is_marked = std::ranges::any_of(cells, [](std::string_view cell) { return cell.starts_with('#'); });
  std::optional<GpuHeaderMatch> best;
  for (const Tool tool : catalogue::kTools) {
    // nvidia-smi pmon has dmon's columns, but a row for each process.
    if (tool == Tool::kDmon && (!is_marked || !has_gpu || HasHeading(headings, "pid"))) continue;
    if (tool == Tool::kDcgmi && (!is_marked || (!has_gpu && !HasHeading(headings, "entity")))) continue;
    if (tool == Tool::kAmdSmi && !has_gpu) continue;
    const auto known = static_cast<size_t>(std::ranges::count_if(headings, [&](const Heading& heading) {
      return heading.name == "timestamp" || !catalogue::ReadingsOf(tool, heading.name).empty() ||
             !catalogue::IdentityLabelOf(tool, heading.name).empty();
    }));
    // dcgmi's tags are many, and all in capitals.
    const bool has_tags =
        tool == Tool::kDcgmi && !has_gpu && cells.size() > 1 && std::ranges::none_of(cells.back(), absl::ascii_islower);
    const bool is_typical = has_tags || std::ranges::any_of(headings, [&](const Heading& any) {
                              return IsTypical(tool, any, known == cells.size());
                            });
    if (is_typical && (!best || known > best->known_columns)) best = {tool, known};
  }
  return best;
}

GpuLogColumns::GpuLogColumns(Tool tool, std::span<const std::string_view> cells, const EventOptions& options)
    : tool(tool), names(cells.begin(), cells.end()) {
  ColumnPlanner(*this, options).Plan(HeadingsOf(cells));
}

std::optional<Quantity> ParseQuantity(std::string_view cell, DecimalMark mark, std::string& scratch) {
  if (absl::StartsWithIgnoreCase(cell, "0x")) {
    uint64_t bits = 0;
    const auto [stop, error] = std::from_chars(cell.data() + 2, cell.data() + cell.size(), bits, 16);
    if (error != std::errc() || stop != cell.data() + cell.size()) return std::nullopt;
    return Quantity{static_cast<double>(bits)};
  }
  std::string_view number = cell;
  const std::string_view unit = TakeUnit(number);
  if (const std::optional<double> value = ParseNumber(Unformat(number, mark, scratch).value_or(""))) {
    return Quantity{*value, unit};
  }
  if (IsOneOf(cell, {"active", "yes", "enabled", "true"})) return Quantity{1};
  if (IsOneOf(cell, {"not active", "no", "disabled", "false"})) return Quantity{0};
  const std::optional<uint8_t> state = Take(cell, "P") || Take(cell, "p") ? ParseInteger<uint8_t>(cell) : std::nullopt;
  return state ? std::optional(Quantity{static_cast<double>(*state)}) : std::nullopt;
}

}  // namespace kiln::ingest
