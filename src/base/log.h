#pragma once

#include <string_view>

namespace kiln {

// One time-stamped line on standard error. Thread-safe.
void LogInfo(std::string_view message);
void LogWarning(std::string_view message);
void LogError(std::string_view message);

// Drops LogInfo lines from now on, for commands whose output is their result.
void QuietLog();

}  // namespace kiln
