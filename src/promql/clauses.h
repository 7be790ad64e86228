#pragma once

#include <optional>
#include <vector>

#include "model/matcher.h"
#include "promql/ast.h"
#include "promql/lexer.h"

namespace kiln::promql {

// The parts of the grammar that hold no expression. Each throws kBadInput, naming the place.

// Whether the next token starts `name`, `name{...}` or `{...}`.
bool AtSelector(const TokenStream& tokens);
std::vector<Matcher> ParseMatchers(TokenStream& tokens);

// `by (...)` or `without (...)`, if that comes next.
std::optional<LabelFilter> ParseGrouping(TokenStream& tokens);

// Whatever stands between an operator and its right operand.
void ParseBinaryModifiers(TokenStream& tokens, Binary& binary);

// Adds the `offset`, `@`, `anchored` or `smoothed` that comes next to `expr`. False if none does.
bool ParseTimeModifier(TokenStream& tokens, Expr& expr);

}  // namespace kiln::promql
