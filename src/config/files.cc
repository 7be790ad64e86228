#include "config/files.h"

#include <glob.h>

#include <algorithm>
#include <memory>

namespace kiln::config {

std::vector<std::filesystem::path> ExpandGlob(const std::filesystem::path& pattern) {
  glob_t matches = {};
  const std::unique_ptr<glob_t, decltype(&globfree)> release(&matches, globfree);
  std::vector<std::filesystem::path> paths;
  if (glob(pattern.c_str(), GLOB_NOSORT | GLOB_PERIOD, nullptr, &matches) != 0) return paths;
  const auto count_dots = [](const std::filesystem::path& path) {
    return std::ranges::count_if(path, [](const auto& part) { return part == "." || part == ".."; });
  };
  for (size_t i = 0; i < matches.gl_pathc; ++i) {
    // GLOB_PERIOD lets a `*` match "." and ".." too.
    if (count_dots(matches.gl_pathv[i]) == count_dots(pattern)) paths.emplace_back(matches.gl_pathv[i]);
  }
  std::ranges::sort(paths);
  return paths;
}

}  // namespace kiln::config
