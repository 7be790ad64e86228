#pragma once

#include <cstddef>
#include <cstdint>
#include <numeric>
#include <vector>

namespace kiln {

// From 0 up to `count`.
inline std::vector<uint32_t> AllRows(size_t count) {
  std::vector<uint32_t> rows(count);
  std::iota(rows.begin(), rows.end(), 0);
  return rows;
}

}  // namespace kiln
