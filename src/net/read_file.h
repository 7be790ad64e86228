#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

namespace kiln::net {

// A copy of a file that others may rewrite at any time, which rules out a mapping. Throws kUnavailable if it cannot be
// read or is larger than `bytes_max`.
std::string ReadFile(const std::filesystem::path& path, uint64_t bytes_max);

}  // namespace kiln::net
