#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace kiln::columnar {

// The positions of `label_keys`, sorted by the label with the fewest values, then by the next. So a selection by region
// or cluster reads few row groups, and the labels' columns are long runs.
std::vector<uint32_t> ClusteredOrder(std::span<const std::string_view> label_keys);

}  // namespace kiln::columnar
