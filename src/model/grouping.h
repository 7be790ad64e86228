#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace kiln {

class ThreadPool;

// Rows divided into groups, none of them empty.
struct Grouping {
  std::vector<uint32_t> rows;    // Group after group, ascending within each.
  std::vector<uint32_t> begins;  // Where each group starts in `rows`, and last the number of rows.

  // `group_of_row` uses every number below `groups`.
  static Grouping From(std::span<const uint32_t> group_of_row, uint32_t groups);
  // The rows of each piece come after those of the one before. `group_of` is for the groups of each piece in turn.
  // `room` has a place for each row.
  static Grouping Merge(std::span<const Grouping> pieces, std::span<const uint32_t> group_of, uint32_t groups,
                        std::vector<uint32_t> room, ThreadPool& pool);

  size_t groups() const { return begins.size() - 1; }
  std::span<const uint32_t> RowsOf(size_t group) const {
    return std::span(rows).subspan(begins[group], begins[group + 1] - begins[group]);
  }
  // The first row of each group.
  std::vector<uint32_t> FirstRows() const;
  std::vector<uint32_t> GroupOfEachRow() const;
};

}  // namespace kiln
