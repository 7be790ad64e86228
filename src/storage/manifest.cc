#include "storage/manifest.h"

#include <algorithm>
#include <string>
#include <utility>

#include "storage/fields.h"
#include "storage/frame.h"
#include "storage/options.h"
#include "storage/whole_file.h"
#include "storage/window.h"

namespace kiln::storage {
namespace {

void AppendTombstone(std::string& out, const Tombstone& tombstone) {
  AppendVarint(out, tombstone.before);
  AppendRange(out, tombstone.selection.range);
  AppendMatchers(out, tombstone.selection.matchers);
}

Tombstone ReadTombstone(ByteReader& reader) {
  Tombstone tombstone;
  tombstone.before = reader.Varint();
  tombstone.selection.range = ReadRange(reader);
  tombstone.selection.matchers = ReadMatchers(reader);
  return tombstone;
}

// A new file must not replace a listed one.
void CheckNumbers(const Manifest& manifest) {
  std::vector<uint64_t> numbers;
  for (const Manifest::Partition& partition : manifest.partitions) {
    numbers.insert(numbers.end(), partition.blocks.begin(), partition.blocks.end());
  }
  for (const ColdDay& day : manifest.days) numbers.push_back(day.number);
  std::ranges::sort(numbers);
  numbers.push_back(manifest.next_number);
  const auto is_ahead = [&](const Tombstone& tombstone) { return tombstone.before > manifest.next_number; };
  if (std::ranges::adjacent_find(numbers, std::greater_equal()) != numbers.end() ||
      std::ranges::any_of(manifest.tombstones, is_ahead)) {
    FailDamaged("it has a file number twice, or one that was never given out");
  }
}

void CheckDays(std::span<const ColdDay> days) {
  int64_t previous = INT64_MIN;
  for (const auto& [day, number, totals, user] : days) {
    if (day <= std::exchange(previous, day) || totals.times.empty() || DayOf(totals.times.min_ms) != day ||
        DayOf(totals.times.max_ms) != day) {
      FailDamaged("its cold days are out of order, or have times of other days");
    }
  }
}

}  // namespace

void ColdTotals::Add(const ColdTotals& other) {
  times.Include(other.times);
  samples += other.samples;
  bytes += other.bytes;
  files += other.files;
}

void ColdTotals::AppendTo(std::string& out) const {
  AppendRange(out, times);
  for (const uint64_t count : {samples, bytes, files}) AppendVarint(out, count);
}

ColdTotals ColdTotals::Read(ByteReader& reader) {
  return {ReadSampleTimes(reader), reader.Varint(), reader.Varint(), reader.Varint()};
}

Manifest Manifest::Read(Env& env, const std::filesystem::path& path) {
  const auto file = env.Map(path);
  return InFile(path, [&] { return Decode(file->bytes()); });
}

Manifest Manifest::Decode(std::string_view bytes) {
  ByteReader reader(Unframed(FrameKind::kManifest, bytes));
  Manifest manifest{std::vector<Partition>(reader.Count())};
  if (manifest.partitions.empty() || manifest.partitions.size() > kPartitionsMax) {
    FailDamaged("bad number of partitions");
  }
  for (Partition& partition : manifest.partitions) {
    partition.log_position = ReadFileNumber(reader);
    partition.blocks.resize(reader.Count());
    for (uint64_t& block : partition.blocks) block = reader.Varint();
    partition.spilled_through_ms = reader.SignedVarint();
    if (partition.spilled_through_ms != INT64_MIN) CheckedTime(partition.spilled_through_ms);
  }
  manifest.next_number = ReadFileNumber(reader);
  for (size_t count = reader.Count(); count > 0; --count) manifest.tombstones.push_back(ReadTombstone(reader));
  manifest.cold_location = reader.String();
  manifest.days.resize(reader.Count());
  for (ColdDay& day : manifest.days) {
    day = {reader.SignedVarint(), reader.Varint(), ColdTotals::Read(reader)};
    day.user = {ReadSampleTimes(reader), reader.Varint(), reader.Varint()};
  }
  manifest.garbage.resize(reader.Count());
  for (std::string& key : manifest.garbage) key = ReadColdKey(reader);
  manifest.own = OwnSeries::Read(reader);
  CheckNumbers(manifest);
  CheckDays(manifest.days);
  return manifest;
}

std::string Manifest::Encode() const {
  std::string payload;
  AppendVarint(payload, partitions.size());
  for (const Partition& partition : partitions) {
    AppendVarint(payload, partition.log_position);
    AppendVarint(payload, partition.blocks.size());
    for (const uint64_t block : partition.blocks) AppendVarint(payload, block);
    AppendSignedVarint(payload, partition.spilled_through_ms);
  }
  AppendVarint(payload, next_number);
  AppendVarint(payload, tombstones.size());
  for (const Tombstone& tombstone : tombstones) AppendTombstone(payload, tombstone);
  AppendString(payload, cold_location);
  AppendVarint(payload, days.size());
  for (const ColdDay& day : days) {
    AppendSignedVarint(payload, day.day);
    AppendVarint(payload, day.number);
    day.totals.AppendTo(payload);
    AppendRange(payload, day.user.times);
    for (const uint64_t count : {day.user.samples, day.user.bytes}) AppendVarint(payload, count);
  }
  AppendVarint(payload, garbage.size());
  for (const std::string& key : garbage) AppendString(payload, key);
  own.AppendTo(payload);
  return Framed(FrameKind::kManifest, payload);
}

void Manifest::Write(Env& env, const std::filesystem::path& path) const { ReplaceFile(env, path, Encode()); }

}  // namespace kiln::storage
