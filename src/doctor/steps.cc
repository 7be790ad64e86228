#include "doctor/steps.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <vector>

namespace kiln::doctor {
namespace {

using Numbers = std::vector<double>;

double Median(std::span<const double> numbers) {
  Numbers sorted(numbers.begin(), numbers.end());
  std::nth_element(sorted.begin(), sorted.begin() + sorted.size() / 2, sorted.end());
  return sorted[sorted.size() / 2];
}

double Dot(const Numbers& a, const Numbers& b) { return std::inner_product(a.begin(), a.end(), b.begin(), 0.0); }

// A value far from the median of the five around it gives way to that. An edge stays as sharp as it is.
Numbers WithoutOutliers(std::span<const Point> points) {
  constexpr size_t kAround = 2 * kPointsOnEachSide - 1;
  Numbers values(points.size());
  std::ranges::transform(points, values.begin(), &Point::value);
  Numbers moves(values.size() - 1);
  for (size_t i = 0; i < moves.size(); ++i) moves[i] = std::abs(values[i + 1] - values[i]);
  const double far = 5 * Median(moves);
  Numbers cleaned = values;
  for (size_t i = 0; i < values.size(); ++i) {
    std::array<double, kAround> near;
    std::copy_n(&values[std::min(i - std::min(i, kAround / 2), values.size() - kAround)], kAround, near.begin());
    std::ranges::sort(near);
    if (std::abs(values[i] - near[kAround / 2]) > far) cleaned[i] = near[kAround / 2];
  }
  return cleaned;
}

// Where two levels fit best.
size_t BestSplit(std::span<const double> values) {
  const auto count = static_cast<double>(values.size());
  const double mean = std::accumulate(values.begin(), values.end(), 0.0) / count;
  std::pair<double, size_t> best = {0, kPointsOnEachSide};
  double sum = 0;
  for (size_t left = 1; left + kPointsOnEachSide <= values.size(); ++left) {
    sum += values[left - 1] - mean;
    const double gain = std::abs(sum) / std::sqrt(static_cast<double>(left * (values.size() - left)));
    if (left >= kPointsOnEachSide) best = std::max(best, {gain, left});
  }
  return best.second;
}

// Least squares of a level, a slope and a jump at `split`, under noise that keeps `memory` of its last value.
struct JumpFit {
  JumpFit(std::span<const double> values, size_t split, double memory) {
    const auto whitened = [&](auto&& at) {
      Numbers column(values.size(), std::sqrt(1 - memory * memory) * at(0));
      for (size_t i = 1; i < column.size(); ++i) column[i] = at(i) - memory * at(i - 1);
      return column;
    };
    std::array<Numbers, 4> columns = {whitened([](size_t) { return 1.0; }),
                                      whitened([](size_t i) { return static_cast<double>(i); }),
                                      whitened([&](size_t i) { return i < split ? 0.0 : 1.0; }),
                                      whitened([&](size_t i) { return values[i] - values[0]; })};
    // Gram-Schmidt, whose last share is the jump.
    for (size_t known = 0; known < 3; ++known) {
      for (size_t later = known + 1; later < 4; ++later) {
        jump = Dot(columns[later], columns[known]) / Dot(columns[known], columns[known]);
        for (size_t i = 0; i < values.size(); ++i) columns[later][i] -= jump * columns[known][i];
      }
    }
    const Numbers& rest = columns[3];
    const double squares = Dot(rest, rest);
    const auto freedom = static_cast<double>(values.size() - 3);
    const double t_squared = jump * jump * Dot(columns[2], columns[2]) * freedom / squares;
    // Wallace's normal approximation of Student's t.
    const double z = std::sqrt(freedom * std::log1p(t_squared / freedom)) * (8 * freedom + 1) / (8 * freedom + 3);
    chance = std::erfc(z / std::sqrt(2.0));
    if (squares > 0) correlation = std::inner_product(rest.begin() + 1, rest.end(), rest.begin(), 0.0) / squares;
  }

  double jump = 0;
  double chance = 1;       // Of so large a jump at this one place.
  double correlation = 0;  // Of what is left, from one value to the next.
};

}  // namespace

double Step::Change() const { return before == after ? 0 : (after - before) / std::abs(before == 0 ? after : before); }

bool StillHolds(const Step& step, std::span<const Point> points, int64_t duration_ms) {
  size_t seen = 0;
  size_t holding = 0;
  for (auto point = points.rbegin(); point != points.rend(); ++point, ++seen) {
    if (seen >= kPointsOnEachSide && points.back().time_ms - point->time_ms >= duration_ms) break;
    holding += step.IsOnNewSide(point->value) ? 1 : 0;
  }
  return 2 * holding >= seen;
}

bool Recurs(const Step& step, std::span<const Point> points, int64_t until_ms) {
  size_t visits = 0;
  size_t run = 0;
  for (const Point& point : points) {
    if (point.time_ms >= until_ms) break;
    const bool is_there = step.IsOnNewSide(point.value);
    visits += !is_there && run >= kPointsOnEachSide ? 1 : 0;
    run = is_there ? run + 1 : 0;
  }
  return visits > 1;
}

std::optional<Step> FindStep(std::span<const Point> points, int64_t end_ms, Direction direction,
                             const Settings& settings) {
  constexpr int kTriesMax = 4;
  if (points.size() < 2 * kPointsOnEachSide) return std::nullopt;
  const Thresholds& limits = settings.thresholds;
  const Numbers cleaned = WithoutOutliers(points);
  std::optional<Step> latest;
  // What follows the clearest step may hold a later one.
  size_t begin = 0;
  for (int tries = 1; tries <= kTriesMax && begin + 2 * kPointsOnEachSide <= points.size(); ++tries) {
    const std::span<const double> values = std::span(cleaned).subspan(begin);
    const size_t split = BestSplit(values);
    begin += split;
    Step step = {begin, Median(values.first(split)), Median(values.subspan(split))};
    if (std::abs(step.Change()) < limits.regression_change_min ||
        direction == (step.after > step.before ? Direction::kDown : Direction::kUp)) {
      continue;
    }
    // A fit takes some of the noise's memory for its own, and more so of few points. The rest is known only roughly.
    const auto count = static_cast<double>(values.size());
    const double seen = JumpFit(values, split, 0).correlation;
    const double memory = seen + (4 + 8 * std::max(seen, 0.0)) / count + 1.5 / std::sqrt(count);
    const JumpFit fit(values, split, std::clamp(memory, 0.0, 0.99));
    const auto places = static_cast<double>(points.size() - 2 * kPointsOnEachSide + 1);
    step.confidence = 1 - fit.chance * places * tries;
    const int64_t start_ms = points[begin].time_ms;
    // Otherwise most of the change is drift.
    const bool is_sudden = fit.jump / (step.after - step.before) >= 0.5;
    const auto is_new = [&](double value) { return step.IsOnNewSide(value); };
    const bool has_stayed =
        5 * std::ranges::count_if(values.subspan(split), is_new) >= 4 * std::ssize(values.subspan(split));
    if (is_sudden && has_stayed && step.confidence >= limits.regression_confidence_min &&
        end_ms - start_ms >= settings.min_duration_ms && StillHolds(step, points, settings.min_duration_ms) &&
        !Recurs(step, points, start_ms)) {
      latest = step;
    }
  }
  return latest;
}

}  // namespace kiln::doctor
