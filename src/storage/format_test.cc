// Each `testdata/format-N` is a data folder that format version N wrote from the recipe below, and that every later
// release must open. Neither may change. When kFormatVersion rises, make the new folder with
//
//   storage_cold_test --gtest_also_run_disabled_tests --gtest_filter=FormatTest.DISABLED_MakeTheFolderOfThisVersion

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "storage/frame.h"
#include "storage/own_sink.h"
#include "storage/test_files.h"
#include "storage/verify.h"

namespace kiln::storage {
namespace {

constexpr int64_t kRecipeStartMs = -kDayMs;  // It runs for three days.
constexpr int kRecipeTicks = 3 * 24 * 12;
constexpr int64_t kRecipePeriodMs = 5 * kMinuteMs;
// The ticks from here on are only in the log.
constexpr int kFirstLoggedTick = kRecipeTicks - 5;
// In a cold file, and in a block.
constexpr std::array kLateTicks = {100, kRecipeTicks - 30};
// Of the series that have gpu="1", from a cold file into a block. It is not purged.
constexpr TimeRange kRecipeDeleted = {kRecipeStartMs + 40 * kHourMs, kRecipeStartMs + 68 * kHourMs};
constexpr int kTickWrittenAfterDelete = 500;
// The open bin of a live window, with two events in the checkpoint and one in the log.
constexpr int64_t kRecipeBinMs = kRecipeStartMs + 71 * kHourMs;
// Of `up{job="own"}`: in a cold file, in a block and in the log.
constexpr std::array kRecipeOwnTimesMs = {kRecipeStartMs, kRecipeBinMs, kRecipeBinMs + kDayMs};

// One for each way in which values and times are encoded.
const std::vector<TestLabels>& RecipeSeries() {
  static const std::vector<TestLabels> series = {
      {{"__name__", "up"}},
      {{"__name__", "power"}, {"gpu", "0"}, {"host", "a"}},
      {{"__name__", "power"}, {"gpu", "1"}, {"host", "a"}},
      {{"__name__", "energy:total"}, {"gpu", "0"}, {"host", "a"}},
      {{"__name__", "größe/ä"}, {"gpu", "1"}, {"value", "\"b\"\n"}},
  };
  return series;
}

int64_t RecipeTimeMs(size_t series, int tick) {
  return kRecipeStartMs + tick * kRecipePeriodMs + (series % 2 == 0 ? 0 : tick * 37 % 50);
}

uint64_t RecipeBits(size_t series, int tick) {
  constexpr std::array<uint64_t, 5> kOdd = {kStaleBits, 0x7ff8'0000'0000'0abc, 0x8000'0000'0000'0000,
                                            0xfff0'0000'0000'0000, 0x41c8'171c'3c80'0000};
  if (series != 0 && tick % 43 == 0) return kOdd[tick / 43 % kOdd.size()];
  const std::array<double, 5> values = {1, (tick * 7919 % 9000) / 100.0, tick % 101 * 1.0, tick % 400 * 1500.0,
                                        1.0 / (tick % 9 + 3)};
  return BitsOf(values.at(series));
}

using RecipeContents = std::map<TestLabels, std::map<int64_t, uint64_t>>;

RecipeContents ContentsByRecipe() {
  RecipeContents contents;
  for (size_t series = 0; series < RecipeSeries().size(); ++series) {
    const TestLabels& labels = RecipeSeries()[series];
    for (int tick = 0; tick < kRecipeTicks; ++tick) {
      const int64_t time_ms = RecipeTimeMs(series, tick);
      const bool deleted = labels.contains("gpu") && labels.at("gpu") == "1" &&
                           kRecipeDeleted.Overlaps({time_ms, time_ms}) && tick != kTickWrittenAfterDelete;
      if (!deleted) contents[labels][time_ms] = RecipeBits(series, tick);
    }
  }
  for (const int64_t time_ms : kRecipeOwnTimesMs) contents[{{"__name__", "up"}, {"job", "own"}}][time_ms] = BitsOf(1);
  for (const auto& [suffix, value] : {std::pair("count", 3), {"sum", 6}, {"min", 1}, {"max", 3}}) {
    contents[{{"__name__", std::string("wait_") + suffix}, {"job", "own"}}][kRecipeBinMs] = BitsOf(value);
  }
  return contents;
}

Batch RecipeEvent(std::string_view metric, int64_t time_ms, double value) {
  Batch batch;
  std::array labels = {Label{"job", "own"}};
  std::string key;
  AppendLabelKey(labels, key);
  batch.AddField(batch.metrics.Add(metric), value);
  batch.EndEvent(batch.label_keys.Add(key), time_ms);
  return batch;
}

// The first is a request's, and the others are a stream's.
void DeliverWait(Store& store, uint64_t number) {
  Deliveries deliveries = {.messages = {{.events_end = 1, .position = {.low = number}}}, .are_requests = number == 1};
  deliveries.streams.Add(number == 1 ? "request" : "topic/0");
  store.Deliver(RecipeEvent("wait", kRecipeBinMs + number, number), deliveries);
}

// With `flipped`, those bits of each value are wrong.
void WriteTicks(Store& store, int first, int end, bool skips_late = false, uint64_t flipped = 0) {
  Batch batch;
  for (size_t series = 0; series < RecipeSeries().size(); ++series) {
    std::vector<Label> labels;
    for (const auto& [name, value] : RecipeSeries()[series]) {
      if (name != kMetricNameLabel) labels.push_back({name, value});
    }
    std::string key;
    AppendLabelKey(labels, key);
    const uint32_t label_key = batch.label_keys.Add(key);
    const uint32_t metric = batch.metrics.Add(RecipeSeries()[series].at(std::string(kMetricNameLabel)));
    for (int tick = first; tick < end; ++tick) {
      if (skips_late && std::ranges::count(kLateTicks, tick) > 0) continue;
      batch.AddField(metric, FromBits(RecipeBits(series, tick) ^ flipped));
      batch.EndEvent(label_key, RecipeTimeMs(series, tick));
    }
  }
  store.Write(batch);
}

Options RecipeOptions(const std::filesystem::path& directory) {
  return {.directory = directory,
          .partitions = 2,
          .warm_age_ms = 5 * kHourMs,
          .row_group_rows = 400,
          .works_in_background = false};
}

void FollowRecipe(const std::filesystem::path& directory) {
  {
    Options options = RecipeOptions(directory);
    options.live_rules = {
        {"wait", {Matcher("__name__", MatchOp::kEqual, "wait")}, {"job"}, kSecondMs, kMinuteMs, true}};
    Store store(options);
    OwnSink own(store);
    WriteTicks(store, 0, kFirstLoggedTick, /*skips_late=*/true);
    for (const int i : {0, 1}) {
      own.Write(RecipeEvent("up", kRecipeOwnTimesMs[i], 1));
      DeliverWait(store, 1 + i);
    }
    store.Flush();
    store.Delete(std::vector<compute::Selection>{{{Matcher("gpu", MatchOp::kRegex, "[1-9]")}, kRecipeDeleted}});
    WriteTicks(store, kFirstLoggedTick, kRecipeTicks);
    for (const int tick : kLateTicks) WriteTicks(store, tick, tick + 1);
    WriteTicks(store, kTickWrittenAfterDelete, kTickWrittenAfterDelete + 1);
    WriteTicks(store, 1, 3, /*skips_late=*/false, /*flipped=*/1);
    own.Write(RecipeEvent("up", kRecipeOwnTimesMs[2], 1));
    DeliverWait(store, 3);
  }
  std::filesystem::remove(directory / "LOCK");
}

RecipeContents ContentsByLabels(Store& store) {
  const auto snapshot = store.Open(SelectAll(), {});
  const std::vector<TestLabels> rows = LabelsIn(snapshot->Labels(0));
  RecipeContents contents;
  Samples samples;
  for (uint32_t row = 0; row < rows.size(); ++row) {
    snapshot->ReadSamples(0, row, samples);
    for (size_t i = 0; i < samples.size(); ++i) {
      EXPECT_TRUE(contents[rows[row]].emplace(samples.times_ms[i], BitsOf(samples.values[i])).second);
    }
  }
  return contents;
}

std::filesystem::path FolderOfFormat(int version) { return "src/storage/testdata/format-" + std::to_string(version); }

// It changes the folder.
void ExpectFolderOfRecipe(const std::filesystem::path& directory) {
  Options options = RecipeOptions(directory);
  RecipeContents expected = ContentsByRecipe();
  EXPECT_THAT(VerifyFolder(options).faults, testing::IsEmpty());
  {
    Store store(options);
    const Status status = store.status();
    EXPECT_GT(status.log_bytes, 0);
    EXPECT_GT(status.blocks, 0);
    EXPECT_GT(status.cold_files, 0);
    EXPECT_EQ(status.deletions_to_purge, 1);
    EXPECT_EQ(status.own.samples, kRecipeOwnTimesMs.size());
    EXPECT_LT(status.user_times.max_ms, kRecipeStartMs + 3 * kDayMs);
    for (const int number : {1, 2, 3}) DeliverWait(store, number);  // Each is known as a repeat.
    EXPECT_EQ(ContentsByLabels(store), expected);

    store.Write(BatchOf({{0, kRecipeStartMs, 1}, {0, kRecipeStartMs + 4 * kDayMs, 2}}));
    expected[LabelsOfSeries(0)] = {{kRecipeStartMs, BitsOf(1)}, {kRecipeStartMs + 4 * kDayMs, BitsOf(2)}};
    store.Flush();
    uint64_t samples = 0;
    for (const auto& [labels, values] : expected) samples += values.size();
    EXPECT_EQ(SamplesInAllTiers(store), samples - kRecipeOwnTimesMs.size() - kLiveSuffixes.size());
  }
  EXPECT_THAT(VerifyFolder(options).faults, testing::IsEmpty());
  Store store(options);
  EXPECT_EQ(ContentsByLabels(store), expected);
}

TEST(FormatTest, OpensTheFolderOfEveryVersion) {
  for (int version = 1; version <= kFormatVersion; ++version) {
    SCOPED_TRACE(FolderOfFormat(version));
    const TemporaryDirectory copy;
    std::filesystem::copy(FolderOfFormat(version), copy.path(), std::filesystem::copy_options::recursive);
    ExpectFolderOfRecipe(copy.path());
  }
}

TEST(FormatTest, TheRecipeStillMakesSuchAFolder) {
  const TemporaryDirectory directory;
  FollowRecipe(directory.path());
  ExpectFolderOfRecipe(directory.path());
}

TEST(FormatTest, DISABLED_MakeTheFolderOfThisVersion) {
  const std::filesystem::path folder = FolderOfFormat(kFormatVersion);
  ASSERT_FALSE(std::filesystem::exists(folder / "MANIFEST")) << folder << " is made once, and then never changes";
  FollowRecipe(folder);
}

}  // namespace
}  // namespace kiln::storage
