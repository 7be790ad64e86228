#include "model/grouping.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

namespace kiln {
namespace {

TEST(GroupingTest, ListsTheRowsOfEachGroupInOrder) {
  std::mt19937 random(1);
  for (uint32_t groups = 0; groups < 100; ++groups) {
    // Runs of one group, of which the first few use every number.
    std::vector<uint32_t> group_of_row;
    for (uint32_t run = 0; run < (groups % 3 == 0 ? 3 : 30) * groups; ++run) {
      const uint32_t group = run < groups ? groups - 1 - run : random() % groups;
      group_of_row.insert(group_of_row.end(), 1 + random() % 4, group);
    }
    std::vector<std::vector<uint32_t>> expected(groups);
    for (uint32_t row = 0; row < group_of_row.size(); ++row) expected[group_of_row[row]].push_back(row);

    const Grouping grouping = Grouping::From(group_of_row, groups);
    ASSERT_EQ(grouping.groups(), groups);
    for (uint32_t group = 0; group < groups; ++group) {
      ASSERT_TRUE(std::ranges::equal(grouping.RowsOf(group), expected[group])) << group << " of " << groups;
      ASSERT_EQ(grouping.FirstRows()[group], expected[group].front());
    }
  }
}

}  // namespace
}  // namespace kiln
