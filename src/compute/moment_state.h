#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "compute/window_states.h"

namespace kiln::compute {

// Variances and least-squares lines, from means and the sums of products of deviations from them, which merge without
// cancelling. x is a sample's time, in milliseconds from `origin_ms`, and y its value.
struct MomentState {
  double count = 0;
  int64_t origin_ms = 0;
  double mean_x = 0;
  double mean_y = 0;
  double xx = 0;
  double xy = 0;
  double yy = 0;

  KILN_HOST_DEVICE static bool FitsLine(WindowFunction function) { return function >= WindowFunction::kSlope; }

  // `unit` is what 1 of the run's y stands for.
  KILN_HOST_DEVICE static MomentState OfRun(const RunSums& run, int64_t first_ms, double first_y, double unit) {
    const double mean_dx = run.x / run.count;
    const double mean_dy = run.y / run.count;
    return {.count = run.count,
            .origin_ms = first_ms,
            .mean_x = mean_dx,
            .mean_y = first_y + mean_dy * unit,
            .xx = run.xx - run.x * mean_dx,
            .xy = (run.xy - run.x * mean_dy) * unit,
            .yy = (run.yy - run.y * mean_dy) * unit * unit};
  }

  // The sums of y, counted from the decimal `first`. They are exact until they become doubles.
  template <typename Kernels>
  KILN_HOST_DEVICE static RunSums SumPlanes(const codec::ChunkReader<Kernels>& reader, int begin, int end,
                                            int64_t first) {
    const codec::Chunk& chunk = reader.chunk();
    const uint64_t origin = (first - chunk.min) >> chunk.shift;
    const CodeSums sums = reader.flat() ? CodeSums() : Kernels::SquareCodes(chunk, reader.column(), begin, end, origin);
    const auto step = static_cast<double>(uint64_t{1} << chunk.shift);
    return {.count = static_cast<double>(end - begin),
            .y = static_cast<double>(static_cast<int64_t>(sums.sum)) * step,
            .yy = static_cast<double>(sums.squares) * step * step};
  }

  template <typename Kernels>
  KILN_HOST_DEVICE void AddPacked(WindowFunction function, const codec::ChunkReader<Kernels>& reader, int begin,
                                  int end) {
    const bool timed = FitsLine(function);
    const double unit = reader.Scale(1);
    if (!timed && HasCodesWithin(Kernels::kSquaredBitsMax, reader.chunk())) {
      const int64_t first = reader.DecimalAt(begin);
      return Merge(function, OfRun(SumPlanes(reader, begin, end, first), 0, reader.Scale(first), unit));
    }
    int64_t decimals[codec::kGroupSamples];
    int64_t times_ms[codec::kGroupSamples];
    KILN_NO_UNROLL
    for (int group = begin >> 6; group < codec::GroupsFor(end); ++group) {
      const int first = std::max(begin - group * codec::kGroupSamples, 0);
      const int stop = std::min(end - group * codec::kGroupSamples, +codec::kGroupSamples);
      reader.UnpackDecimals(group, decimals);
      if (timed) reader.UnpackTimes(group, times_ms);
      const RunSums run = Kernels::SumRun(timed ? times_ms : nullptr, decimals, first, stop);
      Merge(function, OfRun(run, timed ? times_ms[first] : 0, reader.Scale(decimals[first]), unit));
    }
  }

  template <typename Reader>
  KILN_HOST_DEVICE void AddFloats(WindowFunction function, const Reader& reader, codec::Floats floats, int begin,
                                  int end) {
    RunSums sums;
    int64_t first_ms = 0;
    double first_y = 0;
    KILN_NO_UNROLL
    for (int i = begin; i < end; ++i) {
      const double value = floats[i];
      if (IsStale(value)) continue;
      const int64_t time_ms = FitsLine(function) ? reader.TimeAt(i) : 0;
      if (sums.count == 0) {
        first_ms = time_ms;
        first_y = value;
      }
      sums.Add(static_cast<double>(time_ms - first_ms), value - first_y);
    }
    if (sums.count > 0) Merge(function, OfRun(sums, first_ms, first_y, 1));
  }

  KILN_HOST_DEVICE void Merge(WindowFunction /*function*/, const MomentState& later) {
    if (later.count == 0) return;
    if (count == 0) {
      *this = later;
      return;
    }
    const double dx = static_cast<double>(later.origin_ms - origin_ms) + (later.mean_x - mean_x);
    const double dy = later.mean_y - mean_y;
    const double share = later.count / (count + later.count);
    const double weight = count * share;
    xx += later.xx + dx * dx * weight;
    xy += later.xy + dx * dy * weight;
    yy += later.yy + dy * dy * weight;
    mean_x += dx * share;
    mean_y += dy * share;
    count += later.count;
  }

  // Prometheus fits its line through plain sums, with x counted from the first sample or from the evaluation time.
  // Where those sums cancel, its rounding shows in the result, and only its very steps give the same one.
  KILN_HOST_DEVICE bool NeedsSequence(const Window& window) const {
    constexpr double kMagnificationMax = 1 / kCancellationLimit;
    if (!(std::fabs(mean_y) < 1e150 && yy < 1e300)) return true;
    if (yy == 0 && xy == 0) return false;
    if (!FitsLine(window.function)) return std::fabs(mean_y) > kMagnificationMax * std::sqrt(yy / count);
    const bool predicts = window.function == WindowFunction::kPrediction;
    const double reach = (predicts ? std::fabs(MeanToEvaluation(window)) : mean_x) + std::sqrt(xx / count);
    const double size = std::fabs(mean_y) + std::sqrt(yy / count);
    const double of_slope = count * reach * (size / std::fabs(xy) + reach / xx);
    if (!predicts) return !(of_slope < kMagnificationMax);
    const double lever = reach + 1000 * std::fabs(window.arguments->first);
    return !(size + std::fabs(xy / xx) * lever * of_slope < kMagnificationMax * std::fabs(Result(window)));
  }

  KILN_HOST_DEVICE double Result(const Window& window) const {
    if (count < (FitsLine(window.function) ? 2 : 1)) return Absent();
    if (window.function == WindowFunction::kVariance) return yy / count;
    if (window.function == WindowFunction::kDeviation) return std::sqrt(yy / count);
    const double slope = xy / xx * 1000;
    if (window.function == WindowFunction::kSlope) return slope;
    return mean_y + slope * (MeanToEvaluation(window) / 1000 + window.arguments->first);
  }

  KILN_HOST_DEVICE double MeanToEvaluation(const Window& window) const {
    return static_cast<double>(window.times.max_ms - origin_ms) + window.arguments->second - mean_x;
  }
};

}  // namespace kiln::compute
