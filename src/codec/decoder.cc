#include "codec/decoder.h"

#include <algorithm>
#include <array>

#include "codec/chunk_reader.h"
#include "codec/transpose.h"

namespace kiln::codec {
namespace {

struct VectorPlanes : WordPlanes {
  static void Unpack(const Group& group, int64_t* codes) { UnpackGroup(group, codes); }
};
using Reader = ChunkReader<VectorPlanes>;

// Each of these fills in at least the samples in [begin, end), at their indexes in the chunk.

void DecodeTimes(const Reader& reader, int begin, int end, int64_t* times_ms) {
  for (int g = begin >> 6; g < GroupsFor(end); ++g) reader.UnpackTimes(g, times_ms + g * kGroupSamples);
}

void DecodeColumn(const Reader& reader, int begin, int end, double* values) {
  std::array<int64_t, kGroupSamples> decimals;
  for (int g = begin >> 6; g < GroupsFor(end); ++g) {
    reader.UnpackDecimals(g, decimals.data());
    FromDecimals(decimals.data(), 1, PowerOfTen(reader.chunk().exponent), values + g * kGroupSamples);
  }
}

void DecodeValues(const Reader& reader, int begin, int end, double* values) {
  if (!reader.chunk().packed()) {
    const Floats floats = reader.floats();
    for (int i = begin; i < end; ++i) values[i] = floats[i];
    return;
  }
  if (reader.flat()) {
    std::fill(values + begin, values + end, reader.Scale(reader.chunk().min));
  } else {
    DecodeColumn(reader, begin, end, values);
  }
  const Exceptions exceptions = reader.exceptions();
  for (int slot = 0; slot < exceptions.count; ++slot) values[exceptions.indexes[slot]] = exceptions.values[slot];
}

}  // namespace

void DecodeChunk(const Chunk& chunk, const uint64_t* words, TimeRange range, Samples& samples) {
  const Reader reader(chunk, words);
  const int begin = reader.CountThrough(range.min_ms - 1);
  const int end = reader.CountThrough(range.max_ms);
  if (begin >= end) return;
  std::array<int64_t, kChunkSamplesMax> times_ms;
  std::array<double, kChunkSamplesMax> values;
  DecodeTimes(reader, begin, end, times_ms.data());
  DecodeValues(reader, begin, end, values.data());
  samples.times_ms.insert(samples.times_ms.end(), times_ms.begin() + begin, times_ms.begin() + end);
  samples.values.insert(samples.values.end(), values.begin() + begin, values.begin() + end);
}

}  // namespace kiln::codec
