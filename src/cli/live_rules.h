#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

#include "storage/live/rule.h"

namespace kiln::cli {

inline constexpr std::string_view kLiveWindowsFlag = "live-windows";

// Reads a YAML list of rules, or a mapping that has one under `live_windows`. Throws kBadInput, naming the place.
std::vector<storage::LiveRule> ReadLiveRules(const std::filesystem::path& path);

}  // namespace kiln::cli
