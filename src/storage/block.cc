#include "storage/block.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <utility>

#include "base/bytes.h"
#include "base/log.h"
#include "codec/check.h"
#include "compute/series_walk.h"
#include "storage/fields.h"
#include "storage/window.h"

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

std::span<const uint64_t> WordsOf(const MappedFile& file, const BlockIndex& stored) {
  return {reinterpret_cast<const uint64_t*>(file.bytes().data()), stored.chunk_bytes / sizeof(uint64_t)};
}

void CheckWords(std::span<const uint64_t> words, uint32_t checksum) {
  if (Checksum(AsChars(words)) != checksum) FailDamaged("the checksum of its chunks is wrong");
}

// Scans check nothing, on the CPU or the GPU.
void CheckRun(std::span<const uint64_t> words, compute::Run run, TimeRange times) {
  for (const codec::Chunk& chunk : std::span(compute::DirectoryAt(words.data(), run.directory), run.chunks)) {
    if (!codec::IsWellFormed(chunk, words) || !Covers(times, {chunk.first_ms, chunk.last_ms()})) {
      FailDamaged("it has a malformed chunk");
    }
    times.min_ms = chunk.last_ms() + 1;
  }
}

void CheckAllRuns(const MappedFile& file, const BlockIndex& stored) {
  for (const BlockIndex::Series& series : stored.series) {
    CheckRun(WordsOf(file, stored), {series.directory, series.chunks}, series.times);
  }
}

void CheckNames(const BlockIndex& stored) {
  CheckMetricNames(stored.metrics);
  CheckLabelKeys(stored.label_keys);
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
  InFile(path, [&] { CheckNames(stored); });  // Those that the index has already were checked before.
  return index.AddSeries(KeysOf(stored, index.AddMetrics(stored.metrics), index.AddLabelSets(stored.label_keys)));
}

void OpenedBlock::VerifyChunks() const {
  InFile(path, [&] {
    CheckNames(stored);
    CheckWords(WordsOf(*file, stored), stored.chunk_checksum);
    CheckAllRuns(*file, stored);
  });
}

void CheckBlockBytes(const std::filesystem::path& path, const MappedFile& file) {
  InFile(path, [&] {
    const BlockIndex stored = BlockIndex::Decode(path, file.bytes());
    CheckWords(WordsOf(file, stored), stored.chunk_checksum);
  });
}

Block::Block(const OpenedBlock& opened, std::span<const uint32_t> ids, const OwnSeries& own) {
  const BlockIndex& stored = opened.stored;
  const std::span<const uint64_t> words = WordsOf(*opened.file, stored);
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
  if (runs_.Series().size() != ids.size()) InFile(path(), [] { FailDamaged("it has a series twice"); });
}

void Block::Verify() const {
  if (verified()) return;
  const std::lock_guard lock(contents_->verifying);
  if (verified()) return;
  InFile(path(), [&] {
    CheckWords(words(), contents_->checksum);
    // An older snapshot may still read the hidden series.
    if (hidden_series() > 0) return CheckAllRuns(file(), BlockIndex::Decode(path(), file().bytes()));
    for (const compute::Run run : std::span(runs_.lookup().runs, runs_.size())) CheckRun(words(), run, times());
  });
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
