#pragma once

#include <cstdint>
#include <vector>

#include "compute/operations.h"
#include "promql/lexer.h"
#include "promql/operators.h"

namespace kiln::promql {

// What `step()`, `range()`, `start()` and `end()` stand for. The first two are 0 in an instant query.
struct QuerySpan {
  double step_seconds = 0;
  double range_seconds = 0;
  int64_t start_ms = 0;
  int64_t end_ms = 0;
};

// A range, a subquery's step or an offset: arithmetic over durations, which only the query's span can resolve.
// Every failure throws kBadInput, naming the place.
class Duration {
 public:
  // A whole expression, as in brackets.
  static Duration Parse(TokenStream& tokens);
  // What follows `offset`. A literal, a call or a signed parenthesis ends it, so that `x offset 1m + 2` adds to the
  // value.
  static Duration ParseOffset(TokenStream& tokens);

  // Whether it is the same in every query, and so can be judged when it is parsed.
  bool IsConstant() const;
  int64_t ResolveMs(const QuerySpan& span) const;
  int64_t ResolvePositiveMs(const QuerySpan& span) const;

 private:
  enum class Kind : uint8_t { kLiteral, kStep, kRange, kNegate, kMin, kMax, kArithmetic };
  struct Term {
    Kind kind = Kind::kLiteral;
    double seconds = 0;
    compute::Arithmetic op = compute::Arithmetic::kAdd;
  };

  explicit Duration(Place place) : place_(place) {}
  void ParseBinary(TokenStream& tokens, Precedence loosest);
  void ParseOperand(TokenStream& tokens);
  double Combine(const Term& term, double left, double right) const;

  Place place_;
  std::vector<Term> terms_;  // Each operator follows its operands.
};

}  // namespace kiln::promql
