#include "storage/block.h"

#include "base/bytes.h"
#include "storage/block_index.h"
#include "storage/frame.h"

namespace kiln::storage {

Block::Block(Env& env, std::filesystem::path path, uint64_t number, index::SeriesIndex& index,
             std::vector<SeriesTimes>& series_times)
    : path_(std::move(path)), number_(number), file_(env.Map(path_)) {
  const BlockIndex stored = InFile(path_, [&] { return BlockIndex::Decode(file_->bytes()); });
  partition_ = stored.partition;
  window_ = stored.window;
  samples_ = stored.samples;
  checksum_ = stored.chunk_checksum;
  words_ = {reinterpret_cast<const uint64_t*>(file_->bytes().data()), stored.chunk_bytes / sizeof(uint64_t)};

  const std::vector<uint32_t> metrics = index.AddMetrics(stored.metrics);
  const std::vector<uint32_t> label_sets = index.AddLabelSets(stored.label_keys);
  std::vector<index::SeriesKey> keys;
  keys.reserve(stored.series.size());
  for (const BlockIndex::Series& series : stored.series) {
    keys.push_back({metrics[series.metric], label_sets[series.label_set]});
  }
  const std::vector<uint32_t> ids = index.AddSeries(keys);

  std::vector<RunTable::Entry> entries(ids.size());
  for (size_t i = 0; i < ids.size(); ++i) {
    const BlockIndex::Series& series = stored.series[i];
    entries[i] = {ids[i], {series.directory, series.chunks}};
    series_times.push_back({ids[i], series.times});
    times_.Include(series.times);
  }
  runs_ = RunTable(std::move(entries));
}

void Block::Verify() const {
  if (verified_) return;
  const std::lock_guard lock(verifying_);
  InFile(path_, [&] {
    if (!verified_ && Checksum(AsChars(words_)) != checksum_) FailDamaged("the checksum of its chunks is wrong");
  });
  verified_ = true;
}

}  // namespace kiln::storage
