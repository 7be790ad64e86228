// Chunks, blocks, the manifest, day lists and cold row groups. Checksums are made right, so that what lies behind them
// is reached.

#include <fmt/format.h>

#include <array>
#include <random>

#include "codec/check.h"
#include "codec/decoder.h"
#include "codec/encoder.h"
#include "codec/test_samples.h"
#include "columnar/dictionary_pages.h"
#include "promql/engine.h"
#include "ram_folder.h"
#include "storage/cold/day_list.h"
#include "storage/fields.h"
#include "storage/layout.h"
#include "storage/verify.h"
#include "storage/window.h"

namespace kiln::fuzz {
namespace {

using storage::FrameKind;

constexpr const char* kBlockFile = "blocks/0000000001.block";
constexpr const char* kDayFile = "days/0000000075.day";

Samples SeedSamples(uint64_t seed) {
  std::mt19937_64 random(seed);
  return codec::RandomSamples(random, seed % 3 == 0 ? 5 : 140, 0, kSecondMs);
}

// Each sample is an interval and a value.
void EncodeAndDecode(std::string_view input) {
  Samples samples;
  int64_t time_ms = 0;
  for (ByteReader reader(input); !reader.empty() && samples.size() < codec::kChunkSamplesMax;) {
    time_ms += 1 + static_cast<int64_t>(reader.Varint() % codec::kChunkSpanMsMax);
    if (!samples.empty() && time_ms - samples.times_ms[0] >= codec::kChunkSpanMsMax) break;
    samples.Add(time_ms, reader.Fixed<double>());
  }
  if (samples.empty()) return;
  std::vector<uint64_t> words;
  const codec::Chunk chunk = codec::EncodeChunk(samples.times_ms, samples.values, words);
  Require(codec::IsWellFormed(chunk, words), "an encoded chunk is well formed");
  Samples decoded;
  codec::DecodeChunk(chunk, words.data(), {}, decoded);
  Require(
      decoded.times_ms == samples.times_ms && AsChars(std::span(decoded.values)) == AsChars(std::span(samples.values)),
      "samples come back bit for bit");
}

Inputs SampleSeeds() {
  Inputs seeds(12);
  for (size_t seed = 0; seed < seeds.size(); ++seed) {
    const Samples samples = SeedSamples(seed);
    for (size_t i = 1; i < samples.size(); ++i) {
      AppendVarint(seeds[seed], samples.times_ms[i] - samples.times_ms[i - 1] - 1);
      AppendFixed(seeds[seed], samples.values[i]);
    }
  }
  return seeds;
}

// Verifies, reads and scans all that the folder holds, and now and then moves it to the cold tier.
void UseFolder(const Files& files, std::string_view input, TimeRange times) {
  constexpr auto kScans = std::to_array<std::string_view>(
      {"rate(", "sum_over_time(", "min_over_time(", "max_over_time(", "quantile_over_time(0.9,", "changes(", "resets(",
       "stddev_over_time(", "irate(", "deriv(", "last_over_time("});
  RamFolder folder(files);
  folder.options().warm_age_ms = 0;
  const storage::Verification verification = storage::VerifyFolder(folder.options());
  storage::Store store(folder.options());
  store.status();
  const uint64_t digest = DigestOfStore(store);
  const int64_t step_ms = (times.max_ms - times.min_ms) / 5;
  const size_t choice = ChoiceFor(input, 16 * kScans.size());
  promql::Evaluate(store, {fmt::format("{}power[{}ms])", kScans[choice % kScans.size()], 2 * step_ms), times.min_ms,
                           times.max_ms, step_ms});
  if (choice >= kScans.size()) return;
  store.Flush();
  Require(!verification.faults.empty() || DigestOfStore(store) == digest, "a flush changes no sample");
}

Files FolderWithBlockOf(uint64_t seed) {
  RamFolder folder;
  folder.options().partitions = 1;
  Batch batch;
  batch.metrics.Add("power");
  for (const std::string_view key : {"", "\3gpu\0011"}) {
    const Samples samples = SeedSamples(seed + 100 * key.size());
    const uint32_t labels = batch.label_keys.Add(key);
    for (size_t i = 0; i < samples.size() && samples.times_ms[i] < storage::kWindowMs; ++i) {
      batch.AddField(0, samples.values[i]);
      batch.EndEvent(labels, samples.times_ms[i]);
    }
  }
  storage::Store store(folder.options());
  store.Write(batch);
  store.Checkpoint();
  return folder.files();
}

void UseBlock(std::string_view file) {
  static const Files original = FolderWithBlockOf(0);
  Files files = original;
  files.at(kBlockFile) = file;
  UseFolder(files, file, {0, 150 * kSecondMs});
}

// The parts are the chunks and the index.
void UseBlockOfParts(std::string_view input) {
  const std::vector<std::string_view> parts = PartsOf(input);
  ByteReader reader(parts.back());
  for (int field = 0; field < 3; ++field) reader.Varint();
  std::string index(parts.back().substr(0, parts.back().size() - reader.size()));
  reader.Fixed<uint32_t>();
  AppendFixed(index, storage::Checksum(parts.front()));
  index += reader.Bytes(reader.size());
  UseBlock(std::string(parts.front()) +
           storage::EncodeIndex(FrameKind::kBlock, kBlockFile, parts.front().size(), index));
}

Inputs BlockSeeds() {
  Inputs seeds;
  for (uint64_t seed = 0; seed < 24; ++seed) {
    const std::string file = FolderWithBlockOf(seed).at(kBlockFile);
    const storage::StoredIndex index = storage::ReadIndex(FrameKind::kBlock, kBlockFile, file);
    seeds.push_back(file.substr(0, index.offset).append(kPartMark) + index.plain);
  }
  return seeds;
}

void UseFirstFormatWith(const std::string& path, std::string_view bytes) {
  Files files = FirstFormatFiles();
  files.at(path) = bytes;
  UseFolder(files, bytes, {-kDayMs, 2 * kDayMs});
}

void UseManifest(std::string_view input) {
  const std::string file = FramedParts(FrameKind::kManifest, input);
  RamFolder alone({{"MANIFEST", file}});
  const auto manifest = storage::Manifest::Read(alone.env(), storage::Layout{alone.options().directory}.manifest());
  if (manifest.cold_location.empty()) UseFirstFormatWith("MANIFEST", file);  // Another one could be a server.
}

// The parts are the list of the files of `power`, and the index.
void UseDayList(std::string_view input) {
  const std::vector<std::string_view> parts = PartsOf(input);
  const std::string packed = storage::Compress(parts.front());
  const std::string file = storage::Framed(FrameKind::kDayList, packed);
  UseFirstFormatWith(kDayFile, file + storage::EncodeIndex(FrameKind::kDayList, kDayFile, file.size(), parts.back()));
}

storage::DayListReader FirstFormatDay() {
  return {Env::System(), std::filesystem::path("src/storage/testdata/format-1") / kDayFile};
}

Inputs DayListSeeds() {
  const storage::DayListReader list = FirstFormatDay();
  const storage::DayContents::Metric power = *list.Contents().Find("power");
  std::string seed = storage::Decompress(list.Stored(power)).append(kPartMark);
  AppendVarint(seed, 1);
  AppendString(seed, power.name);
  AppendVarint(seed, 0);
  power.totals.AppendTo(seed);
  AppendVarint(seed, power.small_files);
  return {seed};
}

// The parts are the number of rows, the times and the values.
void DecodeRowGroup(std::string_view input) {
  const std::vector<std::string_view> parts = PartsOf(input);
  if (parts.size() != 3) return;
  const std::string bytes = std::string(parts[1]).append(parts[2]);
  const columnar::RowGroup group = {0, static_cast<uint32_t>(parts[1].size()), static_cast<uint32_t>(parts[2].size()),
                                    static_cast<uint32_t>(ByteReader(parts[0]).Varint()), storage::Checksum(bytes)};
  Require(columnar::RowGroupDecoder().Decode(group, bytes).size() == group.rows, "a row group has its rows");
}

Inputs RowGroupSeeds() {
  Inputs seeds;
  const storage::DayListReader list = FirstFormatDay();
  for (const storage::DayContents::Metric& metric : list.Contents().metrics) {
    const storage::ColdGroup group = *list.Read(metric).files.front().groups.front();
    const std::string bytes =
        FirstFormatFiles().at("cold/" + group.key).substr(group.place.offset, group.place.bytes());
    AppendVarint(seeds.emplace_back(), group.place.rows);
    seeds.back().append(kPartMark).append(bytes, 0, group.place.time_bytes);
    seeds.back().append(kPartMark).append(bytes, group.place.time_bytes);
  }
  return seeds;
}

// The numbers of entries and of rows come first.
void DecodeDictionaryPage(std::string_view input) {
  ByteReader reader(input);
  const std::vector<double> entries(reader.Fixed<uint16_t>());
  std::vector<double> values(reader.Fixed<uint8_t>());
  columnar::ValueDictionary::Decode(entries, reader.Bytes(reader.size()), values);
}

}  // namespace

Target BlocksTarget() {
  return {
      "blocks",
      {{'c', EncodeAndDecode, SampleSeeds},
       {'b', UseBlockOfParts, BlockSeeds},
       {'B', UseBlock, [] { return Inputs{FolderWithBlockOf(0).at(kBlockFile)}; }},
       {'m', UseManifest, [] { return Inputs{JoinedParts(FrameKind::kManifest, FirstFormatFiles().at("MANIFEST"))}; }},
       {'d', UseDayList, DayListSeeds},
       {'g', DecodeRowGroup, RowGroupSeeds},
       {'p', DecodeDictionaryPage},
       {'z', [](std::string_view input) { storage::Decompress(input); },
        [] { return Inputs{storage::Compress("an index"), storage::Compress(std::string(1 << 18, 'x'))}; }}}};
}

}  // namespace kiln::fuzz
