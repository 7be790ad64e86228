#include "compute/shards/shard_rows.h"

#include <numeric>

#include "base/error.h"
#include "compute/memory_budget.h"

namespace kiln::compute {

RowDealer::RowDealer(std::span<const SeriesView> series, size_t partitions, Accelerator& accelerator)
    : series_(series), accelerator_(accelerator), shard_of_row_(series.size()), counts_(accelerator.shards()) {
  KILN_CHECK(accelerator.shards() <= UINT8_MAX);
  std::vector<uint8_t> shard_of_partition(partitions);
  for (uint32_t i = 0; i < partitions; ++i) shard_of_partition[i] = static_cast<uint8_t>(accelerator.ShardOf(i));
  for (size_t row = 0; row < series.size(); ++row) {
    ++counts_[shard_of_row_[row] = shard_of_partition[series[row].partition]];
  }
}

ShardRows RowDealer::Deal(uint32_t shard, const Grouping* grouping) const {
  // Each row is written and only the shard's are kept, since a branch on a hash is mispredicted. So there is a spare.
  std::vector<uint32_t> picked(counts_[shard] + 1);
  ShardRows dealt;
  const auto pick = [&](uint32_t row) {
    picked[dealt.rows] = row;
    dealt.rows += shard_of_row_[row] == shard ? 1 : 0;
  };
  if (grouping == nullptr) {
    for (uint32_t row = 0; row < series_.size(); ++row) pick(row);
  } else {
    dealt.grouping.begins = {0};
    for (uint32_t group = 0; group < grouping->groups(); ++group) {
      for (const uint32_t row : grouping->RowsOf(group)) pick(row);
      if (dealt.rows == dealt.grouping.begins.back()) continue;
      dealt.grouping.begins.push_back(dealt.rows);
      dealt.places.push_back(group);
    }
  }
  picked.pop_back();

  dealt.views = AllocateViews(&accelerator_.shard(shard).device(), dealt.rows);
  for (uint32_t i = 0; i < dealt.rows; ++i) dealt.views.get()[i] = series_[picked[i]];
  if (grouping == nullptr) {
    dealt.places = std::move(picked);
  } else {
    std::iota(picked.begin(), picked.end(), 0);
    dealt.grouping.rows = std::move(picked);
  }
  return dealt;
}

std::shared_ptr<SeriesView> AllocateViews(gpu::Device* device, size_t count) {
  constexpr size_t kPinnedViewsMin = 4096;
  const size_t bytes = count * sizeof(SeriesView);
  const auto pinned = device != nullptr && count >= kPinnedViewsMin ? device->BorrowPinned(bytes) : nullptr;
  return std::static_pointer_cast<SeriesView>(pinned ? pinned : AllocateRam(bytes));
}

}  // namespace kiln::compute
