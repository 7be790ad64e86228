#pragma once

#include <cstdint>
#include <string_view>

namespace kiln::promql {

// A position in a query's text. Both count from 1, and columns count bytes.
struct Place {
  uint32_t line = 1;
  uint32_t column = 1;
};

// Throws kBadInput: "1:12: parse error: <message>".
[[noreturn]] void FailParse(Place place, std::string_view message);

// For valid PromQL that Kiln does not evaluate. Throws kBadInput: "1:12: <what> is not supported".
[[noreturn]] void FailUnsupported(Place place, std::string_view what);

}  // namespace kiln::promql
