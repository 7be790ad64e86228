#include "storage/manifest.h"

#include <string>

#include "storage/fields.h"
#include "storage/frame.h"
#include "storage/options.h"
#include "storage/whole_file.h"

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
  return {ReadRange(reader), reader.Varint(), reader.Varint(), reader.Varint()};
}

Manifest Manifest::Read(Env& env, const std::filesystem::path& path) {
  const auto file = env.Map(path);
  return InFile(path, [&] {
    const auto payload = ReadFrame(FrameKind::kManifest, file->bytes(), 0);
    if (!payload) FailDamaged("its checksum is wrong");
    ByteReader reader(*payload);
    Manifest manifest{std::vector<Partition>(reader.Count())};
    if (manifest.partitions.empty() || manifest.partitions.size() > kPartitionsMax) {
      FailDamaged("bad number of partitions");
    }
    for (Partition& partition : manifest.partitions) {
      partition.log_position = reader.Varint();
      partition.blocks.resize(reader.Count());
      for (uint64_t& block : partition.blocks) block = reader.Varint();
      partition.spilled_through_ms = reader.SignedVarint();
    }
    manifest.next_number = reader.Varint();
    for (size_t count = reader.Count(); count > 0; --count) manifest.tombstones.push_back(ReadTombstone(reader));
    manifest.cold_location = reader.String();
    manifest.days.resize(reader.Count());
    for (ColdDay& day : manifest.days) {
      day = {reader.SignedVarint(), reader.Varint(), ColdTotals::Read(reader)};
      day.user = {ReadRange(reader), reader.Varint(), reader.Varint()};
    }
    manifest.garbage.resize(reader.Count());
    for (std::string& key : manifest.garbage) key = reader.String();
    manifest.own = OwnSeries::Read(reader);
    return manifest;
  });
}

void Manifest::Write(Env& env, const std::filesystem::path& path) const {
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
  ReplaceFile(env, path, FrameHeader(FrameKind::kManifest, 0, payload) + payload);
}

}  // namespace kiln::storage
