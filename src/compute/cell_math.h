#pragma once

#include <cmath>
#include <cstdint>
#include <numbers>

#include "base/host_device.h"
#include "compute/accumulator.h"
#include "compute/calendar.h"
#include "compute/operations.h"
#include "compute/quantile.h"

// What both back ends do to single cells.
namespace kiln::compute {

// The comparison that keeps the left where `test` is 1.
KILN_HOST_DEVICE constexpr Arithmetic FilterOf(Arithmetic test) {
  constexpr int kDistance = static_cast<int>(Arithmetic::kIfEqual) - static_cast<int>(Arithmetic::kIsEqual);
  return test < Arithmetic::kIfEqual ? static_cast<Arithmetic>(static_cast<int>(test) + kDistance) : test;
}

KILN_HOST_DEVICE inline bool Holds(Arithmetic filter, double left, double right) {
  using enum Arithmetic;
  // clang-format off
  switch (filter) {
    case kIfEqual: return left == right;
    case kIfNotEqual: return left != right;
    case kIfLess: return left < right;
    case kIfLessOrEqual: return left <= right;
    case kIfGreater: return left > right;
    case kIfGreaterOrEqual: return left >= right;
    default: return filter == kIfPresent;
  }
  // clang-format on
}

// As Go has it: an infinity on the wanted side wins, then NaN, and -0 is below 0.
KILN_HOST_DEVICE inline double Extreme(double left, double right, bool largest) {
  const double infinity = largest ? HUGE_VAL : -HUGE_VAL;
  if (left == infinity || right == infinity) return infinity;
  if (IsNan(left) || IsNan(right)) return NAN;
  if (left == right) return std::signbit(left) == largest ? right : left;
  return (left > right) == largest ? left : right;
}

KILN_HOST_DEVICE inline double Calculate(Arithmetic op, double left, double right) {
  using enum Arithmetic;
  if (IsAbsent(left) || IsAbsent(right)) return op == kIfAbsent ? left : Absent();
  // clang-format off
  switch (op) {
    case kAdd: return left + right;
    case kSubtract: return left - right;
    case kMultiply: return left * right;
    case kDivide: return left / right;
    case kModulo: return std::fmod(left, right);
    case kPower: return std::pow(left, right);
    case kAtan2: return std::atan2(left, right);
    case kMin:
    case kMax: return Extreme(left, right, op == kMax);
    case kRound: return std::floor(left * (1 / right) + 0.5) / (1 / right);
    default: break;
  }
  // clang-format on
  const bool holds = Holds(FilterOf(op), left, right);
  if (op < kIfEqual) return holds ? 1 : 0;
  return holds ? left : Absent();
}

KILN_HOST_DEVICE inline double Calculate(CellFunction function, double cell) {
  using enum CellFunction;
  // A NaN is left as it is, so that none can turn into Absent() or out of it.
  if (function < kMinute ? IsNan(cell) : IsAbsent(cell)) return cell;
  // clang-format off
  switch (function) {
    case kNegate: return -cell;
    case kAbs: return std::fabs(cell);
    case kCeil: return std::ceil(cell);
    case kFloor: return std::floor(cell);
    case kSqrt: return std::sqrt(cell);
    case kSign: return cell > 0 ? 1 : cell < 0 ? -1 : cell;
    case kExp: return std::exp(cell);
    case kLn: return std::log(cell);
    case kLog2: return std::log2(cell);
    case kLog10: return std::log10(cell);
    case kSin: return std::sin(cell);
    case kCos: return std::cos(cell);
    case kTan: return std::tan(cell);
    case kAsin: return std::asin(cell);
    case kAcos: return std::acos(cell);
    case kAtan: return std::atan(cell);
    case kSinh: return std::sinh(cell);
    case kCosh: return std::cosh(cell);
    case kTanh: return std::tanh(cell);
    case kAsinh: return std::asinh(cell);
    case kAcosh: return std::acosh(cell);
    case kAtanh: return std::atanh(cell);
    case kDegrees: return cell * 180 / std::numbers::pi;
    case kRadians: return cell * std::numbers::pi / 180;
    default: return static_cast<double>(CalendarField(function, cell));
  }
  // clang-format on
}

// Orders the cells of one step for top-k: the best has the lowest rank, and no two rows tie.
using Rank = __uint128_t;
inline constexpr int kRankBits = 96;

KILN_HOST_DEVICE inline Rank RankOf(double cell, uint32_t row, bool largest) {
  const uint64_t ascending = OrderKey(cell);
  const uint64_t key = IsAbsent(cell) ? UINT64_MAX : IsNan(cell) ? UINT64_MAX - 1 : largest ? ~ascending : ascending;
  return (Rank{key} << 32) | row;
}

// The row of an Operand that result row `row` reads. `rows` may be null.
KILN_HOST_DEVICE inline size_t OperandRow(const uint32_t* rows, size_t matrix_rows, size_t row) {
  return rows != nullptr ? rows[row] : matrix_rows == 1 ? 0 : row;
}

}  // namespace kiln::compute
