#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace kiln::compute {

// Groups cut into pieces that can be folded side by side, and then merged in order. The cut depends on the groups
// alone, never on the number of threads, so that an answer repeats.
struct Slices {
  // `group_begins` is as in Grouping. A group's slices are about equally long, and none is longer than `rows_max`.
  Slices(std::span<const uint32_t> group_begins, uint32_t rows_max) {
    for (size_t group = 0; group + 1 < group_begins.size(); ++group) {
      first_of_group.push_back(static_cast<uint32_t>(begins.size()));
      const uint64_t rows = group_begins[group + 1] - group_begins[group];
      const uint64_t pieces = (rows + rows_max - 1) / rows_max;
      for (uint64_t i = 0; i < pieces; ++i)
        begins.push_back(static_cast<uint32_t>(group_begins[group] + rows * i / pieces));
    }
    first_of_group.push_back(static_cast<uint32_t>(begins.size()));
    begins.push_back(group_begins.back());
  }

  uint32_t size() const { return static_cast<uint32_t>(begins.size() - 1); }
  uint32_t groups() const { return static_cast<uint32_t>(first_of_group.size() - 1); }

  std::vector<uint32_t> begins;          // Positions among the grouped rows, and last their number.
  std::vector<uint32_t> first_of_group;  // Slices, and last their number.
};

}  // namespace kiln::compute
