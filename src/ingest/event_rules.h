#pragma once

#include <absl/container/flat_hash_set.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "ingest/events.h"

// What the names in an event mean, whatever its format.
namespace kiln::ingest {

// Whether `labels=` lists it.
bool IsListedLabel(std::string_view name, const EventOptions& options);
// Whether it is `gpu`, `index`, `device`, `rank`, `id` or `*_id`, in any case.
bool IsIdentifying(std::string_view name);
// Whether it is `host`, `region`, `*name` or the like, whose values may look like numbers or like "NA" and still be
// names.
bool NamesAThing(std::string_view name);
// Of the keys that can give an event's time, the lowest rank does. Empty for other keys.
std::optional<int> TimeRank(std::string_view name, const EventOptions& options);
// Why no label or field can have this name; empty if one can.
std::string FaultOfName(std::string_view name);

// Notices events that have no time and repeat a series. They all fall on "now", where only the first value stays.
class TimelessRepeats {
 public:
  void Add(std::string_view label_key, std::string_view metric, uint64_t line);
  // Zero if there was no repeat.
  uint64_t first_line() const { return first_line_; }

 private:
  absl::flat_hash_set<size_t> series_;  // Hashes, of the first million or so.
  uint64_t first_line_ = 0;
};

}  // namespace kiln::ingest
