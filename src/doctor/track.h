#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <utility>
#include <vector>

#include "model/sample.h"

// Time as the doctor sees it: equal bins, and a value in each.
namespace kiln::doctor {

// The bins from `begin` up to `end`.
struct Span {
  uint32_t begin = 0;
  uint32_t end = 0;

  bool empty() const { return begin >= end; }
  uint32_t size() const { return empty() ? 0 : end - begin; }
  bool Has(uint32_t bin) const { return bin >= begin && bin < end; }
  Span Within(Span other) const { return {std::max(begin, other.begin), std::min(end, other.end)}; }
  bool Overlaps(Span other) const { return !Within(other).empty(); }
  Span Joined(Span other) const { return {std::min(begin, other.begin), std::max(end, other.end)}; }
};

struct Grid {
  int64_t start_ms = 0;
  int64_t bin_ms = 1;
  uint32_t bins = 0;

  int64_t StartOf(uint32_t bin) const { return start_ms + bin * bin_ms; }
  uint32_t BinOf(int64_t time_ms) const { return static_cast<uint32_t>((time_ms - start_ms) / bin_ms); }
  Span SpanOf(TimeRange times) const { return {BinOf(times.min_ms), BinOf(times.max_ms) + 1}; }
  uint32_t BinsIn(int64_t duration_ms) const {
    return static_cast<uint32_t>(std::min<int64_t>(duration_ms / bin_ms, bins));
  }
};

// Not known. Every comparison with it is false, so a rule that asks `value < limit` does not fire on a missing field.
inline constexpr float kUnknown = NAN;
inline bool IsKnown(double value) { return !std::isnan(value); }
inline double KnownOr(double value, double fallback) { return IsKnown(value) ? value : fallback; }

// One measure of one GPU, by bin.
class Track {
 public:
  Track() = default;
  Track(float constant, Span span) : constant_(constant), span_(span) {}
  // One for each bin of the grid.
  explicit Track(std::vector<float> cells) : cells_(std::move(cells)), span_{0, static_cast<uint32_t>(cells_.size())} {}

  // False if the measure is not collected.
  explicit operator bool() const { return !span_.empty(); }
  bool is_constant() const { return cells_.empty(); }
  float operator[](uint32_t bin) const { return !cells_.empty() ? cells_[bin] : span_.Has(bin) ? constant_ : kUnknown; }

  // These pass over unknown bins.
  double Mean(Span span) const {
    double sum = 0;
    double count = 0;
    ForEachKnown(span, [&](uint32_t /*bin*/, float value) { sum += value, ++count; });
    return count == 0 ? kUnknown : sum / count;
  }
  double Max(Span span) const {
    float most = kUnknown;
    ForEachKnown(span, [&](uint32_t /*bin*/, float value) { most = most > value ? most : value; });
    return most;
  }
  template <typename Visit>
  void ForEachKnown(Span span, Visit&& visit) const {
    span = span.Within(span_);
    for (uint32_t bin = span.begin; bin < span.end; ++bin) {
      if (const float value = (*this)[bin]; IsKnown(value)) visit(bin, value);
    }
  }

 private:
  std::vector<float> cells_;
  float constant_ = kUnknown;
  Span span_;
};

// The runs of bins in `span` for which `holds(bin)`. Up to `bridge` bins in a row may fail inside a run.
template <typename Holds>
std::vector<Span> RunsWhere(Span span, uint32_t bridge, Holds&& holds) {
  std::vector<Span> runs;
  for (uint32_t bin = span.begin; bin < span.end; ++bin) {
    if (!holds(bin)) continue;
    if (runs.empty() || bin - runs.back().end > bridge) runs.push_back({bin, bin});
    runs.back().end = bin + 1;
  }
  return runs;
}

}  // namespace kiln::doctor
