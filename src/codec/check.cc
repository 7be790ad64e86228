#include "codec/check.h"

#include <algorithm>
#include <array>
#include <bit>
#include <functional>

#include "codec/chunk_reader.h"
#include "codec/transpose.h"
#include "model/sample.h"

namespace kiln::codec {
namespace {

using StoredWords = std::span<const uint64_t>;

struct CheckedPlanes : WordPlanes {
  static void Unpack(const Group& group, int64_t* codes) { UnpackGroup(group, codes); }
};
using CheckedReader = ChunkReader<CheckedPlanes>;

// The encoder's line of times stays this close to a chunk's first one, so that offsets fit in 32 bits.
constexpr int64_t kLineMsMax = 2 * kChunkSpanMsMax;

bool ColumnFits(StoredWords words, int count, bool wide, uint64_t code_max) {
  const int groups = GroupsFor(count);
  size_t used = HeaderWords(groups, wide);
  if (used > words.size()) return false;
  const Column column(words.data(), count, wide);
  for (int index = 0; index < groups; ++index) {
    const Group group = column.GroupAt(index);
    if (group.base > code_max || group.width < 0 || group.width > static_cast<int>(std::bit_width(code_max)))
      return false;
    used += group.width;
    if (used > words.size()) return false;
  }
  return true;
}

bool PackedTimesAscend(const CheckedReader& reader) {
  const Chunk& chunk = reader.chunk();
  int64_t previous_ms = chunk.first_ms - 1;
  for (int first = 0; first < chunk.count; first += kGroupSamples) {
    const int count = std::min(kGroupSamples, chunk.count - first);
    if (reader.TimeAt(first) <= previous_ms) return false;
    previous_ms = reader.TimeAt(first + count - 1);
    // Jitter of less than a period cannot reorder a group.
    if ((reader.line().period_ms >> reader.times().GroupAt(first >> 6).width) != 0) continue;
    std::array<int64_t, kGroupSamples> times_ms;
    reader.UnpackTimes(first >> 6, times_ms.data());
    const auto end = times_ms.begin() + count;
    if (std::adjacent_find(times_ms.begin(), end, std::greater_equal()) != end) return false;
  }
  return reader.TimeAt(0) == chunk.first_ms && previous_ms == chunk.last_ms();
}

bool TimesAreSound(const CheckedReader& reader, StoredWords words) {
  const Chunk& chunk = reader.chunk();
  if (chunk.first_ms < -kTimeMsMax || chunk.first_ms > kTimeMsMax || chunk.span_ms >= kChunkSpanMsMax) return false;
  if (!chunk.Has(Chunk::kPackedTimes)) {
    return chunk.count == 1 ? chunk.span_ms == 0 : chunk.span_ms > 0 && chunk.span_ms % (chunk.count - 1U) == 0;
  }
  if (words.empty()) return false;
  const TimeLine line = reader.line();
  return line.period_ms >= 0 && int64_t{line.period_ms} * (chunk.count - 1) <= kLineMsMax && line.floor_ms <= 0 &&
         line.floor_ms >= -kLineMsMax &&
         ColumnFits(words.subspan(1), chunk.count, chunk.Has(Chunk::kWideTimes), 2 * kLineMsMax - 1) &&
         PackedTimesAscend(reader);
}

// `before` ends where the values start.
bool ExceptionsFit(const CheckedReader& reader, StoredWords before) {
  if (before.empty() || before.back() == 0 || before.back() > reader.chunk().count) return false;
  const int count = static_cast<int>(before.back());
  if (count + Exceptions::IndexWords(count) + 1 > std::ssize(before)) return false;
  const std::span indexes(reader.exceptions().indexes, count);
  return std::ranges::adjacent_find(indexes, std::greater_equal()) == indexes.end() &&
         indexes.back() < reader.chunk().count;
}

bool DecimalsFit(const Chunk& chunk, StoredWords words) {
  const int64_t sum_max = chunk.count * kDecimalLimit;
  if (chunk.exponent > kExponentMax || chunk.shift > std::countr_zero(uint64_t{kDecimalLimit}) ||
      chunk.min <= -kDecimalLimit || chunk.min > chunk.max || chunk.max >= kDecimalLimit || chunk.sum < -sum_max ||
      chunk.sum > sum_max) {
    return false;
  }
  if (chunk.min == chunk.max) return true;
  const uint64_t code_max = chunk.code_max();
  const size_t anchors = chunk.encoding == Encoding::kDelta ? GroupsFor(chunk.count) : 0;
  return anchors <= words.size() &&
         std::ranges::all_of(words.first(anchors), [&](uint64_t anchor) { return anchor <= code_max; }) &&
         ColumnFits(words.subspan(anchors), chunk.count, chunk.Has(Chunk::kWideValues), code_max);
}

}  // namespace

bool IsWellFormed(const Chunk& chunk, std::span<const uint64_t> words) {
  if (chunk.count == 0 || chunk.count > kChunkSamplesMax || chunk.encoding > Encoding::kFloat64 ||
      chunk.Has(Chunk::kPlainTimes) || uint64_t{chunk.payload} + chunk.values_at > words.size()) {
    return false;
  }
  const CheckedReader reader(chunk, words.data());
  const StoredWords before = words.subspan(chunk.payload, chunk.values_at);
  const StoredWords values = words.subspan(uint64_t{chunk.payload} + chunk.values_at);
  if (!TimesAreSound(reader, before)) return false;
  if (chunk.packed())
    return DecimalsFit(chunk, values) && (!chunk.Has(Chunk::kExceptions) || ExceptionsFit(reader, before));
  const size_t bytes = std::max<size_t>(sizeof(double), size_t{chunk.count} * reader.floats().stride_bytes);
  return !chunk.Has(Chunk::kExceptions) && bytes <= values.size_bytes();
}

}  // namespace kiln::codec
