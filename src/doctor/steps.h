#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "doctor/settings.h"

// Finds where a series of numbers moved to another level.
namespace kiln::doctor {

inline constexpr size_t kPointsOnEachSide = 3;

struct Point {
  int64_t time_ms = 0;
  double value = 0;     // Finite.
  uint32_t series = 0;  // For the caller.
};

struct Step {
  size_t first = 0;  // The first point at the new level.
  double before = 0;
  double after = 0;
  double confidence = 0;  // One less the chance that noise and drift alone would show such a step somewhere.

  // As a share of the old level, or of the new if that was 0.
  double Change() const;
  bool IsOnNewSide(double value) const { return (value - (before + after) / 2) * (after - before) > 0; }
};

enum class Direction : uint8_t { kUp, kDown, kEither };

// The latest step in `direction` that is large and sure enough, and has lasted until `end_ms`. Points ascend in time.
std::optional<Step> FindStep(std::span<const Point> points, int64_t end_ms, Direction direction,
                             const Settings& settings);

// Whether the newest points, those of `duration_ms` and at least a few, lie at the new level.
bool StillHolds(const Step& step, std::span<const Point> points, int64_t duration_ms);

// Whether the series had gone to the new level and back more than once by `until_ms`, as a daily rhythm does.
bool Recurs(const Step& step, std::span<const Point> points, int64_t until_ms);

}  // namespace kiln::doctor
