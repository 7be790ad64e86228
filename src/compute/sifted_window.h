#pragma once

#include <cmath>
#include <cstdint>

#include "compute/window_states.h"

namespace kiln::compute {

// The window functions that look only at values from `first` to `second` of their arguments, so that garbage spoils no
// window. A chunk whose summary lies within those is read as quickly as by the plain function.
class SiftedWindow {
 public:
  KILN_HOST_DEVICE explicit SiftedWindow(const Window& window) : window_(window) {}

  template <typename Reader>
  KILN_HOST_DEVICE void Add(const Reader& reader, int begin, int end) {
    const codec::Chunk& chunk = reader.chunk();
    if (chunk.Has(codec::Chunk::kSummarized)) {
      const double min = chunk.packed() ? reader.Scale(chunk.min) : FromBits(chunk.min);
      const double max = chunk.packed() ? reader.Scale(chunk.max) : FromBits(chunk.max);
      if (min == max) return AddRepeated(min, end - begin);
      if (Keeps(min) && Keeps(max) && window_.function != WindowFunction::kShareWithBits) {
        return AddAllKept(reader, begin, end);
      }
    }
    KILN_NO_UNROLL
    for (int i = begin; i < end; ++i) {
      const double value = reader.ValueAt(i);
      if (!IsStale(value)) AddRepeated(value, 1);
    }
  }

  KILN_HOST_DEVICE double Result() const {
    using enum WindowFunction;
    if (window_.function == kCountOutside) return kept_ + outside_ == 0 ? Absent() : static_cast<double>(outside_);
    if (kept_ == 0) return Absent();
    if (window_.function == kMeanWithin || window_.function == kShareWithBits) {
      return sum_.total.Mean(static_cast<double>(kept_));
    }
    return chosen_.value;
  }

 private:
  // For kShareWithBits, `first` holds the bits.
  KILN_HOST_DEVICE bool Keeps(double value) const {
    const double min = window_.function == WindowFunction::kShareWithBits ? 0 : window_.arguments->first;
    return value >= min && value <= window_.arguments->second;
  }

  KILN_HOST_DEVICE WindowFunction Extremum() const {
    return window_.function == WindowFunction::kMinWithin ? WindowFunction::kMin : WindowFunction::kMax;
  }

  KILN_HOST_DEVICE void AddRepeated(double value, int times) {
    (Keeps(value) ? kept_ : outside_) += times;
    if (!Keeps(value)) return;
    switch (window_.function) {
      case WindowFunction::kMeanWithin:
        return sum_.AddRepeated(value, times);
      case WindowFunction::kShareWithBits:
        if ((static_cast<uint64_t>(value) & static_cast<uint64_t>(window_.arguments->first)) != 0)
          sum_.total.Add(times);
        return;
      case WindowFunction::kLastWithin:
        chosen_.value = value;
        return;
      default:
        return chosen_.Merge(Extremum(), {value});
    }
  }

  template <typename Reader>
  KILN_HOST_DEVICE void AddAllKept(const Reader& reader, int begin, int end) {
    kept_ += end - begin;
    if (window_.function == WindowFunction::kMeanWithin) {
      AddSamples(sum_, WindowFunction::kSum, reader, begin, end);
    } else if (window_.function == WindowFunction::kLastWithin) {
      chosen_.value = reader.ValueAt(end - 1);
    } else if (window_.function != WindowFunction::kCountOutside) {
      AddSamples(chosen_, Extremum(), reader, begin, end);
    }
  }

  Window window_;
  SumState sum_;
  ExtremumState chosen_;
  uint64_t kept_ = 0;
  uint64_t outside_ = 0;
};

}  // namespace kiln::compute
