#pragma once

#include <cstdint>

#include "compute/window_states.h"

namespace kiln::compute {

// The window functions that look only at values from `first` to `second` of their arguments, so that garbage spoils no
// window. A chunk whose summary lies within those is read as quickly as by the plain function, and other packed ones a
// run of equal values at a time.
struct alignas(16) SiftedState {
  Arguments arguments;  // Only to take samples; merges and results need none.
  CompensatedSum total;
  ExtremumState chosen;
  uint32_t kept = 0;
  uint32_t outside = 0;

  template <typename Kernels>
  KILN_HOST_DEVICE void AddPacked(WindowFunction function, const codec::ChunkReader<Kernels>& reader, int begin,
                                  int end) {
    const double min = reader.Scale(reader.chunk().min);
    if (reader.flat()) return AddRepeated(function, min, end - begin);
    if (IsPlainFor(function, min, reader.Scale(reader.chunk().max))) {
      return AddAllKept(function, end - begin,
                        [&](auto& state, auto plain) { state.AddPacked(plain, reader, begin, end); });
    }
    int group_begin = begin & -codec::kGroupSamples;
    reader.column().ForEachGroup(begin, end, [&](const codec::Group& group, uint64_t mask) {
      KILN_NO_UNROLL
      for (uint64_t lasts = (BeforeChanges(reader, group) | ~(mask >> 1)) & mask; lasts != 0; lasts &= lasts - 1) {
        const int last = group_begin + codec::CountBits(~lasts & (lasts - 1));
        AddRepeated(function, reader.Scale(reader.DecimalAt(last)), last + 1 - begin);
        begin = last + 1;
      }
      group_begin += codec::kGroupSamples;
    });
  }

  template <typename Reader>
  KILN_HOST_DEVICE void AddFloats(WindowFunction function, const Reader& reader, codec::Floats floats, int begin,
                                  int end) {
    const codec::Chunk& chunk = reader.chunk();
    if (chunk.Has(codec::Chunk::kSummarized) && IsPlainFor(function, FromBits(chunk.min), FromBits(chunk.max))) {
      return AddAllKept(function, end - begin,
                        [&](auto& state, auto plain) { state.AddFloats(plain, reader, floats, begin, end); });
    }
    const int times = floats.stride_bytes == 0 ? end - begin : 1;
    KILN_NO_UNROLL
    for (int i = begin; i < end; i += times) {
      if (!IsStale(floats[i])) AddRepeated(function, floats[i], times);
    }
  }

  KILN_HOST_DEVICE void Merge(WindowFunction function, const SiftedState& later) {
    total.Merge(later.total);
    if (later.kept > 0) Choose(function, later.chosen.value);
    kept += later.kept;
    outside += later.outside;
  }

  KILN_HOST_DEVICE double Result(const Window& window) const {
    using enum WindowFunction;
    if (window.function == kCountOutside) return kept == 0 && outside == 0 ? Absent() : outside;
    if (kept == 0) return Absent();
    return window.function == kMeanWithin || window.function == kShareWithBits ? total.Mean(kept) : chosen.value;
  }

 private:
  KILN_HOST_DEVICE static WindowFunction ExtremumFor(WindowFunction function) {
    return function == WindowFunction::kMinWithin ? WindowFunction::kMin : WindowFunction::kMax;
  }

  KILN_HOST_DEVICE bool Keeps(WindowFunction function, double value) const {
    return value >= (function == WindowFunction::kShareWithBits ? 0 : arguments.first) && value <= arguments.second;
  }

  KILN_HOST_DEVICE bool IsPlainFor(WindowFunction function, double min, double max) const {
    return function != WindowFunction::kShareWithBits && Keeps(function, min) && Keeps(function, max);
  }

  KILN_HOST_DEVICE void Choose(WindowFunction function, double later) {
    if (function == WindowFunction::kLastWithin) {
      chosen.value = later;
    } else {
      chosen.Merge(ExtremumFor(function), {later});
    }
  }

  KILN_HOST_DEVICE void AddRepeated(WindowFunction function, double value, int times) {
    if (!Keeps(function, value)) {
      outside += times;
      return;
    }
    kept += times;
    if (function == WindowFunction::kMeanWithin) {
      total.AddProduct(value, times);
    } else if (function != WindowFunction::kShareWithBits) {
      Choose(function, value);
    } else if ((static_cast<uint64_t>(value) & static_cast<uint64_t>(arguments.first)) != 0) {
      total.sum += times;
    }
  }

  // `add(state, plain)` gives the samples to a state of a function that does not sift.
  template <typename Add>
  KILN_HOST_DEVICE void AddAllKept(WindowFunction function, int samples, Add&& add) {
    kept += samples;
    if (function == WindowFunction::kMeanWithin) {
      SumState sum;
      add(sum, WindowFunction::kSum);
      total.Merge(sum.total);
    } else if (function == WindowFunction::kLastWithin) {
      LastState last;
      add(last, WindowFunction::kLast);
      chosen.value = last.value;
    } else if (function != WindowFunction::kCountOutside) {
      add(chosen, ExtremumFor(function));
    }
  }
};

}  // namespace kiln::compute
