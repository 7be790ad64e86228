#include "model/metadata.h"

#include <algorithm>
#include <array>

namespace kiln {

std::string_view MetricTypeName(MetricType type) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"unknown", "counter", "gauge", "histogram", "gaugehistogram", "summary", "info", "stateset"});
  return kNames.at(static_cast<size_t>(type));
}

size_t MetadataStore::Entry::bytes() const {
  constexpr size_t kNodeBytes = 320;  // Of the list and the map, which holds the name a second time.
  return kNodeBytes + 2 * family.size() + metadata.help.size() + metadata.unit.size();
}

void MetadataStore::Record(std::string_view family, MetricType type, std::string_view help, std::string_view unit) {
  if (family.empty() || family.size() + help.size() + unit.size() > kEntryBytesMax) return;
  if (type == MetricType::kUnknown && help.empty() && unit.empty()) return;

  const std::scoped_lock lock(mutex_);
  auto known = families_.find(family);
  if (known == families_.end()) known = families_.try_emplace(std::string(family)).first;
  std::vector<Entries::iterator>& siblings = known->second;
  for (const Entries::iterator entry : siblings) {
    if (entry->metadata.type != type || entry->metadata.help != help || entry->metadata.unit != unit) continue;
    entry->turn = ++turn_;
    entries_.splice(entries_.end(), entries_, entry);
    return;
  }

  siblings.push_back(
      entries_.insert(entries_.end(), {std::string(family), {type, std::string(help), std::string(unit)}, ++turn_}));
  bytes_ += entries_.back().bytes();
  if (siblings.size() > kEntriesPerFamilyMax) Remove(std::ranges::min(siblings, {}, &Entry::turn));
  while (bytes_ > bytes_max_) Remove(entries_.begin());
}

void MetadataStore::Remove(Entries::iterator entry) {
  const auto family = families_.find(entry->family);
  std::erase(family->second, entry);
  if (family->second.empty()) families_.erase(family);
  bytes_ -= entry->bytes();
  entries_.erase(entry);
}

MetadataStore::Families MetadataStore::List(std::string_view family) const {
  const std::scoped_lock lock(mutex_);
  const auto [first, last] =
      family.empty() ? std::pair(families_.begin(), families_.end()) : families_.equal_range(family);
  Families listed;
  for (auto known = first; known != last; ++known) {
    std::vector<MetricMetadata>& entries = listed[known->first];
    for (const Entries::iterator entry : known->second) entries.push_back(entry->metadata);
  }
  return listed;
}

}  // namespace kiln
