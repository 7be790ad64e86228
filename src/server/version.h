#pragma once

#include <string_view>

namespace kiln::server {

// Such as "0.1.0".
std::string_view Version();

}  // namespace kiln::server
