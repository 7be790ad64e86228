#pragma once

#include <string>
#include <string_view>

#include "promql/place.h"

namespace kiln::promql {

// These read the literal that `text` starts with, and remove it. If it is malformed they throw kBadInput at `place`.

struct NumberLiteral {
  double value = 0;  // A duration counts in seconds.
  bool is_duration = false;
};

// Decimal, hexadecimal or octal, with `_` between digits, or a duration such as `1h30m`. It has no sign.
NumberLiteral ConsumeNumber(std::string_view& text, Place place);

// In single or double quotes with Go's escapes, or raw in backticks.
std::string ConsumeString(std::string_view& text, Place place);

}  // namespace kiln::promql
