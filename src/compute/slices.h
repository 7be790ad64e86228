#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/host_device.h"

namespace kiln::compute {

// Groups cut into pieces that can be folded side by side, and then merged in order. The cut depends on the groups
// alone, never on the number of threads, so that an answer repeats. `group_begins` is as in Grouping.
struct Slices {
  // A group's slices are about equally long, and none is longer than `rows_max`.
  static Slices Even(std::span<const uint32_t> group_begins, uint32_t rows_max) {
    return Cut(group_begins,
               [&](uint32_t at, uint32_t end) { return at + CeilDiv(end - at, CeilDiv(end - at, rows_max)); });
  }

  // A slice ends with its group, or at the next multiple of `rows`.
  static Slices AtMultiples(std::span<const uint32_t> group_begins, uint32_t rows) {
    return Cut(group_begins, [&](uint32_t at, uint32_t /*end*/) { return (at / rows + 1) * rows; });
  }

  uint32_t size() const { return static_cast<uint32_t>(begins.size() - 1); }
  uint32_t groups() const { return static_cast<uint32_t>(first_of_group.size() - 1); }

  std::vector<uint32_t> begins;          // Positions among the grouped rows, and last their number.
  std::vector<uint32_t> first_of_group;  // Slices, and last their number.

 private:
  template <typename NextCut>
  static Slices Cut(std::span<const uint32_t> group_begins, NextCut&& next_cut) {
    Slices slices;
    for (size_t group = 0; group + 1 < group_begins.size(); ++group) {
      slices.first_of_group.push_back(static_cast<uint32_t>(slices.begins.size()));
      const uint32_t end = group_begins[group + 1];
      for (uint32_t at = group_begins[group]; at < end; at = next_cut(at, end)) slices.begins.push_back(at);
    }
    slices.first_of_group.push_back(static_cast<uint32_t>(slices.begins.size()));
    slices.begins.push_back(group_begins.back());
    return slices;
  }
};

}  // namespace kiln::compute
