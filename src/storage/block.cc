#include "storage/block.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <utility>

#include "base/bytes.h"
#include "base/log.h"
#include "storage/frame.h"

namespace kiln::storage {
namespace {

std::vector<index::SeriesKey> KeysOf(const BlockIndex& stored, std::span<const uint32_t> metrics,
                                     std::span<const uint32_t> label_sets) {
  std::vector<index::SeriesKey> keys;
  keys.reserve(stored.series.size());
  for (const BlockIndex::Series& series : stored.series) {
    keys.push_back({metrics[series.metric], label_sets[series.label_set]});
  }
  return keys;
}

UserShare UserShareOf(const BlockIndex& stored, const OwnSeries& own) {
  std::vector<bool> may_be_own(stored.metrics.size());
  for (size_t i = 0; i < may_be_own.size(); ++i) may_be_own[i] = own.HasMetric(stored.metrics[i]);
  UserShare user;
  uint64_t end_bytes = stored.chunk_bytes;
  for (const BlockIndex::Series& series : std::views::reverse(stored.series)) {
    const uint64_t begin_bytes = series.directory * sizeof(uint64_t);
    const uint64_t bytes = std::exchange(end_bytes, begin_bytes) - begin_bytes;
    if (may_be_own[series.metric] && own.Contains(stored.metrics[series.metric], stored.label_keys[series.label_set])) {
      continue;
    }
    user.Add({series.times, series.samples, bytes});
  }
  return user;
}

void CheckChunks(const std::filesystem::path& path, std::string_view chunks, uint32_t checksum) {
  InFile(path, [&] {
    if (Checksum(chunks) != checksum) FailDamaged("the checksum of its chunks is wrong");
  });
}

}  // namespace

OpenedBlock::OpenedBlock(Env& env, std::filesystem::path file_path, uint64_t file_number)
    : path(std::move(file_path)),
      number(file_number),
      file(env.Map(path)),
      stored(InFile(path, [&] { return BlockIndex::Decode(path, file->bytes()); })) {}

std::vector<uint32_t> OpenedBlock::FindSeries(const index::SeriesIndex& index) const {
  std::vector<uint32_t> ids =
      index.FindSeries(KeysOf(stored, index.FindMetrics(stored.metrics), index.FindLabelSets(stored.label_keys)));
  if (std::ranges::find(ids, index::kNotIndexed) != ids.end()) ids.clear();
  return ids;
}

std::vector<uint32_t> OpenedBlock::AddSeries(index::SeriesIndex& index) const {
  return index.AddSeries(KeysOf(stored, index.AddMetrics(stored.metrics), index.AddLabelSets(stored.label_keys)));
}

void OpenedBlock::VerifyChunks() const {
  CheckChunks(path, file->bytes().substr(0, stored.chunk_bytes), stored.chunk_checksum);
}

Block::Block(const OpenedBlock& opened, std::span<const uint32_t> ids, const OwnSeries& own) {
  const BlockIndex& stored = opened.stored;
  const std::span words(reinterpret_cast<const uint64_t*>(opened.file->bytes().data()),
                        stored.chunk_bytes / sizeof(uint64_t));
  contents_ = std::make_shared<Contents>(opened.path, opened.number, opened.file, stored.partition, stored.window,
                                         stored.samples, ids.size(), words, stored.chunk_checksum);
  std::vector<RunTable::Entry> entries(ids.size());
  for (size_t i = 0; i < ids.size(); ++i) {
    const BlockIndex::Series& series = stored.series[i];
    entries[i] = {ids[i], {series.directory, series.chunks}};
    contents_->times.Include(series.times);
  }
  contents_->user = UserShareOf(stored, own);
  runs_ = RunTable(std::move(entries));
}

void Block::Verify() const {
  if (verified()) return;
  const std::lock_guard lock(contents_->verifying);
  if (verified()) return;
  CheckChunks(path(), AsChars(words()), contents_->checksum);
  contents_->verified = true;
}

bool Block::IsSound() const {
  if (contents_->reported) return false;
  try {
    Verify();
    return true;
  } catch (const Error& error) {
    LogError(fmt::format("background work passes a block over: {}", error.what()));
    contents_->reported = true;
    return false;
  }
}

}  // namespace kiln::storage
