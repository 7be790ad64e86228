#pragma once

#include <cmath>
#include <cstdint>

#include "base/compensated_sum.h"
#include "base/host_device.h"
#include "codec/chunk_reader.h"

namespace kiln::compute {

// Plain sums over a short run of points, each taken relative to the first so that the sums stay small.
struct RunSums {
  double count = 0, x = 0, y = 0, xx = 0, xy = 0, yy = 0;

  KILN_HOST_DEVICE void Add(double dx, double dy) {
    *this = {count + 1, x + dx, y + dy, xx + dx * dx, xy + dx * dy, yy + dy * dy};
  }
};

// The inner loops of the window states, as a GPU thread runs them. The SIMD back end overrides them.
struct ScalarKernels : codec::WordPlanes {
  // Codes up to this wide are squared on their planes. The sum of a chunk's squares then fits in 64 bits.
  static constexpr int kSquaredBitsMax = 26;

  // These two take values of a summarized chunk.
  KILN_HOST_DEVICE static CompensatedSum SumFloats(codec::Floats floats, int begin, int end) {
    CompensatedSum total;
    KILN_NO_UNROLL
    for (int i = begin; i < end; ++i) total.Add(floats[i]);
    return total;
  }

  KILN_HOST_DEVICE static double ExtremeFloat(codec::Floats floats, int begin, int end, bool largest) {
    double extreme = floats[begin];
    KILN_NO_UNROLL
    for (int i = begin + 1; i < end; ++i) {
      extreme = largest ? std::fmax(extreme, floats[i]) : std::fmin(extreme, floats[i]);
    }
    return extreme;
  }

  // Of the places [begin, end) of one unpacked group. If `times_ms` is null, x is 0.
  KILN_HOST_DEVICE static RunSums SumRun(const int64_t* times_ms, const int64_t* decimals, int begin, int end) {
    RunSums sums;
    for (int i = begin; i < end; ++i) {
      sums.Add(times_ms == nullptr ? 0 : static_cast<double>(times_ms[i] - times_ms[begin]),
               static_cast<double>(decimals[i] - decimals[begin]));
    }
    return sums;
  }
};

}  // namespace kiln::compute
