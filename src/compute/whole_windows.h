#pragma once

#include <cmath>
#include <cstdint>

#include "base/compensated_sum.h"
#include "compute/change_states.h"
#include "compute/moment_state.h"
#include "compute/series_walk.h"
#include "compute/window_quantile.h"

namespace kiln::compute {

// Reads one window of one series by itself, as often as its function needs. This serves the functions whose states
// could not be merged, and repeats Prometheus's very steps for the rare windows in which the order of additions shows.
template <typename Kernels>
class WholeWindow {
 public:
  KILN_HOST_DEVICE WholeWindow(const ScanView& view, uint32_t row, const Window& window)
      : view_(view), row_(row), window_(window) {}

  // For the functions that WithState gives no state.
  template <typename Counts>
  KILN_HOST_DEVICE double Scan(Counts& counts) const {
    bool are_floats = true;
    ForEachRange([&](const Reader& reader, int begin, int end, Tier tier) {
      counts.Add(tier, end - begin);
      are_floats = are_floats && !reader.chunk().packed() && reader.floats().stride_bytes != 0;
    });
    if constexpr (requires { &Kernels::SplitFloats; }) {
      if (are_floats && window_.function == WindowFunction::kQuantile) return QuantileOfFloats();
    }
    switch (window_.function) {
      case WindowFunction::kQuantile:
      case WindowFunction::kMedianDeviation:
        return Quantile();
      case WindowFunction::kSmoothing:
        return Smoothing();
      case WindowFunction::kMinTime:
      case WindowFunction::kMaxTime:
        return TimeOfExtreme();
      default:
        return Line();
    }
  }

  KILN_HOST_DEVICE double Sum() const {
    SequentialSum sum(window_.function == WindowFunction::kAvg);
    ForEachSample([&](int64_t /*time_ms*/, double value) { sum.Add(value); });
    return sum.Result();
  }

  // A counter's falls are added to the difference of its ends, which takes a second pass.
  KILN_HOST_DEVICE double Increase() const {
    ChangeState ends;
    ForEachSample([&](int64_t time_ms, double value) {
      ends.Merge(WindowFunction::kDelta, {value, value, time_ms, time_ms, 0, 0, 1});
    });
    double change = ends.last - ends.first;
    double previous = -HUGE_VAL;
    ForEachSample([&](int64_t /*time_ms*/, double value) {
      if (value < previous) change += previous;
      previous = value;
    });
    return ends.Extrapolate(window_.function, window_.times, change);
  }

  KILN_HOST_DEVICE double Moments() const { return MomentState::FitsLine(window_.function) ? Line() : Variance(); }

 private:
  using Reader = codec::ChunkReader<Kernels>;

  template <typename Visit>
  KILN_HOST_DEVICE void ForEachRange(Visit&& visit) const {
    ForEachChunk(view_, row_, window_.times,
                 [&](const codec::Chunk& chunk, const uint64_t* words, TimeRange part, Tier tier) {
                   const Reader reader(chunk, words);
                   const int begin = reader.CountThrough(part.min_ms - 1);
                   const int end = reader.CountThrough(part.max_ms);
                   if (begin < end) visit(reader, begin, end, tier);
                 });
  }

  template <typename Visit>
  KILN_HOST_DEVICE void ForEachSample(Visit&& visit) const {
    ForEachRange([&](const Reader& reader, int begin, int end, Tier /*tier*/) {
      KILN_NO_UNROLL
      for (int i = begin; i < end; ++i) {
        const double value = reader.ValueAt(i);
        if (!IsStale(value)) visit(reader.TimeAt(i), value);
      }
    });
  }

  // Welford's method.
  KILN_HOST_DEVICE double Variance() const {
    double count = 0;
    CompensatedSum mean;
    CompensatedSum squares;
    ForEachSample([&](int64_t /*time_ms*/, double value) {
      const double deviation = value - mean.Total();
      mean.Add(deviation / ++count);
      squares.Add(deviation * (value - mean.Total()));
    });
    if (count == 0) return Absent();
    const double variance = squares.Total() / count;
    return window_.function == WindowFunction::kVariance ? variance : std::sqrt(variance);
  }

  KILN_HOST_DEVICE double Line() const {
    const bool predicts = window_.function == WindowFunction::kPrediction;
    int64_t origin_ms = predicts ? window_.times.max_ms + static_cast<int64_t>(window_.arguments->second) : 0;
    double count = 0;
    double first = 0;
    bool is_constant = true;
    CompensatedSum x, y, xy, xx;
    ForEachSample([&](int64_t time_ms, double value) {
      if (++count == 1) {
        first = value;
        if (!predicts) origin_ms = time_ms;
      }
      is_constant = is_constant && value == first;
      const double seconds = Seconds(time_ms - origin_ms);
      x.Add(seconds);
      y.Add(value);
      xy.Add(seconds * value);
      xx.Add(seconds * seconds);
    });
    if (count < 2) return Absent();
    double slope = first - first;  // NaN if the constant is infinite.
    double intercept = first;
    if (!is_constant) {
      slope = (xy.Total() - x.Total() * y.Total() / count) / (xx.Total() - x.Total() * x.Total() / count);
      intercept = y.Total() / count - slope * x.Total() / count;
    }
    return predicts ? slope * window_.arguments->first + intercept : slope;
  }

  KILN_HOST_DEVICE double Quantile() const {
    const bool is_plain = window_.function == WindowFunction::kQuantile;
    const auto read_all = [&](auto& pass) {
      ForEachRange([&](const Reader& reader, int begin, int end, Tier /*tier*/) {
        AddSamples(pass, window_.function, reader, begin, end);
      });
    };
    SurveyPass survey;
    read_all(survey);
    const double quantile = WindowQuantile(is_plain ? window_.arguments->first : 0.5, survey, read_all);
    if (is_plain || IsAbsent(quantile)) return quantile;
    if (survey.nans > 0) return NAN;
    return QuantileOf(0.5, [&](double pivot) {
      Split split;
      ForEachSample([&](int64_t /*time_ms*/, double value) { split.Add(std::fabs(value - quantile), pivot); });
      return split;
    });
  }

  // Vectors split plain floats, as those of a subquery, about one pivot after another in less time than about eight.
  KILN_HOST_DEVICE double QuantileOfFloats() const {
    return QuantileOf(window_.arguments->first, [&](double pivot) {
      Split split;
      ForEachRange([&](const Reader& reader, int begin, int end, Tier /*tier*/) {
        split.Merge(Kernels::SplitFloats(reader.floats(), begin, end, pivot));
      });
      return split;
    });
  }

  // Holt's linear method.
  KILN_HOST_DEVICE double Smoothing() const {
    const double smoothing = window_.arguments->first;
    const double trend_factor = window_.arguments->second;
    uint64_t count = 0;
    double previous_level = 0;
    double level = 0;
    double trend = 0;
    ForEachSample([&](int64_t /*time_ms*/, double value) {
      if (++count == 1) {
        level = value;
        return;
      }
      trend = count == 2 ? value - level : trend_factor * (level - previous_level) + (1 - trend_factor) * trend;
      previous_level = level;
      level = smoothing * value + (1 - smoothing) * (level + trend);
    });
    return count < 2 ? Absent() : level;
  }

  // Of equal values, the last counts.
  KILN_HOST_DEVICE double TimeOfExtreme() const {
    LastState extreme;
    ForEachSample([&](int64_t time_ms, double value) {
      if (value == extreme.value || Displaces(value, extreme.value, window_.function == WindowFunction::kMaxTime)) {
        extreme = {value, time_ms};
      }
    });
    return IsAbsent(extreme.value) ? Absent() : Seconds(extreme.time_ms);
  }

  ScanView view_;
  uint32_t row_;
  Window window_;
};

}  // namespace kiln::compute
