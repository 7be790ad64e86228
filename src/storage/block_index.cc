#include "storage/block_index.h"

#include <zstd.h>

#include "base/bytes.h"
#include "codec/chunk.h"
#include "storage/frame.h"
#include "storage/window.h"

namespace kiln::storage {
namespace {

constexpr int kCompressionLevel = 3;

std::string Compress(std::string_view bytes) {
  std::string packed(ZSTD_compressBound(bytes.size()), '\0');
  const size_t size = ZSTD_compress(packed.data(), packed.size(), bytes.data(), bytes.size(), kCompressionLevel);
  KILN_CHECK(!ZSTD_isError(size));
  packed.resize(size);
  return packed;
}

std::string Decompress(std::string_view packed) {
  const auto size = ZSTD_getFrameContentSize(packed.data(), packed.size());
  if (size > uint64_t{1} << 36) FailDamaged("its index has no valid size");
  std::string bytes(size, '\0');
  if (ZSTD_decompress(bytes.data(), size, packed.data(), packed.size()) != size) {
    FailDamaged("its index does not unpack");
  }
  return bytes;
}

void AppendList(std::string& out, const StringList& list) {
  AppendVarint(out, list.size());
  for (size_t i = 0; i < list.size(); ++i) AppendString(out, list[i]);
}

StringList ReadList(ByteReader& reader) {
  StringList list;
  for (size_t count = reader.Count(); count > 0; --count) list.Add(reader.String());
  return list;
}

// Visits the columns of the series table. Each is stored whole, as the differences from one series to the next.
template <typename Visit>
void ForEachColumn(Visit&& visit) {
  visit([](auto& series) -> auto& { return series.metric; });
  visit([](auto& series) -> auto& { return series.label_set; });
  visit([](auto& series) -> auto& { return series.directory; });
  visit([](auto& series) -> auto& { return series.chunks; });
  visit([](auto& series) -> auto& { return series.times.min_ms; });
  visit([](auto& series) -> auto& { return series.times.max_ms; });
}

}  // namespace

std::string BlockIndex::Encode() const {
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
  const std::string packed = Compress(plain);
  std::string bytes = FrameHeader(FrameKind::kBlock, chunk_bytes, packed) + packed;
  AppendFixed(bytes, chunk_bytes);
  return bytes;
}

BlockIndex BlockIndex::Decode(std::string_view file) {
  BlockIndex index;
  if (file.size() < sizeof(index.chunk_bytes)) FailDamaged("it is cut short");
  index.chunk_bytes = ByteReader(file.substr(file.size() - sizeof(index.chunk_bytes))).Fixed<uint64_t>();
  const auto packed = ReadFrame(FrameKind::kBlock, file, index.chunk_bytes);
  if (!packed) FailDamaged("the checksum of its index is wrong");
  const std::string plain = Decompress(*packed);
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
  for (const Series& one : index.series) {
    const uint64_t directory_end = one.directory + uint64_t{one.chunks} * codec::kChunkWords;
    if (one.metric >= index.metrics.size() || one.label_set >= index.label_keys.size() ||
        directory_end * sizeof(uint64_t) > index.chunk_bytes || WindowOf(one.times.min_ms) != index.window ||
        WindowOf(one.times.max_ms) != index.window) {
      FailDamaged("its index points outside it");
    }
  }
  return index;
}

}  // namespace kiln::storage
