#pragma once

#include <chrono>
#include <cstdint>
#include <mutex>
#include <string_view>

namespace kiln {

// One time-stamped line on standard error. Thread-safe.
void LogInfo(std::string_view message);
void LogWarning(std::string_view message);
void LogError(std::string_view message);

// Drops LogInfo lines from now on, for commands whose output is their result.
void QuietLog();

// A warning that may recur many times a second. It is logged at most once a minute, with the number of those that were
// left out. Thread-safe.
class RareWarning {
 public:
  void Log(std::string_view message);

 private:
  std::mutex mutex_;
  std::chrono::steady_clock::time_point quiet_until_;
  uint64_t left_out_ = 0;
};

}  // namespace kiln
