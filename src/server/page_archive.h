#pragma once

#include <string_view>

namespace kiln::server {

// The web page's files, as web/build.ts packs them.
std::string_view PageArchive();

}  // namespace kiln::server
