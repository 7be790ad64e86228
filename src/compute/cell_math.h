#pragma once

#include <cmath>
#include <cstdint>

#include "base/host_device.h"
#include "compute/accumulator.h"
#include "compute/operations.h"

// What both back ends do to single cells.
namespace kiln::compute {

KILN_HOST_DEVICE inline double Calculate(Arithmetic op, double left, double right) {
  if (IsAbsent(left) || IsAbsent(right)) return Absent();
  switch (op) {
    case Arithmetic::kAdd:
      return left + right;
    case Arithmetic::kSubtract:
      return left - right;
    case Arithmetic::kMultiply:
      return left * right;
    case Arithmetic::kDivide:
      return left / right;
    case Arithmetic::kModulo:
      return std::fmod(left, right);
    case Arithmetic::kPower:
      return std::pow(left, right);
    case Arithmetic::kAtan2:
      break;
  }
  return std::atan2(left, right);
}

// A NaN keeps its sign, so that none can turn into Absent() or out of it.
KILN_HOST_DEVICE inline double Negated(double cell) { return IsNan(cell) ? cell : -cell; }

// Orders the cells of one step for top-k: the best has the lowest rank, and no two rows tie.
using Rank = __uint128_t;
inline constexpr int kRankBits = 96;

KILN_HOST_DEVICE inline Rank RankOf(double cell, uint32_t row, bool largest) {
  constexpr uint64_t kSign = uint64_t{1} << 63;
  const uint64_t bits = BitsOf(cell + 0.0);  // The zeros are equal.
  const uint64_t ascending = (bits & kSign) != 0 ? ~bits : bits | kSign;
  const uint64_t key = IsAbsent(cell) ? UINT64_MAX : IsNan(cell) ? UINT64_MAX - 1 : largest ? ~ascending : ascending;
  return (Rank{key} << 32) | row;
}

// The row of an Operand that result row `row` reads. `rows` may be null.
KILN_HOST_DEVICE inline size_t OperandRow(const uint32_t* rows, size_t matrix_rows, size_t row) {
  return rows != nullptr ? rows[row] : matrix_rows == 1 ? 0 : row;
}

}  // namespace kiln::compute
