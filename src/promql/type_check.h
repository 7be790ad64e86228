#pragma once

#include "promql/ast.h"

namespace kiln::promql {

// Gives a node its type and height: `a + b + c` is three high. Throws kBadInput, naming the place, if its operands do
// not suit it.
ExprPtr MakeExpr(Place place, Expr::Node&& node);

// Throws kBadInput if `expr` is a selector that would pick every series. MakeExpr checks this of each operand, since
// only the consumer knows whether the rule applies; the root has none.
void CheckSelective(const Expr& expr);

}  // namespace kiln::promql
