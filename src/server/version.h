#pragma once

#include <string_view>

namespace kiln::server {

// The release of Prometheus whose API and PromQL Kiln follows.
inline constexpr std::string_view kPrometheusVersion = "3.14.0";

// Such as "0.1.0".
std::string_view Version();

}  // namespace kiln::server
