#include "index/series_index.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <random>
#include <thread>

#include "index/chosen_sets.h"

namespace kiln::index {
namespace {

using LabelSet = std::map<std::string, std::string, std::less<>>;

uint32_t Add(SeriesIndex& index, const LabelSet& series) {
  std::vector<Label> labels;
  for (const auto& [name, value] : series) {
    if (name != kMetricNameLabel) labels.push_back({name, value});
  }
  std::string key;
  AppendLabelKey(labels, key);
  StringList keys;
  keys.Add(key);
  StringList metrics;
  metrics.Add(series.at("__name__"));
  const SeriesKey series_key = {index.AddMetrics(metrics).front(), index.AddLabelSets(keys).front()};
  return index.AddSeries({&series_key, 1}).front();
}

// Labels that are unique, shared, often missing, missing from whole pages, and first seen late.
class SeriesIndexTest : public testing::Test {
 protected:
  SeriesIndexTest() {
    Know({{"__name__", "bare"}});
    for (int set = 0; set < 1500; ++set) {
      LabelSet labels = {{"uuid", std::to_string(set)}, {"host", std::to_string(set / 8)}};
      if (random() % 3 != 0) labels["gpu"] = std::to_string(set % 8);
      if (set % 700 < 3) labels["rare"] = std::to_string(set % 2);
      if (set > 600 && set < 900) labels["late"] = set % 5 == 0 ? "1\n2" : "1";
      for (const int one_in : {1, 2, 40}) {
        labels["__name__"] = std::to_string(one_in);
        if (random() % one_in == 0) Know(labels);
      }
    }
    // A metric whose series come in another order than their label sets.
    for (size_t id = all.size(); id > 0; --id) {
      LabelSet labels = all[id - 1];
      if (labels["__name__"] != "1") continue;
      labels["__name__"] = "10";
      Know(labels);
    }
  }

  void Know(const LabelSet& series) {
    EXPECT_EQ(Add(index, series), all.size());
    all.push_back(series);
  }

  Matcher RandomMatcher() {
    static const std::vector<std::string> kNames = {"__name__", "uuid", "host", "gpu", "rare", "late", "unknown"};
    static const std::vector<std::string> kValues = {"", "0", "1", "2", "10", "40", "100", "absent"};
    static const std::vector<std::string> kRegexes = {"", ".*", ".+", "1.*", "1|2|", ".", "[0-4]+", ".*7", "absent"};
    const auto op = static_cast<MatchOp>(random() % 4);
    const auto& values = op == MatchOp::kEqual || op == MatchOp::kNotEqual ? kValues : kRegexes;
    const std::string& name = kNames[random() % kNames.size()];
    return {name, op, values[random() % values.size()]};
  }

  std::mt19937 random{1};
  SeriesIndex index;
  std::vector<LabelSet> all;  // By id.
};

TEST_F(SeriesIndexTest, SelectsAndLabelsAsAPlainFilterWould) {
  int partial_answers = 0;
  for (int trial = 0; trial < 1200; ++trial) {
    SCOPED_TRACE(trial);
    std::vector<Matcher> matchers;
    std::generate_n(std::back_inserter(matchers), 1 + trial % 3, [&] { return RandomMatcher(); });
    std::vector<uint32_t> expected;
    for (uint32_t id = 0; id < all.size(); ++id) {
      const auto accepts = [&](const Matcher& matcher) {
        const auto label = all[id].find(matcher.name());
        return matcher.Matches(label == all[id].end() ? std::string_view() : label->second);
      };
      if (std::ranges::all_of(matchers, accepts)) expected.push_back(id);
    }
    const std::vector<uint32_t> selected = index.Select(matchers);
    ASSERT_EQ(selected, expected);
    ASSERT_LE(selected.capacity(), 2 * selected.size());
    if (!expected.empty() && expected.size() < all.size()) ++partial_answers;

    std::ranges::shuffle(expected, random);
    expected.resize(std::min<size_t>(expected.size(), 100));
    const LabelRows rows(index.Labels(expected));
    std::vector<Label> labels;
    for (size_t row = 0; row < expected.size(); ++row) {
      rows.Get(row, labels);
      LabelSet found;
      for (const auto& [name, value] : labels) found.emplace(name, value);
      ASSERT_EQ(found, all[expected[row]]);
    }
  }
  EXPECT_GT(partial_answers, 300);
}

TEST_F(SeriesIndexTest, OneMetricsSeriesAscendHoweverManyAreChosen) {
  for (const auto& [hosts, count] : {std::pair("7", 8U), {"[0-9]", 80U}, {"[0-9]{2}", 720U}}) {
    const std::vector<Matcher> matchers = {{"__name__", MatchOp::kEqual, "10"}, {"host", MatchOp::kRegex, hosts}};
    const std::vector<uint32_t> selected = index.Select(matchers);
    EXPECT_EQ(selected.size(), count) << hosts;
    EXPECT_TRUE(std::ranges::is_sorted(selected)) << hosts;
  }
}

// Numbers the rows of all tables by their text.
std::vector<uint32_t> ClassesByText(const std::vector<LabelTable>& tables) {
  std::map<std::string, uint32_t> numbers;
  std::vector<uint32_t> classes;
  std::vector<Label> labels;
  for (const LabelTable& table : tables) {
    const LabelRows rows(table);
    for (size_t row = 0; row < table.rows(); ++row) {
      rows.Get(row, labels);
      classes.push_back(numbers.try_emplace(FormatSeries(labels), numbers.size()).first->second);
    }
  }
  return classes;
}

TEST_F(SeriesIndexTest, RowsAreEqualByTheirLabelsWhateverWasDoneToThem) {
  SeriesIndex reversed;
  for (size_t id = all.size(); id-- > 0;) Add(reversed, all[id]);
  const std::vector<std::string> names = {"__name__", "__name__", "uuid", "gpu", "unknown"};
  const auto some_rows = [&](size_t first, size_t count) {
    std::vector<uint32_t> rows(count == 0 ? 0 : random() % 50);
    for (uint32_t& row : rows) row = first + random() % count;
    return rows;
  };
  const auto random_table = [&] {
    LabelTable table = random() % 4 == 0 ? reversed.Labels(some_rows(random() % 2 * (all.size() - 30), 30))
                                         : index.Labels(some_rows(0, 30));
    for (int changes = random() % 3; changes > 0; --changes) {
      const std::string& name = names[random() % names.size()];
      const auto change = random() % 6;
      if (change <= 1) table = table.Drop({&name, 1});
      if (change == 2) table = table.Take(some_rows(0, table.rows()));
      if (change == 3) table = table.Keep({&name, 1});
      if (change == 4) table.Set(name, table.Column("host"));
      if (change == 5) table.SetFrom(LabelTable(table.rows()), name);
    }
    return table;
  };
  for (int trial = 0; trial < 500; ++trial) {
    const LabelTable top = random_table();
    const LabelTable bottom = random_table();
    ASSERT_EQ(top.Classify().of_row, ClassesByText({top}));
    ASSERT_EQ(LabelTable::ClassifyBoth(top, bottom).of_row, ClassesByText({top, bottom}));
  }
}

TEST_F(SeriesIndexTest, ASeriesKeepsItsNumber) {
  for (uint32_t id = 0; id < all.size(); ++id) {
    ASSERT_EQ(Add(index, all[id]), id);
    ASSERT_EQ(index.MetricName(index.KeyOf(id).metric), all[id].at("__name__"));
  }
  EXPECT_EQ(index.series_count(), all.size());
}

TEST(ChosenSetsTest, TestsEveryKindOfContainer) {
  constexpr uint32_t kContainer = 1 << 16;
  std::mt19937 random(1);
  for (int trial = 0; trial < 30; ++trial) {
    // Each container is missing, an array, a bitmap or runs.
    std::vector<bool> expected(4 * kContainer);
    roaring::Roaring sets;
    for (uint32_t first = 0; trial > 0 && first < 3 * kContainer; first += kContainer) {
      const auto kind = random() % 4;
      for (uint32_t set = first, end = first + kContainer - random() % 2 * (random() % 9999); set < end; ++set) {
        expected[set] = kind == 3 ? set / 1000 % 2 == 1 : kind > 0 && random() % (kind == 1 ? 100 : 2) == 0;
        if (expected[set]) sets.add(set);
      }
    }
    sets.runOptimize();
    ChosenSets chosen(std::move(sets));
    const auto is_chosen = chosen.Tester();
    std::vector<bool> found(expected.size());
    for (uint32_t set = 0; set < found.size(); ++set) found[set] = is_chosen(set);
    ASSERT_TRUE(found == expected) << trial;
  }
}

TEST(SeriesIndexThreadsTest, WritersThatRaceAgreeOnDenseNumbers) {
  constexpr uint32_t kDistinct = 3000;
  StringList names;
  for (uint32_t i = 0; i < 2 * kDistinct; ++i) names.Add(std::to_string(i % kDistinct));
  SeriesIndex index;
  std::vector<std::vector<uint32_t>> numbers(4);
  std::vector<std::jthread> writers(numbers.size());
  for (size_t i = 0; i < writers.size(); ++i) {
    writers[i] = std::jthread([&, i] { numbers[i] = index.AddMetrics(names); });
  }
  writers.clear();
  for (const auto& given : numbers) ASSERT_EQ(given, numbers.front());
  for (size_t i = 0; i < names.size(); ++i) ASSERT_EQ(index.MetricName(numbers.front()[i]), names[i]);
  EXPECT_EQ(std::ranges::max(numbers.front()), kDistinct);
}

}  // namespace
}  // namespace kiln::index
