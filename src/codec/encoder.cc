#include "codec/encoder.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <optional>

#include "base/compensated_sum.h"
#include "base/error.h"
#include "codec/chunk_reader.h"
#include "codec/column.h"
#include "codec/transpose.h"
#include "model/sample.h"

namespace kiln::codec {
namespace {

using Words = std::vector<uint64_t>;
using Numbers = std::array<int64_t, kChunkSamplesMax>;

constexpr int kGroupsMax = kChunkSamplesMax / kGroupSamples;
constexpr int kExceptionBits = 80;

// Fills the last group with its last element, which leaves its bounds as they are.
template <typename T>
void PadGroups(T* elements, int count) {
  std::fill(elements + count, elements + GroupsFor(count) * kGroupSamples, elements[count - 1]);
}

template <typename T>
void AppendPadded(std::span<const T> elements, Words& words) {
  const size_t at = words.size();
  words.resize(at + CeilDiv(elements.size_bytes(), sizeof(uint64_t)));
  std::memcpy(&words[at], elements.data(), elements.size_bytes());
}

// Sizes a column before it is written. Codes are (number - floor) >> shift.
class ColumnWriter {
 public:
  // Borrows `numbers`, which are padded to whole groups.
  ColumnWriter(const int64_t* numbers, int count) : numbers_(numbers), groups_(GroupsFor(count)) {
    FindBounds(numbers, groups_, bounds_.data());
    all_ = bounds_[0];
    for (int g = 1; g < groups_; ++g) all_ = {std::min(all_.min, bounds_[g].min), std::max(all_.max, bounds_[g].max)};
    floor_ = all_.min;
  }

  Bounds bounds() const { return all_; }
  void SetCodes(int64_t floor, int shift) {
    floor_ = floor;
    shift_ = shift;
  }

  bool wide() const {
    return std::any_of(bounds_.begin(), bounds_.begin() + groups_,
                       [&](Bounds group) { return Base(group) >= kNarrowBaseLimit; });
  }

  int words() const {
    int total = HeaderWords(groups_, wide());
    for (int g = 0; g < groups_; ++g) total += Width(bounds_[g]);
    return total;
  }

  void AppendTo(Words& out) const {
    const bool is_wide = wide();
    const size_t at = out.size();
    out.resize(at + words());
    uint64_t* const headers = &out[at];
    uint64_t* const planes = headers + HeaderWords(groups_, is_wide);
    int plane_end = 0;
    for (int g = 0; g < groups_; ++g) {
      const int width = Width(bounds_[g]);
      PackGroup(numbers_ + g * kGroupSamples, bounds_[g].min, shift_, width, planes + plane_end);
      plane_end += width;
      const uint64_t header = (Base(bounds_[g]) << kPlaneEndBits) | plane_end;
      headers[is_wide ? g : g / 2] |= is_wide ? header : header << (g % 2 * 32);
    }
  }

 private:
  uint64_t Base(Bounds group) const { return static_cast<uint64_t>(group.min - floor_) >> shift_; }
  int Width(Bounds group) const { return std::bit_width(static_cast<uint64_t>(group.max - group.min) >> shift_); }

  const int64_t* numbers_;
  int groups_;
  std::array<Bounds, kGroupsMax> bounds_;
  Bounds all_;
  int64_t floor_;
  int shift_ = 0;
};

// The mean of the intervals near the median: the median alone would drift under jitter, the mean alone after a gap.
int32_t UsualPeriod(std::span<const int64_t> times_ms) {
  const auto intervals = static_cast<int64_t>(times_ms.size() - 1);
  std::array<int64_t, 9> probes;
  for (int i = 0; i < std::ssize(probes); ++i) {
    const int64_t at = i * intervals / std::ssize(probes);
    probes[i] = times_ms[at + 1] - times_ms[at];
  }
  std::ranges::nth_element(probes, probes.begin() + probes.size() / 2);
  const int64_t median = probes[probes.size() / 2];
  int64_t sum = 0;
  int64_t count = 0;
  for (int64_t i = 0; i < intervals; ++i) {
    const int64_t interval = times_ms[i + 1] - times_ms[i];
    const bool usual = 2 * std::abs(interval - median) <= median;
    sum += usual ? interval : 0;
    count += usual ? 1 : 0;
  }
  // The cap keeps every offset from the line within 31 bits.
  const int64_t cap = 2 * (times_ms.back() - times_ms.front()) / intervals;
  return static_cast<int32_t>(std::min((sum + count / 2) / count, cap));
}

void EncodeTimes(std::span<const int64_t> times_ms, Chunk& chunk, Words& words) {
  const int count = chunk.count;
  if (count == 1) return;
  const int64_t first_interval = times_ms[1] - times_ms[0];
  int64_t uneven = 0;
  for (int i = 2; i < count; ++i) uneven |= (times_ms[i] - times_ms[i - 1]) ^ first_interval;
  if (uneven == 0) return;

  const int32_t period_ms = UsualPeriod(times_ms);
  Numbers offsets;
  for (int i = 0; i < count; ++i) offsets[i] = times_ms[i] - chunk.first_ms - int64_t{period_ms} * i;
  PadGroups(offsets.data(), count);
  const ColumnWriter column(offsets.data(), count);
  words.push_back(std::bit_cast<uint64_t>(TimeLine{period_ms, static_cast<int32_t>(column.bounds().min)}));
  column.AppendTo(words);
  chunk.flags |= Chunk::kPackedTimes | (column.wide() ? Chunk::kWideTimes : 0);
}

std::optional<int> FewestDecimals(double value) {
  for (int exponent = 0; exponent <= kExponentMax; ++exponent) {
    const double power = PowerOfTen(exponent);
    const double rounded = std::nearbyint(value * power);
    if (!(std::abs(rounded) < kDecimalLimit)) break;
    if (BitsOf((rounded + 0.0) / power) == BitsOf(value)) return exponent;
  }
  return std::nullopt;
}

// The cheapest exponent for every `stride`-th value: a digit costs 10/3 bits on each of them. Empty if most would be
// exceptions whatever the exponent.
std::optional<int> ChooseExponent(std::span<const double> values, size_t stride) {
  std::array<int, kExponentMax + 1> needing = {};
  int probes = 0;
  for (size_t i = 0; i < values.size(); i += stride, ++probes) {
    if (const auto exponent = FewestDecimals(values[i])) ++needing[*exponent];
  }
  int best = 0;
  int best_bits = std::numeric_limits<int>::max();
  int exceptions = probes;
  for (int exponent = 0; exponent <= kExponentMax; ++exponent) {
    exceptions -= needing[exponent];
    const int bits = exceptions * kExceptionBits + probes * exponent * 10 / 3;
    if (bits < best_bits) std::tie(best, best_bits) = std::pair(exponent, bits);
  }
  return 2 * exceptions > probes ? std::nullopt : std::optional(best);
}

struct Decimals {
  int exponent = 0;
  Numbers numbers;
  std::vector<uint16_t> exceptions;
};

// False if the values are not mostly decimals.
bool FindDecimals(std::span<const double> values, Decimals& decimals) {
  const int count = static_cast<int>(values.size());
  std::array<double, kChunkSamplesMax> padded;
  const double* whole_groups = values.data();
  if (count % kGroupSamples != 0) {
    std::ranges::copy(values, padded.begin());
    PadGroups(padded.data(), count);
    whole_groups = padded.data();
  }
  // A few probes nearly always tell. If they leave many exceptions, all values are asked.
  for (const size_t stride : {(values.size() / 8) | 1, size_t{1}}) {
    const auto exponent = ChooseExponent(values, stride);
    if (!exponent) return false;
    decimals.exponent = *exponent;
    decimals.exceptions.clear();
    if (ToDecimals(whole_groups, GroupsFor(count), PowerOfTen(*exponent), decimals.numbers.data())) return true;
    for (int i = 0; i < count; ++i) {
      if (decimals.numbers[i] == kNotDecimal) decimals.exceptions.push_back(static_cast<uint16_t>(i));
    }
    if (decimals.exceptions.size() <= 1 + values.size() / 32) break;
  }
  if (2 * decimals.exceptions.size() > values.size()) return false;
  const int64_t first = *std::ranges::find_if(decimals.numbers, [](int64_t n) { return n != kNotDecimal; });
  for (const uint16_t i : decimals.exceptions) decimals.numbers[i] = i == 0 ? first : decimals.numbers[i - 1];
  PadGroups(decimals.numbers.data(), count);
  return true;
}

void AppendExceptions(std::span<const double> values, std::span<const uint16_t> indexes, Words& words) {
  for (const uint16_t index : indexes) words.push_back(BitsOf(values[index]));
  AppendPadded(indexes, words);
  words.push_back(indexes.size());
}

// Writes ascending decimals as differences if that takes clearly fewer than `plain_words`, since they sum more slowly.
bool TryDeltas(const Numbers& numbers, int plain_words, Chunk& chunk, Words& words) {
  const int count = chunk.count;
  const int groups = GroupsFor(count);
  Numbers deltas;
  for (int begin = 0; begin < count; begin += kGroupSamples) {
    const int end = std::min(begin + kGroupSamples, count);
    for (int i = begin + 1; i < end; ++i) deltas[i] = numbers[i] - numbers[i - 1];
    // The anchor stands for a group's first sample, so its remainder must be zero.
    deltas[begin] = end == begin + 1 ? 0 : *std::min_element(&deltas[begin + 1], deltas.data() + end);
  }
  PadGroups(deltas.data(), count);
  ColumnWriter column(deltas.data(), count);
  column.SetCodes(0, chunk.shift);
  if (5 * (groups + column.words()) > 4 * plain_words) return false;
  for (int g = 0; g < groups; ++g) words.push_back((numbers[g * kGroupSamples] - chunk.min) >> chunk.shift);
  column.AppendTo(words);
  chunk.encoding = Encoding::kDelta;
  chunk.flags |= column.wide() ? Chunk::kWideValues : 0;
  return true;
}

void EncodeDecimals(std::span<const double> values, const Decimals& decimals, Chunk& chunk, Words& words) {
  const Numbers& numbers = decimals.numbers;
  ColumnWriter column(numbers.data(), chunk.count);
  int64_t sum = numbers[0];
  int64_t changes = 0;  // Negative if any fell. Its trailing zeros are those that all differences share.
  for (int i = 1; i < chunk.count; ++i) {
    sum += numbers[i];
    changes |= numbers[i] - numbers[i - 1];
  }
  chunk.encoding = Encoding::kDecimal;
  chunk.exponent = static_cast<uint8_t>(decimals.exponent);
  chunk.min = column.bounds().min;
  chunk.max = column.bounds().max;
  chunk.sum = sum;
  chunk.flags |= changes >= 0 ? Chunk::kAscending : 0;
  chunk.flags |= decimals.exceptions.empty() ? Chunk::kSummarized : Chunk::kExceptions;
  if (!decimals.exceptions.empty()) AppendExceptions(values, decimals.exceptions, words);
  chunk.values_at = static_cast<uint16_t>(words.size() - chunk.payload);
  if (changes == 0) return;

  chunk.shift = static_cast<uint8_t>(std::countr_zero(static_cast<uint64_t>(changes)));
  column.SetCodes(chunk.min, chunk.shift);
  if (changes > 0 && TryDeltas(numbers, column.words(), chunk, words)) return;
  column.AppendTo(words);
  chunk.flags |= column.wide() ? Chunk::kWideValues : 0;
}

void SummarizeFloats(std::span<const double> values, Chunk& chunk) {
  const auto ordinary = [](double v) { return std::abs(v) < kOrdinaryLimit && BitsOf(v) != BitsOf(-0.0); };
  if (!std::ranges::all_of(values, ordinary)) return;
  CompensatedSum sum;
  for (const double value : values) sum.Add(value);
  const auto [min, max] = std::ranges::minmax(values);
  chunk.min = std::bit_cast<int64_t>(min);
  chunk.max = std::bit_cast<int64_t>(max);
  chunk.sum = std::bit_cast<int64_t>(sum.Total());
  chunk.flags |= Chunk::kSummarized;
}

Encoding FloatEncoding(std::span<const double> values) {
  if (std::ranges::all_of(values, [&](double v) { return BitsOf(v) == BitsOf(values[0]); })) return Encoding::kConstant;
  // NaNs stay out: devices differ in what a conversion does to their payload.
  const auto fits = [](double v) {
    return std::abs(v) <= std::numeric_limits<float>::max() && static_cast<float>(v) == v;
  };
  return std::ranges::all_of(values, fits) ? Encoding::kFloat32 : Encoding::kFloat64;
}

size_t FloatWords(Encoding encoding, size_t count) {
  if (encoding == Encoding::kConstant) return 1;
  return encoding == Encoding::kFloat32 ? CeilDiv<size_t>(count, 2) : count;
}

void EncodeFloats(std::span<const double> values, Encoding encoding, Chunk& chunk, Words& words) {
  chunk.encoding = encoding;
  chunk.values_at = static_cast<uint16_t>(words.size() - chunk.payload);
  SummarizeFloats(values, chunk);
  if (encoding == Encoding::kFloat32) {
    const std::vector<float> narrow(values.begin(), values.end());
    AppendPadded(std::span(narrow), words);
  } else {
    AppendPadded(values.first(FloatWords(encoding, values.size())), words);
  }
}

}  // namespace

Chunk EncodeChunk(std::span<const int64_t> times_ms, std::span<const double> values, Words& words) {
  KILN_CHECK(!values.empty() && values.size() <= kChunkSamplesMax && values.size() == times_ms.size());
  KILN_CHECK(times_ms.back() - times_ms.front() < kChunkSpanMsMax);
  Chunk chunk = {};
  chunk.first_ms = times_ms.front();
  chunk.span_ms = static_cast<uint32_t>(times_ms.back() - times_ms.front());
  chunk.payload = static_cast<uint32_t>(words.size());
  chunk.count = static_cast<uint16_t>(values.size());
  EncodeTimes(times_ms, chunk, words);

  const size_t values_begin = words.size();
  if (Decimals decimals; FindDecimals(values, decimals)) {
    Chunk packed = chunk;
    EncodeDecimals(values, decimals, packed, words);
    const size_t used = words.size() - values_begin;
    if (used <= values.size() / 2 || used <= FloatWords(FloatEncoding(values), values.size())) return packed;
    words.resize(values_begin);
  }
  EncodeFloats(values, FloatEncoding(values), chunk, words);
  return chunk;
}

}  // namespace kiln::codec
