#pragma once

namespace kiln::promql {

// Syntax that is refused unless it is turned on.
struct Features {
  bool experimental_functions = false;  // --enable-feature=promql-experimental-functions
};

}  // namespace kiln::promql
