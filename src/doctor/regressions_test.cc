#include <random>

#include "doctor/steps.h"
#include "doctor/test_clinic.h"
#include "probe/names.h"

namespace kiln::doctor {
namespace {

using LabelChange = std::array<std::string, 3>;

// How many of 1,000 daily series around 100 have a step, with `shape(i)` added to noise of deviation `noise`.
int StepsIn(int count, double noise, double memory, const std::function<double(int)>& shape, int at = -1) {
  std::mt19937_64 random(7);
  std::normal_distribution<double> normal;
  int steps = 0;
  for (int trial = 0; trial < 1000; ++trial) {
    std::vector<Point> points(count);
    double stray = normal(random);
    for (int i = 0; i < count; ++i) {
      stray = memory * stray + std::sqrt(1 - memory * memory) * normal(random);
      points[i] = {i * kDayMs, 100 + noise * stray + shape(i)};
    }
    const std::optional<Step> step = FindStep(points, points.back().time_ms, Direction::kEither, Settings());
    steps += step && (at < 0 || std::abs(static_cast<int>(step->first) - at) <= 1) ? 1 : 0;
  }
  return steps;
}

TEST(StepsTest, NoiseAndDriftSeldomLookLikeAStep) {
  for (const int count : {6, 12, 30, 200}) {
    for (const double memory : {0.0, 0.6, 0.9, 0.99}) {
      EXPECT_LE(StepsIn(count, 10, memory, [](int) { return 0; }), 20) << count << " points, memory " << memory;
    }
    EXPECT_LE(StepsIn(count, 1, 0, [&](int i) { return 40.0 * i / count; }), 10) << count;
    for (const int odd : {0, count / 2, count - 1}) {
      EXPECT_LE(StepsIn(count, 1, 0, [&](int i) { return i == odd ? -60 : 0; }), 2) << count << " " << odd;
    }
  }
  EXPECT_EQ(StepsIn(200, 1, 0, [](int i) { return i / 20 % 2 * 30; }), 0);
}

TEST(StepsTest, FindsAStepWhereItIs) {
  EXPECT_GE(StepsIn(30, 1, 0, [](int i) { return i < 20 ? 0 : -8; }, 20), 970);
  EXPECT_GE(StepsIn(30, 1, 0, [](int i) { return i == 9 ? -50 : i < 27 ? 0 : -10; }, 27), 970);
  EXPECT_GE(StepsIn(8, 0.5, 0, [](int i) { return i < 4 ? 0 : 20; }, 4), 970);
  EXPECT_GE(StepsIn(200, 2, 0.8, [](int i) { return i < 150 ? 0 : 15; }, 150), 970);
  EXPECT_GE(StepsIn(60, 1, 0, [](int i) { return i < 20 ? 0 : i < 45 ? 40 : 60; }, 45), 970);
  EXPECT_EQ(StepsIn(6, 0, 0, [](int i) { return i < 3 ? -100 : 0; }, 3), 1000);
}

class RegressionsTest : public testing::Test, public Clinic {
 protected:
  RegressionsTest() { interval_ms = kDayMs; }

  static Values Around(double level, int count) {
    return Generated(count, [&](int i) { return level * (1 + 0.002 * (i * 7 % 5)); });
  }
  void Upgrade(std::string_view metric, const std::string& host, double after) {
    Put(std::string(metric), GpuAt(host, 0, {{"DCGM_FI_DRIVER_VERSION", "575"}}), Around(100, 12));
    Put(std::string(metric), GpuAt(host, 0, {{"DCGM_FI_DRIVER_VERSION", "580"}}), Around(after, 6), 12);
  }
};

TEST_F(RegressionsTest, JoinsCardsThatGotWorseWithOneDriver) {
  Upgrade(probe::kTensorSeries, "a", 80);
  Upgrade(probe::kTensorSeries, "b", 80);
  Upgrade(probe::kTensorSeries, "same", 99);
  Upgrade(probe::kTensorSeries, "faster", 130);
  Upgrade(probe::kLaunchSeries, "faster", 70);
  request.scope.range = {kStartMs + 17 * kDayMs + kHourMs, kStartMs + 17 * kDayMs + 2 * kHourMs};
  ASSERT_THAT(Findings(), testing::ElementsAre("regression/kiln_probe_tensor_flops a:0,b:0 12-17"));
  const Finding& finding = diagnosis.findings[0];
  EXPECT_THAT(finding.changed_labels, testing::ElementsAre(LabelChange{"DCGM_FI_DRIVER_VERSION", "575", "580"}));
  EXPECT_NEAR(finding.verdict.evidence["change"], -0.2, 0.01);
  EXPECT_THAT(finding.verdict.summary, testing::ContainsRegex("from [0-9.]+ FLOP/s to [0-9.]+ FLOP/s, when"));
  EXPECT_GT(finding.verdict.evidence["confidence"], 0.999);
  EXPECT_FALSE(CannotTell(Kind::kRegression));

  request.scope.selector = promql::ParseSelector(R"({Hostname="b",tenant="x"})");
  EXPECT_THAT(Findings(), testing::ElementsAre("regression/kiln_probe_tensor_flops b:0 12-17"));
  request.settings.min_duration_ms = 6 * kDayMs;
  EXPECT_THAT(Findings(), testing::IsEmpty());
  request.settings = {.regression_lookback_ms = 3 * kDayMs};
  EXPECT_THAT(Findings(), testing::IsEmpty());
  EXPECT_TRUE(CannotTell(Kind::kRegression));
}

TEST_F(RegressionsTest, AStepMustStillHold) {
  Put(std::string(probe::kFp32Series), GpuAt("mended", 0), Runs({{10, 100}, {10, 70}, {3, 100}}));
  Put(std::string(probe::kFp32Series), GpuAt("twice", 0), Runs({{10, 100}, {11, 100}, {2, 70}}));
  Put(std::string(probe::kFp32Series), GpuAt("slow", 0), Runs({{10, 100}, {12, 70}, {1, 100}}));
  EXPECT_THAT(Findings(), testing::ElementsAre("regression/kiln_probe_fp32_flops slow:0 10-22"));
  request.scope.range.min_ms = kStartMs + 30 * kDayMs;
  EXPECT_THAT(Findings(), testing::IsEmpty());
}

TEST_F(RegressionsTest, NamesTheCommitAndLeavesFailedRunsOut) {
  const auto run = [&](const std::string& size, int day, double seconds, int status) {
    const TestLabels labels = {{"name", "nightly"}, {"size", size}, {"commit", fmt::format("c{}", day)}};
    Put(std::string(probe::kRunDurationSeries), labels, {seconds + day % 3}, day);
    Put(std::string(probe::kRunStatusSeries), labels, {static_cast<double>(status)}, day);
  };
  for (int day = 0; day < 20; ++day) {
    run("large", day, day < 11 ? 600 : 750, 0);
    run("small", day, day < 15 ? 100 : 900, day < 15 ? 0 : 124);
  }
  ASSERT_THAT(Findings(), testing::ElementsAre("regression/kiln_record_duration_seconds 11-19"));
  EXPECT_THAT(diagnosis.findings[0].changed_labels, testing::ElementsAre(LabelChange{"commit", "c10", "c11"}));
  EXPECT_EQ(diagnosis.findings[0].query,
            R"(last_over_time(kiln_record_duration_seconds{name="nightly", size="large"}[1d]))");
}

TEST_F(RegressionsTest, WatchesNamedSeriesEitherWayAndSeesARecentStep) {
  interval_ms = kMinuteMs;
  constexpr int kMinutes = 20 * 1440;
  for (const char* instance : {"a", "b"}) {
    const int upgrade = kMinutes - (*instance == 'a' ? 30 : 20);
    Put("tokens", {{"instance", instance}, {"version", "1"}}, Around(100, upgrade));
    Put("tokens", {{"instance", instance}, {"version", "2"}}, Around(140, kMinutes - upgrade), upgrade);
  }
  Put("requests", {}, Generated(kMinutes, [](int i) { return i / 720 % 2 == 0 ? 100 : 300; }));
  EXPECT_THAT(Findings(), testing::IsEmpty());
  EXPECT_TRUE(CannotTell(Kind::kRegression));

  request.settings.watched_series = {promql::ParseSelector("tokens"), promql::ParseSelector("requests")};
  ASSERT_THAT(Findings(), testing::ElementsAre("regression/tokens 28770-28799"));
  EXPECT_THAT(diagnosis.findings[0].changed_labels, testing::ElementsAre(LabelChange{"version", "1", "2"}));
  EXPECT_FALSE(CannotTell(Kind::kRegression));
  request.settings.watched_series.push_back(promql::ParseSelector("absent"));
  Examine();
  EXPECT_TRUE(CannotTell(Kind::kRegression));
}

}  // namespace
}  // namespace kiln::doctor
