#pragma once

#include <vector>

#include "cli/command.h"

// The flags of the table in base/limits.h.
namespace kiln::cli {

// Those that bound one query, in a server or not.
std::vector<Flag> QueryLimitFlags();
// The others.
std::vector<Flag> ServerLimitFlags();

// Sets the process's limits from those of the flags that the command has. Throws UsageError.
void ApplyLimitFlags(const Arguments& arguments);

}  // namespace kiln::cli
