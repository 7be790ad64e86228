#pragma once

#include <algorithm>
#include <cstdint>

#include "base/host_device.h"
#include "codec/chunk.h"
#include "codec/column.h"
#include "codec/word_planes.h"

namespace kiln::codec {

// Values that are stored as they are, by their sample's index in the chunk.
struct Floats {
  const void* data;
  int stride_bytes;  // 8 for doubles, 4 for floats, or 0 for one double that stands for all.

  KILN_HOST_DEVICE double operator[](int index) const {
    if (stride_bytes == 4) return static_cast<const float*>(data)[index];
    return static_cast<const double*>(data)[stride_bytes == 0 ? 0 : index];
  }
};

// The values of a packed chunk that are not decimals. They stand just before its column: values, indexes, count.
struct Exceptions {
  const double* values = nullptr;
  const uint16_t* indexes = nullptr;  // Ascending.
  int count = 0;

  KILN_HOST_DEVICE static constexpr int IndexWords(int count) { return (count + 3) >> 2; }

  // The first exception at or after sample `index`, or `count`.
  KILN_HOST_DEVICE int FirstFrom(int index) const {
    int low = 0;
    for (int high = count; low < high;) {
      const int middle = (low + high) >> 1;
      if (indexes[middle] < index) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return low;
  }
};

// Random access to one chunk, on the host or in a kernel. `Planes` is WordPlanes or a faster equal.
template <typename Planes>
class ChunkReader {
 public:
  // `words` is the start of the block or arena that holds the chunk.
  KILN_HOST_DEVICE ChunkReader(const Chunk& chunk, const uint64_t* words)
      : chunk_(chunk), payload_(words + chunk.payload), period_ms_(chunk.span_ms / std::max(chunk.count - 1U, 1U)) {
    KILN_ASSUME_IN_HBM(payload_);
  }

  KILN_HOST_DEVICE const Chunk& chunk() const { return chunk_; }

  KILN_HOST_DEVICE int64_t TimeAt(int index) const {
    if (chunk_.Has(Chunk::kPlainTimes)) return chunk_.first_ms + plain_offsets()[index];
    if (!chunk_.Has(Chunk::kPackedTimes)) return chunk_.first_ms + period_ms_ * index;
    const Group group = times().GroupAt(index >> 6);
    return chunk_.first_ms + EarliestOffset(group, index) + static_cast<int32_t>(Planes::Remainder(group, index & 63));
  }

  // Gives the times of one group of 64 samples. Places beyond the chunk's end get no meaningful ones.
  KILN_HOST_DEVICE void UnpackTimes(int group, int64_t* times_ms) const {
    const int first = group * kGroupSamples;
    if (chunk_.Has(Chunk::kPackedTimes)) {
      Planes::Unpack(times().GroupAt(group), times_ms);
      const TimeLine time_line = line();
      const int64_t origin_ms = chunk_.first_ms + time_line.floor_ms;
      for (int i = 0; i < kGroupSamples; ++i) times_ms[i] += origin_ms + int64_t{time_line.period_ms} * (first + i);
    } else if (chunk_.Has(Chunk::kPlainTimes)) {
      for (int i = first; i < chunk_.count; ++i) times_ms[i - first] = TimeAt(i);
    } else {
      const int64_t first_ms = chunk_.first_ms;
      const int64_t period_ms = period_ms_;
      for (int i = 0; i < kGroupSamples; ++i) times_ms[i] = first_ms + period_ms * (first + i);
    }
  }

  // How many samples lie at or before `time_ms`.
  KILN_HOST_DEVICE int CountThrough(int64_t time_ms) const {
    return CountThroughOffset(static_cast<int32_t>(std::clamp<int64_t>(time_ms - chunk_.first_ms, -1, chunk_.span_ms)));
  }
  // The same for a time that is counted from the first sample.
  KILN_HOST_DEVICE int CountThroughOffset(int32_t offset_ms) const {
    if (offset_ms < 0) return 0;
    if (static_cast<uint32_t>(offset_ms) >= chunk_.span_ms) return chunk_.count;
    if (!chunk_.Has(Chunk::kPackedTimes | Chunk::kPlainTimes)) return static_cast<int>(offset_ms / period_ms_) + 1;
    return SearchTimes(offset_ms);
  }

  KILN_HOST_DEVICE double ValueAt(int index) const {
    if (!chunk_.packed()) return floats()[index];
    const Exceptions odd = exceptions();
    const int slot = odd.FirstFrom(index);
    return slot < odd.count && odd.indexes[slot] == index ? odd.values[slot] : Scale(DecimalAt(index));
  }

  // The rest is for chunks that are not packed...
  KILN_HOST_DEVICE Floats floats() const {
    return {values(), chunk_.encoding == Encoding::kFloat64 ? 8 : chunk_.encoding == Encoding::kFloat32 ? 4 : 0};
  }

  // ...and for those that are. In an exception's place the column repeats a neighbour.
  KILN_HOST_DEVICE Exceptions exceptions() const {
    if (!chunk_.Has(Chunk::kExceptions)) return {};
    const int count = static_cast<int>(values()[-1]);
    const uint64_t* indexes = values() - 1 - Exceptions::IndexWords(count);
    return {reinterpret_cast<const double*>(indexes - count), reinterpret_cast<const uint16_t*>(indexes), count};
  }

  // If so, there is no column.
  KILN_HOST_DEVICE bool flat() const { return chunk_.min == chunk_.max; }

  KILN_HOST_DEVICE Column column() const {
    const int anchors = chunk_.encoding == Encoding::kDelta ? GroupsFor(chunk_.count) : 0;
    return {values() + anchors, chunk_.count, chunk_.Has(Chunk::kWideValues)};
  }
  // The first code of a group of a kDelta chunk.
  KILN_HOST_DEVICE uint64_t Anchor(int group) const { return values()[group]; }

  KILN_HOST_DEVICE int64_t DecimalAt(int index) const {
    if (flat()) return chunk_.min;
    const Group group = column().GroupAt(index >> 6);
    if (chunk_.encoding == Encoding::kDecimal) return SumOf(1, group.base + Planes::Remainder(group, index & 63));
    return SumOf(1, Anchor(index >> 6) + group.base * (index & 63) + Planes::Sum(group, MaskThrough(index)));
  }

  // Of the samples [begin, end), which is not empty, of a chunk that is not flat. It is quickest for one range after
  // another.
  KILN_HOST_DEVICE int64_t SumDecimals(int begin, int end) const {
    // The directory has the sum of all, so it is enough to know what lies outside the range, if that is less to read.
    const bool follows = begin == summed_;
    const int rest_begin = follows ? end : 0;
    const int rest_end = follows ? chunk_.count : begin;
    const bool by_rest = (follows || end == chunk_.count) && rest_end - rest_begin < end - begin;
    const int64_t read = ReadSum(by_rest ? rest_begin : begin, by_rest ? rest_end : end);
    const int64_t sum = by_rest ? chunk_.sum - (follows ? sum_so_far_ : 0) - read : read;
    if (follows) {
      summed_ = end;
      sum_so_far_ += sum;
    }
    return sum;
  }

  // Gives the decimals of one group of 64 samples.
  KILN_HOST_DEVICE void UnpackDecimals(int group, int64_t* decimals) const {
    Planes::Unpack(flat() ? Group{} : column().GroupAt(group), decimals);
    if (chunk_.encoding == Encoding::kDelta && !flat()) {
      decimals[0] = static_cast<int64_t>(Anchor(group));
      for (int i = 1; i < kGroupSamples; ++i) decimals[i] += decimals[i - 1];
    }
    for (int i = 0; i < kGroupSamples; ++i) decimals[i] = SumOf(1, decimals[i]);
  }

  // The sum of `count` decimals whose codes add up to `codes`.
  KILN_HOST_DEVICE int64_t SumOf(int count, uint64_t codes) const {
    return static_cast<int64_t>(static_cast<uint64_t>(chunk_.min * count) + (codes << chunk_.shift));
  }

  KILN_HOST_DEVICE double Scale(int64_t decimal) const {
    const auto value = static_cast<double>(decimal);
    return chunk_.exponent == 0 ? value : value / PowerOfTen(chunk_.exponent);
  }

  // For chunks with kPackedTimes.
  KILN_HOST_DEVICE TimeLine line() const { return *reinterpret_cast<const TimeLine*>(payload_); }
  KILN_HOST_DEVICE Column times() const { return {payload_ + 1, chunk_.count, chunk_.Has(Chunk::kWideTimes)}; }

 private:
  KILN_HOST_DEVICE const uint64_t* values() const { return payload_ + chunk_.values_at; }
  KILN_HOST_DEVICE const int32_t* plain_offsets() const { return reinterpret_cast<const int32_t*>(payload_); }

  KILN_HOST_DEVICE int64_t ReadSum(int begin, int end) const {
    if (begin == end) return 0;
    const bool is_plain = chunk_.encoding == Encoding::kDecimal;
    return SumOf(end - begin, is_plain ? Planes::SumCodes(column(), begin, end) : SumRisingCodes(begin, end));
  }

  // Of a kDelta chunk. A difference counts once for each sample of the range from its own on: for all of them, less as
  // many as its position lies after the first. Those positions are taken a bit at a time.
  KILN_HOST_DEVICE uint64_t SumRisingCodes(int begin, int end) const {
    constexpr int kPositionBits = 6;
    uint64_t sum = 0;
    int index = begin >> 6;
    column().ForEachGroup(begin, end, [&](const Group& group, uint64_t mask) {
      const uint64_t count = CountBits(mask);
      const int first = CountBits(~mask & (mask - 1));
      sum += count * Anchor(index++) + group.base * (count * first + count * (count - 1) / 2);
      uint64_t with_bit = ~uint64_t{0};
      KILN_NO_UNROLL
      for (int bit = kPositionBits; bit >= 0; --bit) {
        const bool is_all = bit == kPositionBits;
        if (!is_all) with_bit ^= with_bit >> (1 << bit);
        const uint64_t part = Planes::Sum(group, is_all ? mask | (mask - 1) : mask & (with_bit << first));
        sum += is_all ? count * part : 0 - (part << bit);
      }
    });
    return sum;
  }

  // Sample `index` lies here, or less than 2^width later.
  KILN_HOST_DEVICE int32_t EarliestOffset(const Group& group, int index) const {
    const TimeLine time_line = line();
    return time_line.period_ms * index + time_line.floor_ms + static_cast<int32_t>(group.base);
  }

  KILN_HOST_DEVICE bool IsAfter(int index, int32_t offset_ms) const {
    if (chunk_.Has(Chunk::kPlainTimes)) return plain_offsets()[index] > offset_ms;
    const Group group = times().GroupAt(index >> 6);
    const int32_t slack_ms = offset_ms - EarliestOffset(group, index);
    // With mere jitter, the header alone settles most cases.
    if (slack_ms < 0 || (slack_ms >> group.width) != 0) return slack_ms < 0;
    return static_cast<int32_t>(Planes::Remainder(group, index & 63)) > slack_ms;
  }

  // Gallops from where evenly spaced times would put the edge, then bisects. The first sample is before, the last
  // after.
  KILN_HOST_DEVICE int SearchTimes(int32_t offset_ms) const {
    int before = 0;
    int after = chunk_.count - 1;
    const float share = static_cast<float>(offset_ms) / static_cast<float>(chunk_.span_ms);
    const int guess = static_cast<int>(share * static_cast<float>(after)) + 1;
    int probe = guess < after ? guess : after - 1;
    KILN_NO_UNROLL
    for (int stride = 1; after - before > 1; stride *= 2) {
      if (IsAfter(probe, offset_ms)) {
        after = probe;
        probe -= stride;
      } else {
        before = probe;
        probe += stride;
      }
      if (probe <= before || probe >= after) probe = (before + after) >> 1;
    }
    return after;
  }

  Chunk chunk_;
  const uint64_t* payload_;
  uint32_t period_ms_;  // Of evenly spaced times.
  mutable int summed_ = 0;
  mutable int64_t sum_so_far_ = 0;  // Of the decimals before `summed_`.
};

}  // namespace kiln::codec
