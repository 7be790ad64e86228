#pragma once

#include <string>

namespace kiln::cli {

// The `plan` in the body of a query's answer, as a tree for people. Empty if the body has none.
// Throws kBadInput if it is malformed.
std::string FormatPlanTree(const std::string& body);

}  // namespace kiln::cli
