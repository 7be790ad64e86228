#pragma once

#include <filesystem>
#include <vector>

namespace kiln::config {

// The paths that match a pattern with `*`, `?` or `[...]`, sorted; hidden files too. None is no error.
std::vector<std::filesystem::path> ExpandGlob(const std::filesystem::path& pattern);

}  // namespace kiln::config
