// Concatenating, classifying and sorting random tables, against maps of strings.

#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <random>

#include "base/thread_pool.h"
#include "model/label_table.h"

namespace kiln {
namespace {

using LabelSet = std::map<std::string, std::string>;

// Appends its rows to `plain`. Each column has a dictionary of its own, with values that no row uses.
LabelTable RandomTable(std::mt19937& random, std::vector<LabelSet>& plain) {
  const size_t first = plain.size();
  LabelTable table(random() % 200);
  plain.resize(first + table.rows());
  for (const std::string name : {"a", "b", "c", "d"}) {
    if (random() % 5 == 0) continue;
    const auto dictionary = std::make_shared<Dictionary>();
    const uint32_t values = 1 + random() % (1 << random() % 11);
    const std::vector<std::string> prefixes = {"node-", "node-long-common-part-", "node-é"};
    const size_t prefix_kinds = 1 + random() % prefixes.size();
    for (uint32_t i = values; i > 0; --i) dictionary->Add(prefixes[i % prefix_kinds] + std::to_string(i));
    const bool some_lack_it = random() % 3 == 0;
    LabelColumn column{.dictionary = dictionary};
    for (size_t row = 0; row < table.rows(); ++row) {
      column.codes.push_back(some_lack_it && random() % 3 == 0 ? 0 : 1 + random() % values);
      if (column.codes.back() != 0) plain[first + row][name] = column[row];
    }
    table.Set(name, std::move(column));
  }
  return table;
}

TEST(LabelRows, ClassesAndOrderAgreeWithStrings) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 500; ++trial) {
    std::vector<LabelSet> plain;
    LabelTable table = RandomTable(random, plain);
    if (trial % 2 == 0) table = LabelTable::Concatenate(table, RandomTable(random, plain));

    std::map<LabelSet, uint32_t> numbers;
    const LabelTable::Classes classes = table.Classify();
    for (size_t row = 0; row < plain.size(); ++row) {
      ASSERT_EQ(classes.of_row[row], numbers.try_emplace(plain[row], numbers.size()).first->second) << trial;
    }
    ASSERT_EQ(classes.count, numbers.size()) << trial;

    std::vector<LabelSet> sorted;
    for (const uint32_t row : LabelRows(table).SortedRows()) sorted.push_back(plain[row]);
    std::ranges::sort(plain);
    ASSERT_EQ(sorted, plain) << trial;
  }
}

TEST(LabelRows, GroupsAreTheSameOnSeveralCores) {
  std::mt19937 random(2);
  ThreadPool pool(3);
  for (int trial = 0; trial < 20; ++trial) {
    std::vector<LabelSet> plain;
    const LabelTable few = RandomTable(random, plain);
    if (few.rows() == 0) continue;
    // Later pieces bring groups that earlier ones lack.
    std::vector<uint32_t> rows(trial % 2 == 0 ? 2 * kPieceItems : 17 * kPieceItems + 5);
    for (size_t i = 0; i < rows.size(); ++i) rows[i] = random() % (1 + i * few.rows() / rows.size());
    const LabelTable table = few.Take(rows);
    const Grouping expected = table.GroupEqualRows();
    const Grouping found = table.GroupEqualRows(pool);
    ASSERT_EQ(found.begins, expected.begins) << trial;
    ASSERT_EQ(found.rows, expected.rows) << trial;
  }
}

}  // namespace
}  // namespace kiln
