#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>

namespace kiln::scrape {

// Shares targets among the nodes of a cluster. It gives a term while the target is this node's, and another after each
// loss. It is called from several threads, and must not wait. Without one, all targets are scraped.
using TermOfTarget = std::function<std::optional<int64_t>(std::string_view job, std::string_view url)>;

}  // namespace kiln::scrape
