#include "storage/run_table.h"

#include <algorithm>
#include <bit>

namespace kiln::storage {

RunTable::RunTable(std::vector<Entry> entries) {
  if (entries.empty()) return;
  if (!std::ranges::is_sorted(entries, {}, &Entry::series)) std::ranges::sort(entries, {}, &Entry::series);
  first_id_ = entries.front().series;
  ids_ = entries.back().series - first_id_ + 1;
  ranks_at_ = entries.size() * sizeof(compute::Run) / sizeof(uint64_t);
  words_.resize(ranks_at_ + CeilDiv(ids_, 32U));
  auto* const runs = reinterpret_cast<compute::Run*>(words_.data());
  for (uint64_t rank = 0; rank < entries.size(); ++rank) {
    runs[rank] = entries[rank].run;
    const uint32_t offset = entries[rank].series - first_id_;
    uint64_t& word = words_[ranks_at_ + offset / 32];
    word = (word == 0 ? rank << 32 : word) | (uint64_t{1} << (offset % 32));
  }
}

compute::RunLookup RunTable::LookupIn(const uint64_t* copy) const {
  return {copy + ranks_at_, reinterpret_cast<const compute::Run*>(copy), first_id_, ids_};
}

std::vector<uint32_t> RunTable::Series() const {
  std::vector<uint32_t> series;
  for (uint32_t word = 0; ranks_at_ + word < words_.size(); ++word) {
    for (auto bits = static_cast<uint32_t>(words_[ranks_at_ + word]); bits != 0; bits &= bits - 1) {
      series.push_back(first_id_ + word * 32 + std::countr_zero(bits));
    }
  }
  return series;
}

std::vector<RunTable::Entry> RunTable::Entries() const {
  std::vector<Entry> entries;
  entries.reserve(size());
  const compute::Run* run = lookup().runs;
  for (const uint32_t series : Series()) entries.push_back({series, *run++});
  return entries;
}

RunTable RunTable::Without(std::span<const uint32_t> series) const {
  std::vector<Entry> entries = Entries();
  std::erase_if(entries, [&](const Entry& entry) { return std::ranges::binary_search(series, entry.series); });
  return RunTable(std::move(entries));
}

RunTable RunTable::Renumbered(std::span<const uint32_t> new_ids) const {
  std::vector<Entry> entries = Entries();
  for (Entry& entry : entries) entry.series = new_ids[entry.series];
  return RunTable(std::move(entries));
}

}  // namespace kiln::storage
