#include "storage/block_index.h"

#include "base/bytes.h"
#include "codec/chunk.h"
#include "storage/fields.h"
#include "storage/frame.h"
#include "storage/window.h"

namespace kiln::storage {
namespace {

// Visits the columns of the series table. Each is stored whole, as the differences from one series to the next.
template <typename Visit>
void ForEachColumn(Visit&& visit) {
  visit([](auto& series) -> auto& { return series.metric; });
  visit([](auto& series) -> auto& { return series.label_set; });
  visit([](auto& series) -> auto& { return series.directory; });
  visit([](auto& series) -> auto& { return series.chunks; });
  visit([](auto& series) -> auto& { return series.samples; });
  visit([](auto& series) -> auto& { return series.times.min_ms; });
  visit([](auto& series) -> auto& { return series.times.max_ms; });
}

}  // namespace

std::string BlockIndex::Encode(const std::filesystem::path& path) const {
  std::string plain;
  AppendVarint(plain, partition);
  AppendSignedVarint(plain, window);
  AppendVarint(plain, samples);
  AppendFixed(plain, chunk_checksum);
  AppendList(plain, metrics);
  AppendList(plain, label_keys);
  AppendVarint(plain, series.size());
  ForEachColumn([&](auto field_of) {
    int64_t previous = 0;
    for (const Series& one : series) {
      AppendSignedVarint(plain, field_of(one) - previous);
      previous = field_of(one);
    }
  });
  return EncodeIndex(FrameKind::kBlock, path, chunk_bytes, plain);
}

BlockIndex BlockIndex::Decode(const std::filesystem::path& path, std::string_view file) {
  BlockIndex index;
  const auto [offset, plain] = ReadIndex(FrameKind::kBlock, path, file);
  index.chunk_bytes = offset;
  ByteReader reader(plain);
  index.partition = static_cast<uint32_t>(reader.Varint());
  index.window = reader.SignedVarint();
  index.samples = reader.Varint();
  index.chunk_checksum = reader.Fixed<uint32_t>();
  index.metrics = ReadList(reader);
  index.label_keys = ReadList(reader);
  index.series.resize(reader.Count());
  ForEachColumn([&](auto field_of) {
    uint64_t value = 0;
    for (Series& one : index.series) field_of(one) = value += static_cast<uint64_t>(reader.SignedVarint());
  });
  if (index.chunk_bytes % sizeof(uint64_t) != 0) FailDamaged("its chunks end within a word");
  if (index.series.empty()) FailDamaged("it has no series");
  uint64_t directory_end = 0;
  for (const Series& one : index.series) {
    if (one.directory < directory_end || one.directory * sizeof(uint64_t) % alignof(codec::Chunk) != 0 ||
        one.chunks == 0 || CheckedTime(one.times.min_ms) > CheckedTime(one.times.max_ms)) {
      FailDamaged("its index has a malformed series");
    }
    directory_end = one.directory + uint64_t{one.chunks} * codec::kChunkWords;
    if (one.metric >= index.metrics.size() || one.label_set >= index.label_keys.size() ||
        directory_end * sizeof(uint64_t) > index.chunk_bytes || WindowOf(one.times.min_ms) != index.window ||
        WindowOf(one.times.max_ms) != index.window) {
      FailDamaged("its index points outside it");
    }
  }
  return index;
}

}  // namespace kiln::storage
