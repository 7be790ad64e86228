#include "promql/duration.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "compute/cell_math.h"

namespace kiln::promql {
namespace {

using compute::Arithmetic;

constexpr std::string_view kContext = "duration expression";
// Prometheus counts nanoseconds in 64 bits: 292 years.
constexpr double kSecondsMax = static_cast<double>(std::numeric_limits<int64_t>::max()) / 1e9;

}  // namespace

Duration Duration::Parse(TokenStream& tokens) {
  Duration duration(tokens.Peek().place);
  duration.ParseBinary(tokens, Precedence::kSum);
  return duration;
}

Duration Duration::ParseOffset(TokenStream& tokens) {
  const bool negative = tokens.Peek().Is("-");
  const bool has_sign = negative || tokens.Peek().Is("+");
  const Token& first = tokens.Peek(has_sign ? 1 : 0);
  if (first.kind == TokenKind::kSymbol && !(has_sign && first.Is("("))) return Parse(tokens);
  Duration duration(tokens.Peek().place);
  if (has_sign) tokens.Next();
  duration.ParseOperand(tokens);
  if (negative) duration.terms_.push_back({Kind::kNegate});
  return duration;
}

void Duration::ParseBinary(TokenStream& tokens, Precedence loosest) {
  const TokenStream::Level level(tokens);
  ParseOperand(tokens);
  while (const BinaryOperator* op = FindOperator(tokens.Peek(), loosest)) {
    if (op->arithmetic == Arithmetic::kAtan2) return;
    tokens.Next();
    ParseBinary(tokens, op->RightPrecedence());
    terms_.push_back({.kind = Kind::kArithmetic, .op = *op->arithmetic});
  }
}

void Duration::ParseOperand(TokenStream& tokens) {
  const Token& token = tokens.Peek();
  if (token.IsNumeric()) {
    terms_.push_back({.seconds = tokens.Next().number});
  } else if (tokens.Accept("-") || tokens.Accept("+")) {
    ParseBinary(tokens, Precedence::kPower);
    if (token.Is("-")) terms_.push_back({Kind::kNegate});
  } else if (tokens.Accept("(")) {
    ParseBinary(tokens, Precedence::kSum);
    tokens.Expect(")", kContext);
  } else if (tokens.Accept("step") || tokens.Accept("range")) {
    tokens.Expect("(", kContext);
    tokens.Expect(")", kContext);
    terms_.push_back({token.Is("step") ? Kind::kStep : Kind::kRange});
  } else if (tokens.Accept("min_of") || tokens.Accept("max_of")) {
    tokens.Expect("(", kContext);
    ParseBinary(tokens, Precedence::kSum);
    tokens.Expect(",", kContext);
    ParseBinary(tokens, Precedence::kSum);
    tokens.Expect(")", kContext);
    terms_.push_back({token.Is("min_of") ? Kind::kMin : Kind::kMax});
  } else {
    tokens.FailUnexpected(kContext, "number or duration");
  }
}

double Duration::Combine(const Term& term, double left, double right) const {
  if (term.kind != Kind::kArithmetic) {
    if (std::isnan(right)) return right;
    return term.kind == Kind::kMin ? std::min(left, right) : std::max(left, right);
  }
  if (right == 0 && term.op == Arithmetic::kDivide) FailParse(place_, "division by zero");
  if (right == 0 && term.op == Arithmetic::kModulo) FailParse(place_, "modulo by zero");
  return compute::Calculate(term.op, left, right);
}

bool Duration::IsConstant() const {
  return std::ranges::none_of(terms_,
                              [](const Term& term) { return term.kind == Kind::kStep || term.kind == Kind::kRange; });
}

int64_t Duration::ResolveMs(const QuerySpan& span) const {
  std::vector<double> stack;
  for (const Term& term : terms_) {
    switch (term.kind) {
      case Kind::kLiteral:
        stack.push_back(term.seconds);
        break;
      case Kind::kStep:
        stack.push_back(span.step_seconds);
        break;
      case Kind::kRange:
        stack.push_back(span.range_seconds);
        break;
      case Kind::kNegate:
        stack.back() = -stack.back();
        break;
      case Kind::kMin:
      case Kind::kMax:
      case Kind::kArithmetic: {
        const double right = stack.back();
        stack.pop_back();
        stack.back() = Combine(term, stack.back(), right);
      }
    }
  }
  const double seconds = stack.back();
  if (std::isnan(seconds)) FailParse(place_, "duration is not a number");
  if (std::abs(seconds) > kSecondsMax) FailParse(place_, "duration out of range");
  // Part of a millisecond is cut off, but 1.001 s must not lose one for being 1.00099999... in binary.
  return std::llround(seconds * 1e6) / 1000;
}

int64_t Duration::ResolvePositiveMs(const QuerySpan& span) const {
  const int64_t duration_ms = ResolveMs(span);
  if (duration_ms <= 0) FailParse(place_, "duration must be greater than 0");
  return duration_ms;
}

}  // namespace kiln::promql
