#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

namespace kiln::cli {

inline constexpr size_t kScreenColumns = 100;
inline constexpr size_t kScreenLines = 38;  // Which leaves two of 40 for the shell's prompts.

struct ScreenOptions {
  std::vector<std::string> kinds;      // To show; all if it is empty.
  std::optional<size_t> findings_max;  // Without it, those that fit on the screen.
};

// The doctor's JSON, for people. Throws kBadInput if it is something else.
std::string DoctorScreen(const std::string& json, const ScreenOptions& options);

}  // namespace kiln::cli
