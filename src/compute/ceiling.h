#pragma once

#include <optional>
#include <string_view>

namespace kiln::compute {

// The most bytes a second that the back end of that name can read from its memory: the GPU's, or the RAM with all
// cores. The first call measures it, in well under a second. Empty if the GPU has no room for that. Thread-safe.
std::optional<double> ReadCeiling(std::string_view backend);

}  // namespace kiln::compute
