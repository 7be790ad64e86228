#include "promql/testing/oracle/cell.h"

#include <absl/time/civil_time.h>

#include <map>
#include <numbers>
#include <vector>

#include "base/error.h"

namespace kiln::promql::oracle {
namespace {

// Between the mathematical libraries of Go, glibc and CUDA. Go's lose their relative accuracy near a function's zeros.
constexpr double kLibraryTolerance = 1e-12;
constexpr double kLibraryToleranceNearZero = 1e-15;
// Over a wider span of doubt, the ends of the span say nothing about a periodic function.
constexpr double kPeriodFraction = 1e-3;

bool MayBeZero(Cell x) { return !x.IsExact() && !(std::abs(x.value) > x.error); }

// As Go has it: the infinity wins over NaN, and zeros are told apart.
double Larger(double a, double b) {
  if (a == HUGE_VAL || b == HUGE_VAL) return HUGE_VAL;
  if (std::isnan(a) || std::isnan(b)) return NAN;
  if (a == b) return std::signbit(a) ? b : a;
  return std::max(a, b);
}

Cell Library(Cell x, double absolute_error = 0) {
  // A result that underflows has few digits left, if any.
  return Near(x.value, kLibraryTolerance, x.error + absolute_error + DBL_MIN);
}

std::optional<bool> Compare(std::string_view op, double a, double b) {
  if (op == "==") return a == b;
  if (op == "!=") return a != b;
  if (op == "<") return a < b;
  if (op == "<=") return a <= b;
  if (op == ">") return a > b;
  if (op == ">=") return a >= b;
  return std::nullopt;
}

Cell Modulo(Cell a, Cell b) {
  const Cell rest = Across(a, b, [](double x, double y) { return std::fmod(x, y); });
  if (a.IsExact() && b.IsExact()) return rest;
  const Cell quotient = Calculate("/", a, b);
  const double margin = quotient.error + 1e-14 * std::abs(quotient.value);
  return std::trunc(quotient.value - margin) == std::trunc(quotient.value + margin) ? rest : Any(rest.value);
}

double DatePart(std::string_view function, double seconds) {
  const absl::CivilSecond time = absl::CivilSecond(1970) + static_cast<int64_t>(seconds);
  if (function == "minute") return time.minute();
  if (function == "hour") return time.hour();
  if (function == "day_of_week") return (static_cast<int>(absl::GetWeekday(time)) + 1) % 7;
  if (function == "day_of_month") return time.day();
  if (function == "day_of_year") return absl::GetYearDay(time);
  if (function == "days_in_month") return (absl::CivilDay(absl::CivilMonth(time) + 1) - 1).day();
  return function == "month" ? time.month() : static_cast<double>(time.year());
}

Cell Date(std::string_view function, Cell x) {
  // Go leaves open what a float becomes that no integer holds, and its calendar wraps a little earlier.
  if (!(std::abs(x.value) < 9e18)) return Any(0);
  const double value = DatePart(function, x.value);
  return std::trunc(x.low()) == std::trunc(x.high()) ? Cell{value} : Any(value);
}

struct Errors {
  double total = 0;
  double largest = 0;
};

Errors ErrorsOf(Cells cells) {
  Errors errors;
  for (const Cell& cell : cells) errors = {errors.total + cell.error, std::max(errors.largest, cell.error)};
  return errors;
}

// Which of 0 and -0 a choice among `cells` gives depends on their order.
Cell WithZerosInDoubt(Cell result, Cells cells) {
  const auto is_other_zero = [&](const Cell& cell) {
    return cell.value == 0 && std::signbit(cell.value) != std::signbit(result.value);
  };
  if (result.value == 0 && std::ranges::any_of(cells, is_other_zero)) result.error = std::max(result.error, DBL_MIN);
  return result;
}

Cell Sum(Cells cells) {
  CompensatedSum sum;
  double size = 0;
  double error = 0;
  bool are_whole = true;
  for (const Cell& cell : cells) {
    sum.Add(cell.value);
    size += std::isfinite(cell.value) ? std::abs(cell.value) : 0;
    error += cell.error;
    are_whole = are_whole && cell.value == std::trunc(cell.value);
  }
  if (std::isinf(size)) return Any(sum.Total());  // Whether it overflows depends on the order.
  if (error == 0 && (cells.size() == 1 || (are_whole && size < 0x1p53))) return {sum.Total()};
  // What even compensation loses is of the second order in the terms' size.
  return Near(sum.Total(), kSumTolerance, error + 1e-28 * size);
}

Cell Average(Cells cells) {
  const auto count = static_cast<double>(cells.size());
  const Cell sum = Sum(cells);
  if (std::isfinite(sum.value)) return Near(sum.value / count, count > 1 ? kSumTolerance : 0, sum.error / count);
  // An average does not overflow.
  long double total = 0;
  for (const Cell& cell : cells) total += cell.value;
  return Near(static_cast<double>(total / count), kSumTolerance, sum.error);
}

Cell Extreme(bool largest, Cells cells) {
  Cell best = cells.front();
  for (const Cell& cell : cells) {
    if (std::isnan(best.value) || (largest ? cell.value > best.value : cell.value < best.value)) best = cell;
  }
  double error = best.error;
  for (const Cell& cell : cells) error = AreTooClose(cell, best) ? std::max(error, cell.error) : error;
  return WithZerosInDoubt(Near(best.value, 0, error), cells);
}

Cell Deviation(Cells cells) {
  const Errors errors = ErrorsOf(cells);
  long double mean = 0;
  double size = 0;
  for (const Cell& cell : cells) {
    if (!std::isfinite(cell.value)) return Near(NAN, 0, errors.total);
    mean += cell.value;
    size = std::max(size, std::abs(cell.value));
  }
  if (std::ranges::all_of(cells, [&](const Cell& cell) { return cell.value == cells.front().value; })) {
    return size < 1e150 ? Cell{0, cells.size() == 1 && !cells.front().IsAny() ? 0 : errors.largest} : Any(0);
  }
  mean /= cells.size();
  long double squares = 0;
  for (const Cell& cell : cells) squares += (cell.value - mean) * (cell.value - mean);
  const auto deviation = static_cast<double>(std::sqrt(squares / cells.size()));
  if (size > 1e150) return Any(deviation);
  // Welford's running mean is rounded at the size of the values, not of their spread; and squares underflow.
  return Near(deviation, kSumTolerance, errors.largest + 1e-14 * size + 1e-150);
}

}  // namespace

Cell Near(double value, double relative_error, double absolute_error) {
  if (!std::isfinite(absolute_error)) return Any(value);
  if (!std::isfinite(value)) return {value};
  const double error = relative_error * std::abs(value) + absolute_error;
  return std::isinf(std::abs(value) + error) ? Any(value) : Cell{value, error};
}

bool AreTooClose(Cell a, Cell b) {
  if (a.IsExact() && b.IsExact()) return false;
  return a.IsAny() || b.IsAny() || (a.low() <= b.high() && b.low() <= a.high());
}

Cell Calculate(std::string_view op, Cell a, Cell b) {
  if (op == "+") return Across(a, b, std::plus());
  if (op == "-") return Across(a, b, std::minus());
  if (op == "*") return Across(a, b, std::multiplies());
  if (op == "/") return MayBeZero(b) ? Any(a.value / b.value) : Across(a, b, std::divides());
  if (op == "%") return Modulo(a, b);
  if (op == "max_of") return Across(a, b, Larger);
  if (op == "min_of") return Across(a, b, [](double x, double y) { return -Larger(-x, -y); });
  if (const std::optional<bool> holds = Compare(op, a.value, b.value)) {
    return {*holds ? 1.0 : 0.0, AreTooClose(a, b) ? 1.0 : 0.0};
  }
  KILN_CHECK(op == "^" || op == "atan2");
  const Cell result = Across(a, b, [&](double x, double y) { return op == "^" ? std::pow(x, y) : std::atan2(x, y); });
  // Go multiplies for a power, and so loses digits with the size of the exponent.
  const bool is_unstable = op == "^" && (std::abs(b.value) > 1000 || (a.value < 0 && !b.IsExact()));
  return MayBeZero(a) || is_unstable ? Any(result.value) : Library(result);
}

std::optional<Cell> Apply(std::string_view function, Cell x) {
  enum class Kind : uint8_t { kExact, kLibrary, kPeriodic };
  using enum Kind;
  static const std::map<std::string_view, std::pair<Kind, double (*)(double)>> functions = {
      {"abs", {kExact, std::fabs}},
      {"ceil", {kExact, std::ceil}},
      {"floor", {kExact, std::floor}},
      {"sqrt", {kExact, std::sqrt}},
      {"sgn", {kExact, [](double v) { return v > 0 || v < 0 ? std::copysign(1, v) : v; }}},
      {"deg", {kExact, [](double v) { return v * 180 / std::numbers::pi; }}},
      {"rad", {kExact, [](double v) { return v * std::numbers::pi / 180; }}},
      {"exp", {kLibrary, std::exp}},
      {"ln", {kLibrary, std::log}},
      {"log2", {kLibrary, std::log2}},
      {"log10", {kLibrary, std::log10}},
      {"asin", {kLibrary, std::asin}},
      {"acos", {kLibrary, std::acos}},
      {"atan", {kLibrary, std::atan}},
      {"sinh", {kLibrary, std::sinh}},
      {"cosh", {kLibrary, std::cosh}},
      {"tanh", {kLibrary, std::tanh}},
      {"asinh", {kLibrary, std::asinh}},
      {"acosh", {kLibrary, std::acosh}},
      {"atanh", {kLibrary, std::atanh}},
      {"sin", {kPeriodic, std::sin}},
      {"cos", {kPeriodic, std::cos}},
      {"tan", {kPeriodic, std::tan}},
  };
  const auto found = functions.find(function);
  if (found == functions.end()) {
    const bool is_date = function.starts_with("day") || function == "minute" || function == "hour" ||
                         function == "month" || function == "year";
    return is_date ? std::optional(Date(function, x)) : std::nullopt;
  }
  const auto [kind, f] = found->second;
  if (kind == kPeriodic && std::isfinite(x.value)) x.error += kLibraryToleranceNearZero;  // From reducing the angle.
  const Cell result = Across(x, {}, [f](double v, double) { return f(v); });
  if (kind == kExact) return result;
  const bool passes_pole = function == "tan" && std::cos(x.low()) * std::cos(x.high()) < 0;
  if (kind == kPeriodic && (x.error > kPeriodFraction || passes_pole)) return Any(result.value);
  // Go's exponential overflows a little early, and its hyperbolic functions are made of it.
  const bool grows = function == "exp" || function == "sinh" || function == "cosh";
  if (grows && std::abs(x.value) + x.error > 709 && std::abs(x.value) - x.error < 711) return Any(result.value);
  return Library(result, function == "exp" ? 0 : kLibraryToleranceNearZero);
}

Cell Round(Cell x, Cell multiple) {
  const Cell result = Across(x, multiple, [](double v, double m) { return std::floor(v * (1 / m) + 0.5) / (1 / m); });
  return multiple.IsExact() ? result : Any(result.value);
}

Cell Reduce(std::string_view name, Cells cells) {
  if (name == "count") return {static_cast<double>(cells.size())};
  if (name == "group" || name == "present") return {1};
  if (name == "first") return cells.front();
  if (name == "last") return cells.back();
  if (name == "sum") return Sum(cells);
  if (name == "avg") return Average(cells);
  if (name == "min" || name == "max") return Extreme(name == "max", cells);
  KILN_CHECK(name == "stddev" || name == "stdvar");
  const Cell deviation = Deviation(cells);
  return name == "stddev" ? deviation : Calculate("*", deviation, deviation);
}

Cell Quantile(Cell q, Cells cells) {
  const double doubt = q.IsExact() ? 0 : HUGE_VAL;
  if (std::isnan(q.value)) return {NAN, doubt};
  if (q.value < 0 || q.value > 1) return {std::copysign(HUGE_VAL, q.value), doubt};
  std::vector<double> sorted;
  for (const Cell& cell : cells) sorted.push_back(cell.value);
  const auto numbers = std::ranges::partition(sorted, [](double value) { return std::isnan(value); });
  std::ranges::sort(numbers);
  const double rank = q.value * static_cast<double>(sorted.size() - 1);
  const double below = sorted[static_cast<size_t>(rank)];
  const double above = sorted[std::min(static_cast<size_t>(rank) + 1, sorted.size() - 1)];
  const double weight = rank - std::floor(rank);
  const double error = ErrorsOf(cells).largest + doubt;
  return WithZerosInDoubt(Near(below * (1 - weight) + above * weight, error > 0 ? 1e-15 : 0, error), cells);
}

}  // namespace kiln::promql::oracle
