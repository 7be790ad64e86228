#include "promql/operators.h"

#include <array>

namespace kiln::promql {
namespace {

using compute::Arithmetic;

constexpr auto kOperators = std::to_array<BinaryOperator>({
    {"or", Precedence::kOr},
    {"and", Precedence::kAnd},
    {"unless", Precedence::kAnd},
    {"==", Precedence::kComparison, {}, Arithmetic::kIsEqual},
    {"!=", Precedence::kComparison, {}, Arithmetic::kIsNotEqual},
    {"<", Precedence::kComparison, {}, Arithmetic::kIsLess},
    {"<=", Precedence::kComparison, {}, Arithmetic::kIsLessOrEqual},
    {">", Precedence::kComparison, {}, Arithmetic::kIsGreater},
    {">=", Precedence::kComparison, {}, Arithmetic::kIsGreaterOrEqual},
    {"</", Precedence::kComparison},
    {">/", Precedence::kComparison},
    {"+", Precedence::kSum, Arithmetic::kAdd},
    {"-", Precedence::kSum, Arithmetic::kSubtract},
    {"*", Precedence::kProduct, Arithmetic::kMultiply},
    {"/", Precedence::kProduct, Arithmetic::kDivide},
    {"%", Precedence::kProduct, Arithmetic::kModulo},
    {"atan2", Precedence::kProduct, Arithmetic::kAtan2},
    {"^", Precedence::kPower, Arithmetic::kPower},
});

}  // namespace

Precedence BinaryOperator::RightPrecedence() const {
  return precedence == Precedence::kPower ? precedence : static_cast<Precedence>(static_cast<int>(precedence) + 1);
}

const BinaryOperator* FindOperator(const Token& token, Precedence loosest) {
  for (const BinaryOperator& op : kOperators) {
    if (op.precedence >= loosest && token.Is(op.spelling)) return &op;
  }
  return nullptr;
}

}  // namespace kiln::promql
