#include "model/grouping.h"

#include <numeric>

namespace kiln {

Grouping Grouping::From(std::span<const uint32_t> group_of_row, uint32_t groups) {
  Grouping grouping{.rows = std::vector<uint32_t>(group_of_row.size()), .begins = std::vector<uint32_t>(groups + 1)};
  for (const uint32_t group : group_of_row) ++grouping.begins[group + 1];
  std::partial_sum(grouping.begins.begin(), grouping.begins.end(), grouping.begins.begin());
  std::vector<uint32_t> next = grouping.begins;
  for (uint32_t row = 0; row < group_of_row.size(); ++row) grouping.rows[next[group_of_row[row]]++] = row;
  return grouping;
}

std::vector<uint32_t> Grouping::FirstRows() const {
  std::vector<uint32_t> first(groups());
  for (size_t group = 0; group < first.size(); ++group) first[group] = rows[begins[group]];
  return first;
}

}  // namespace kiln
