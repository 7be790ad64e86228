#include "model/labels.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace kiln {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;
using Labels = std::vector<Label>;

std::string KeyOf(Labels labels) {
  std::string key;
  AppendLabelKey(labels, key);
  return key;
}

TEST(LabelKeyTest, IsSortedByBytesAndLeavesOutEmptyValues) {
  EXPECT_EQ(KeyOf({{"é", "z"}, {"x", "yy"}, {"none", ""}, {"Z", "w"}}), "\1Z\1w\1x\2yy\2é\1z");
  const std::string long_value(300, 'v');
  const Labels labels = {{"a", long_value}, {"b", std::string_view("\0\1", 2)}};
  const std::string key = KeyOf(labels);
  Labels read;
  ForEachLabel(key, [&](Label label) { read.push_back(label); });
  EXPECT_EQ(read, labels);
}

TEST(LabelKeyTest, RefusesBadLabelsAndAppendsNothing) {
  const std::vector<std::pair<Labels, std::string>> cases = {{{{"a", "1"}, {"", "1"}}, "no name"},
                                                             {{{"b", "1"}, {"a", "1"}, {"b", ""}}, "twice"},
                                                             {{{"A", "1"}, {"__name__", "m"}}, "__name__"},
                                                             {{{"a", "1"}, {"\xc0\x80", "1"}}, "UTF-8"}};
  for (auto [labels, cause] : cases) {
    std::string out = "kept";
    EXPECT_THAT([&] { AppendLabelKey(labels, out); }, ThrowsMessage<Error>(HasSubstr(cause)));
    EXPECT_EQ(out, "kept");
  }
}

TEST(LabelKeyTest, FindsABadByteAnywhere) {
  EXPECT_THROW(CheckMetricName(""), Error);
  EXPECT_NO_THROW(CheckMetricName("température"));
  for (size_t size = 1; size < 26; ++size) {
    for (size_t at = 0; at < size; ++at) {
      std::string text(size, 'x');
      text[at] = '\xff';
      EXPECT_THROW(KeyOf({{"a", text}}), Error) << at << " of " << size;
      EXPECT_THROW(CheckMetricName(text), Error) << at << " of " << size;
    }
  }
}

// Stored data depends on these numbers.
TEST(PartitionOfTest, NeverChanges) {
  const auto partitions_of = [](const Labels& labels) {
    const std::string key = KeyOf(labels);
    return std::vector{PartitionOf(key, 1), PartitionOf(key, 4), PartitionOf(key, 64), PartitionOf(key, UINT32_MAX)};
  };
  EXPECT_THAT(partitions_of({}), ElementsAre(0, 0, 0, 0));
  EXPECT_THAT(partitions_of({{"gpu", "0"}}), ElementsAre(0, 0, 4, 313157157));
  EXPECT_THAT(partitions_of({{"gpu", "1"}}), ElementsAre(0, 0, 1, 127941003));
  EXPECT_THAT(partitions_of({{"gpu", "7"}, {"host", "node-1"}}), ElementsAre(0, 2, 45, 3036493542));
}

TEST(PartitionOfTest, SpreadsAFleetEvenly) {
  for (const uint32_t partitions : {3, 4, 64}) {
    std::vector<double> shares(partitions);
    constexpr int kGpus = 64'000;
    for (int gpu = 0; gpu < kGpus; ++gpu) {
      const std::string key = KeyOf({{"gpu", std::to_string(gpu % 8)}, {"host", "node-" + std::to_string(gpu / 8)}});
      shares.at(PartitionOf(key, partitions)) += 1.0 * partitions / kGpus;
    }
    EXPECT_THAT(shares, testing::Each(testing::DoubleNear(1, 0.15)));
  }
}

TEST(FormatSeriesTest, QuotesOnlyWhereItMust) {
  EXPECT_EQ(FormatSeries({}), "{}");
  EXPECT_EQ(FormatSeries(Labels{{"__name__", "a:b"}}), "a:b");
  EXPECT_EQ(FormatSeries(Labels{{"A", "1"}, {"__name__", "m"}, {"b", "é"}}), R"(m{A="1", b="é"})");
  EXPECT_EQ(FormatSeries(Labels{{"1a", "1"}, {"__name__", "m.n"}, {"a:b", "2"}}), R"({"m.n", "1a"="1", "a:b"="2"})");
  EXPECT_EQ(FormatSeries(Labels{{"a", "\"\\\n\x1b"}}), R"({a="\"\\\n\x1b"})");
}

}  // namespace
}  // namespace kiln
