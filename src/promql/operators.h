#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "compute/operations.h"
#include "promql/lexer.h"

namespace kiln::promql {

// Loosest first. kPower alone is right-associative; a sign binds more tightly than kProduct, and less than kPower.
enum class Precedence : uint8_t { kOr, kAnd, kComparison, kSum, kProduct, kPower };

struct BinaryOperator {
  std::string_view spelling;
  Precedence precedence;
  std::optional<compute::Arithmetic> arithmetic;
  std::optional<compute::Arithmetic> comparison;  // As it is with `bool`.

  bool IsSet() const { return precedence < Precedence::kComparison; }
  // `</` and `>/` cut buckets off a native histogram.
  bool IsTrim() const { return precedence == Precedence::kComparison && spelling.ends_with('/'); }
  bool IsComparison() const { return comparison.has_value(); }
  // The loosest operator that its right operand may hold outside parentheses.
  Precedence RightPrecedence() const;
};

// Null unless `token` is an operator that binds at least as tightly as `loosest`.
const BinaryOperator* FindOperator(const Token& token, Precedence loosest);

}  // namespace kiln::promql
