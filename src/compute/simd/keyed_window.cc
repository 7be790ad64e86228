#include "compute/simd/keyed_window.h"

#include <algorithm>
#include <cmath>

#include "codec/transpose.h"
#include "compute/series_walk.h"
#include "compute/window_states.h"

namespace kiln::compute {
namespace {

// More of these would take longer to list than the keys save.
constexpr size_t kPlainValuesMax = 512;

}  // namespace

// Takes samples like a window state.
struct KeyedWindow::Surveyor {
  using Reader = codec::ChunkReader<codec::WordPlanes>;

  void AddPacked(WindowFunction /*function*/, const Reader& reader, int begin, int end) const {
    window.exponent_ = std::max<int>(window.exponent_, reader.chunk().exponent);
    if (reader.flat()) return AddPlain(reader.Scale(reader.chunk().min), end - begin);
    window.packed_.push_back({reader.chunk(), reader.column(), begin, end});
    window.samples_ += end - begin;
    window.room_ += (codec::GroupsFor(end) - begin / codec::kGroupSamples) * codec::kGroupSamples;
  }

  void AddFloats(WindowFunction /*function*/, const Reader& /*reader*/, codec::Floats floats, int begin,
                 int end) const {
    for (int i = begin; i < end; ++i) {
      if (!IsStale(floats[i])) AddPlain(floats[i], 1);
    }
  }

  void AddPlain(double value, uint32_t repeats) const {
    window.plain_values_.push_back(value);
    window.plain_repeats_.push_back(repeats);
    window.samples_ += repeats;
    window.room_ += repeats;
  }

  KeyedWindow& window;
};

bool KeyedWindow::Survey(const ScanView& view, uint32_t row, TimeRange times) {
  packed_.clear();
  plain_values_.clear();
  plain_repeats_.clear();
  counts_ = {};
  samples_ = room_ = exponent_ = 0;
  Surveyor surveyor = {*this};
  ChunkWalk walk(view, row, times);
  for (codec::Chunk chunk; walk.Next(chunk);) {
    const bool is_open_page = chunk.Has(codec::Chunk::kPlainTimes);
    if (!is_open_page && !HasCodesWithin(kCodeBitsMax, chunk)) return false;
    const Surveyor::Reader reader(chunk, walk.words());
    const int begin = reader.CountThrough(walk.part().min_ms - 1);
    const int end = reader.CountThrough(walk.part().max_ms);
    counts_.Add(walk.tier(), end - begin);
    AddSamples(surveyor, WindowFunction::kQuantile, reader, begin, end);
    if (room_ > kKeysMax || plain_values_.size() > kPlainValuesMax) return false;
  }
  return samples_ > 0 && FindScale();
}

// A decimal on a finer scale stands for the same fraction, so its one division gives the same value.
bool KeyedWindow::FindScale() {
  const int groups = codec::GroupsFor(static_cast<int>(plain_values_.size()));
  plain_values_.resize(groups * codec::kGroupSamples);
  plain_decimals_.resize(plain_values_.size());
  if (groups > 0 &&
      !codec::ToDecimals(plain_values_.data(), groups, codec::PowerOfTen(exponent_), plain_decimals_.data())) {
    return false;
  }
  const auto refined = [&](const PackedPart& part, int64_t decimal) {
    return static_cast<double>(decimal) * codec::PowerOfTen(exponent_ - part.chunk.exponent);
  };
  double least = HUGE_VAL;
  double most = -HUGE_VAL;
  for (const int64_t decimal : std::span(plain_decimals_).first(plain_repeats_.size())) {
    least = std::min(least, static_cast<double>(decimal));
    most = std::max(most, static_cast<double>(decimal));
  }
  for (const PackedPart& part : packed_) {
    least = std::min(least, refined(part, part.chunk.min));
    most = std::max(most, refined(part, part.chunk.max));
  }
  if (least <= -codec::kDecimalLimit || most >= codec::kDecimalLimit || most - least >= kNoKey) return false;
  least_ = least;
  top_key_ = static_cast<int32_t>(most - least);
  for (PackedPart& part : packed_) {
    part.first_key = static_cast<uint32_t>(refined(part, part.chunk.min) - least);
    part.key_step = static_cast<uint32_t>(std::min<double>(refined(part, int64_t{1} << part.chunk.shift), kNoKey));
  }
  return true;
}

std::span<int32_t> KeyedWindow::PutPlainKeys() {
  if (keys_.size() < room_ + kSpareKeys) keys_.resize(room_ + kSpareKeys);
  int32_t* end = keys_.data();
  for (size_t i = 0; i < plain_repeats_.size(); ++i) {
    end = std::fill_n(end, plain_repeats_[i], static_cast<int32_t>(static_cast<double>(plain_decimals_[i]) - least_));
  }
  return {keys_.data(), end};
}

}  // namespace kiln::compute
