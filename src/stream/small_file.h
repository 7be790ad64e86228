#pragma once

#include <filesystem>
#include <string>

namespace kiln::stream {

// A file of settings or a token, as UTF-8 with LF, however it was saved. Throws kBadInput if it cannot be read.
std::string ReadSmallFile(const std::filesystem::path& path);

}  // namespace kiln::stream
