#pragma once

#include <filesystem>

#include "cli/arguments.h"

namespace kiln::cli {

// Reads a YAML mapping from flags' names to their values. `_` in a key stands for `-`, and a list becomes "a,b".
// A prometheus.yml gives only `config.file`, which names it.
// Throws UsageError, naming the file and the place.
FlagValues ReadConfigFile(const std::filesystem::path& path);

}  // namespace kiln::cli
