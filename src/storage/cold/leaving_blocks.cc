#include "storage/cold/leaving_blocks.h"

#include "compute/series_walk.h"
#include "storage/sample_merge.h"

namespace kiln::storage {

LeavingBlocks::LeavingBlocks(BlockList blocks, index::SeriesIndex index)
    : blocks_(std::move(blocks)), index_(std::move(index)) {
  std::vector<Series> by_id;
  for (const auto& block : blocks_) {
    while (segments_.partitions().size() < block->partition()) segments_.EndPartition();
    segments_.Add(*block, compute::Tier::kCold);
    for (const uint32_t id : block->runs().Series()) {
      if (id >= by_id.size()) by_id.resize(id + 1);
      Series& series = by_id[id];
      series.id = id;
      series.partition = block->partition();
      const compute::Run run = block->runs().lookup().Find(id);
      // Only the last chunk of a run in a block is not full.
      series.samples += uint64_t{run.chunks - 1} * codec::kChunkSamplesMax +
                        compute::DirectoryAt(block->words().data(), run.directory)[run.chunks - 1].count;
    }
  }
  segments_.EndPartition();
  for (Series& series : by_id) {
    if (series.samples == 0) continue;
    const index::SeriesKey key = index_.KeyOf(series.id);
    series.label_key = index_.LabelKey(key.label_set);
    by_metric_[index_.MetricName(key.metric)].push_back(series);
  }
}

void LeavingBlocks::Read(const Series& series, Samples& samples) const {
  const compute::SeriesView view = {.id = series.id, .partition = series.partition};
  ReadSamples({&view, segments_.partitions().data(), segments_.segments().data()}, 0, {}, samples);
}

}  // namespace kiln::storage
