#pragma once

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <optional>
#include <span>
#include <string_view>

// Arithmetic on values that right answers need not agree on to the last bit. Doubt enters only where PromQL leaves the
// order of a sum or the accuracy of a library function open, and is then carried through each operation as a bound.
// Functions and operators go by their PromQL names.
namespace kiln::promql::oracle {

// What the back ends promise for a sum, relative to it.
inline constexpr double kSumTolerance = 1e-9;

struct Cell {
  double value = 0;
  double error = 0;  // How far a right answer may lie from `value`. If it is infinite, even NaN is right.

  bool IsExact() const { return error == 0; }
  bool IsAny() const { return std::isinf(error); }
  double low() const { return value - error; }
  double high() const { return IsExact() ? value : value + error; }
  bool Admits(double other) const {
    return IsAny() || other == value || (std::isnan(other) && std::isnan(value)) || std::abs(other - value) <= error;
  }
};

using Cells = std::span<const Cell>;

inline Cell Any(double value) { return {value, HUGE_VAL}; }
Cell Near(double value, double relative_error, double absolute_error = 0);
// Whether right answers may differ on how the two compare.
bool AreTooClose(Cell a, Cell b);

// `f` must be monotonic in each argument, within their bounds.
template <typename F>
Cell Across(Cell a, Cell b, F&& f) {
  const double value = f(a.value, b.value);
  if (a.IsExact() && b.IsExact()) return {value};
  if (a.IsAny() || b.IsAny()) return Any(value);
  double error = 0;
  for (const double x : {a.low(), a.value, a.high()}) {
    for (const double y : {b.low(), b.value, b.high()}) {
      const double other = f(x, y);
      if (std::isnan(other) && std::isnan(value)) continue;
      if (other == value && std::signbit(other) == std::signbit(value)) continue;
      if (!std::isfinite(other) || !std::isfinite(value)) return Any(value);
      error = std::max({error, std::abs(other - value), DBL_MIN});
    }
  }
  return Near(value, 0, error * (1 + 1e-12));
}

// Arithmetic, `min_of` and `max_of`; or a comparison, which gives 0 or 1.
Cell Calculate(std::string_view op, Cell a, Cell b);
// A function of one value, dates included. Empty if `function` is none of them.
std::optional<Cell> Apply(std::string_view function, Cell x);
Cell Round(Cell x, Cell multiple);

// What aggregators and `_over_time` functions share, from "sum" to "stdvar". `cells` is not empty.
Cell Reduce(std::string_view name, Cells cells);
Cell Quantile(Cell q, Cells cells);

// Kahan and Neumaier's.
class CompensatedSum {
 public:
  void Add(double x) {
    const double next = sum_ + x;
    const double lost = std::abs(sum_) >= std::abs(x) ? (sum_ - next) + x : (x - next) + sum_;
    compensation_ = std::isinf(next) ? 0 : compensation_ + lost;
    sum_ = next;
  }
  double Total() const { return sum_ + compensation_; }

 private:
  double sum_ = 0;
  double compensation_ = 0;
};

}  // namespace kiln::promql::oracle
