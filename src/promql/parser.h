#pragma once

#include <string_view>

#include "promql/ast.h"
#include "promql/features.h"

namespace kiln::promql {

// Parses and type-checks any PromQL 3 expression, whether Kiln evaluates it or not, in linear time.
// Throws kBadInput, naming the place.
ExprPtr Parse(std::string_view text, const Features& features = {.experimental_functions = true});

}  // namespace kiln::promql
