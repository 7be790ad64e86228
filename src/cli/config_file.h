#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "cli/arguments.h"

namespace kiln::cli {

// The flag that a key of the file stands for.
std::string FlagOfKey(std::string_view key);

// Reads a YAML mapping from flags' names to their values. `_` in a key stands for `-`, and a list becomes "a,b".
// A prometheus.yml gives only `config.file`, which names it. So do live windows and the doctor's settings, where they
// stand in the file itself.
// Throws UsageError, naming the file and the place.
FlagValues ReadConfigFile(const std::filesystem::path& path);

}  // namespace kiln::cli
