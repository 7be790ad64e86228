#include "bench/bench.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <functional>
#include <map>

#include "base/error.h"
#include "bench/accuracy.h"
#include "bench/fleet_store.h"
#include "bench/queries.h"
#include "compute/emulated_accelerator.h"
#include "doctor/doctor.h"
#include "promql/result_json.h"
#include "sim/troubled_fleet.h"

namespace kiln::bench {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(BenchTest, RunsTheSuitesThatNeedNoServer) {
  const Results results = bench::Run({.suites = {"fleet", "jitter", "power", "ratio", "churn", "scrapes", "memory"},
                                      .gpus = 72,
                                      .history_ms = 15 * kMinuteMs,
                                      .series = 45,
                                      .repeats = 2});
  std::vector<std::string> names;
  for (const Row& row : results.rows) {
    names.push_back(row.suite + " " + row.name);
    EXPECT_GT(row.samples, 0) << names.back();
  }
  EXPECT_THAT(names, testing::IsSupersetOf({"fleet topk", "fleet job-join", "jitter by-host", "power rate",
                                            "ratio used-share", "churn headline", "scrapes size", "memory every-15s"}));
  const Row& headline = results.rows.at(1);
  EXPECT_EQ(headline.work, "avg by (region) (avg_over_time(DCGM_FI_DEV_GPU_UTIL[5m])) at step 5m");
  EXPECT_EQ(headline.samples, 72 * 900);
  EXPECT_EQ(headline.seconds.size(), 2);
}

TEST(BenchTest, RunsOnlyTheChosenRows) {
  const Results results =
      bench::Run({.suites = {"power"}, .rows = {"rate"}, .gpus = 8, .history_ms = 3 * kHourMs, .repeats = 1});
  ASSERT_EQ(results.rows.size(), 2);
  EXPECT_EQ(results.rows[0].samples, 8 * 3 * 3600);
  EXPECT_EQ(results.rows[1].name, "rate");
}

double FigureOf(const Row& row, std::string_view name) {
  const auto figure = std::ranges::find(row.figures, name, &Figure::name);
  KILN_CHECK(figure != row.figures.end());
  return figure->value;
}

TEST(BenchTest, ChurnGivesEachGpuASeriesAnHour) {
  const TimeRange history = HistoryOf(3 * kHourMs);
  const sim::Fleet fleet({.gpus = 16, .metrics = {sim::Metric::kUtilization}, .history = history});
  const Options options;
  FleetStore store(options, fleet);
  store.Load(history.max_ms - 90 * kMinuteMs, kHourMs);
  store.Write({.min_ms = history.max_ms - 90 * kMinuteMs + 1}, kMinuteMs);
  EXPECT_EQ(store.StoredSamples(), 16 * 3 * 3600);
  EXPECT_THAT(store.store().status().series, testing::AllOf(testing::Ge(16 * 3), testing::Le(16 * 4)));
  store.Check({}, sim::Metric::kUtilization);
  store.Check(QueryNamed("sliding-max"), sim::Metric::kUtilization);
}

TEST(BenchTest, SimdStartsFromScalarAndFromOneThread) {
  const Results results = bench::Run(
      {.suites = {"simd"}, .rows = {"headline"}, .threads = 3, .gpus = 16, .history_ms = kHourMs, .repeats = 1});
  std::vector<std::string> names;
  for (const Row& row : results.rows) {
    if (row.backend != "scalar" && !row.name.starts_with("threads")) continue;
    names.push_back(row.name);
    EXPECT_EQ(FigureOf(row, "speed_up") == 1, row.name != "threads-2" && row.name != "threads-3") << row.name;
  }
  EXPECT_THAT(names,
              testing::ElementsAre("headline-in-cache", "headline-in-ram", "threads-1", "threads-2", "threads-3"));
}

TEST(BenchTest, ScoresAFindingByItsKindGpusAndTime) {
  const std::vector<sim::Trouble> truth = {{"hung", {0, 1, 2}, {0, kHourMs}},
                                           {"hung", {9}, {0, kHourMs}},
                                           {"hung", {10}, {0, kMinuteMs}},
                                           {"xid", {0}, {kHourMs, kHourMs}}};
  const auto on = [](doctor::Kind kind, const std::vector<std::string>& indexes, TimeRange times) {
    doctor::Finding finding = {.verdict = {kind}, .times = times};
    for (const std::string& index : indexes) finding.gpus.push_back({sim::HostName(0), index});
    return finding;
  };
  using enum doctor::Kind;
  const std::vector findings = {on(kHung, {"0", "1"}, {kMinuteMs, kHourMs}), on(kHung, {"2", "3"}, {0, kHourMs}),
                                on(kHung, {"2"}, {0, 3 * kHourMs}), on(kXid, {"0"}, {0, kMinuteMs})};
  const auto scores = Score(findings, truth, 10 * kMinuteMs);
  EXPECT_THAT(scores[static_cast<size_t>(kHung)], testing::FieldsAre(2, 1, 3, 1));
  EXPECT_THAT(scores[static_cast<size_t>(kXid)], testing::FieldsAre(1, 0, 1, 0));
}

TEST(BenchTest, TheDoctorKeepsItsPrecisionAndRecall) {
  const Results results = bench::Run({.suites = {"doctor"}, .gpus = 1000, .history_ms = 6 * kHourMs, .repeats = 1});
  double recalls = 0;
  for (const std::string_view kind : doctor::kKindNames) {
    const Row& row = *std::ranges::find(results.rows, kind, &Row::name);
    EXPECT_GE(FigureOf(row, "precision"), 0.7) << kind << ": " << row.work;
    EXPECT_GE(FigureOf(row, "recall"), 0.3) << kind << ": " << row.work;
    recalls += FigureOf(row, "recall");
  }
  EXPECT_GE(recalls / doctor::kKindNames.size(), 0.85);
}

TEST(BenchTest, TheDoctorFindsEveryKindInTheDemosFleetAndNothingElse) {
  const sim::StoryOptions story = {.gpus = 320, .history = HistoryOf(2 * kHourMs), .is_showcase = true};
  const sim::TroubledFleet fleet(story, kSecondMs, 15 * kSecondMs);
  const TemporaryDirectory directory;
  storage::Store store(StoreOptionsFor({}, {.hot_age_ms = kTimeMsMax, .warm_age_ms = kTimeMsMax}, directory.path()));
  store.Load(fleet);
  ThreadPool pool(2);
  const auto scores = Score(doctor::Examine(store, {}, pool).findings, fleet.troubles(), 10 * kMinuteMs);
  for (size_t kind = 0; kind < scores.size(); ++kind) {
    EXPECT_GT(scores[kind].found, 0) << doctor::kKindNames[kind];
    EXPECT_EQ(scores[kind].right, scores[kind].reported) << doctor::kKindNames[kind];
  }
}

TEST(BenchTest, TiersReachTheColdTierOnlyWhereTheyShould) {
  const Results results = bench::Run({.suites = {"tiers"},
                                      .rows = {"device-hot", "device-warm", "device-cold", "region", "fleet-week"},
                                      .gpus = 16,
                                      .history_ms = kDayMs,
                                      .repeats = 2});
  std::map<std::string, Row> rows;
  for (const Row& row : results.rows) rows[row.name] = row;
  constexpr uint64_t kPart = 3 * 3600;
  EXPECT_EQ(rows.at("load").samples, 16 * (8 * kPart - 600));
  EXPECT_GT(FigureOf(rows.at("spill"), "bytes_per_sample"), 0);
  EXPECT_EQ(rows.at("device-hot").samples, kPart);
  EXPECT_EQ(rows.at("device-warm").samples, 6 * kPart);
  EXPECT_EQ(rows.at("device-cold").samples, kPart);
  EXPECT_EQ(rows.at("region").samples, 8 * 8 * kPart);
  EXPECT_EQ(rows.at("fleet-week").samples, 16 * 7 * kPart);
  for (const std::string name : {"device-cold", "region"}) {
    EXPECT_GT(FigureOf(rows.at(name), "cold_bytes_read"), 0);
    EXPECT_EQ(FigureOf(rows.at(name + "-cached"), "cold_bytes_read"), 0);
  }
}

TEST(BenchTest, BoundsWritesTenTimesWhatFits) {
  const Row row = bench::Run({.suites = {"bounds"}, .gpus = 8, .history_ms = kDayMs}).rows.at(0);
  EXPECT_EQ(row.samples, 8 * 86'400);
  const double budgets = FigureOf(row, "hot_budget_bytes") + FigureOf(row, "warm_budget_bytes");
  EXPECT_NEAR(FigureOf(row, "native_bytes") / budgets, 10, 0.1);
  EXPECT_GT(FigureOf(row, "cold_samples"), 0.8 * 8 * 86'400);
  EXPECT_GT(FigureOf(row, "peak_head_bytes"), 0);
}

TEST(BenchTest, TuningSweepsEachKnobThatTheHardwareHas) {
  Options options = {.suites = {"tuning"},
                     .rows = {"launch-flood", "write-flood", "stream-flood"},
                     .gpus = 128,
                     .history_ms = kHourMs,
                     .repeats = 1,
                     .duration_ms = 50};
  EXPECT_EQ(bench::Run(options).rows.size(), 2);
  options.hardware.accelerator = compute::NewEmulatedAccelerator();
  options.rows = {"crossover-trickle", "crossover-flood", "launch-flood", "write-trickle", "stream-trickle"};
  const Results results = bench::Run(options);
  ASSERT_EQ(results.rows.size(), options.rows.size());
  for (const Row& row : results.rows) {
    const auto fixed = std::span(row.figures).subspan(2);
    ASSERT_GE(fixed.size(), 4) << row.name;
    const double best_ms = std::ranges::min(fixed, {}, &Figure::value).value;
    EXPECT_NEAR(FigureOf(row, "ratio_to_best_fixed") * best_ms, row.MedianSeconds() * 1e3, 1e-6) << row.name;
  }
}

TEST(BenchTest, RefusesBadOptions) {
  EXPECT_THAT([] { bench::Run({.suites = {"tiers"}, .history_ms = kHourMs}); },
              ThrowsMessage<Error>(HasSubstr("whole days")));
  EXPECT_THAT([] { bench::Run({.suites = {"fleet", "flet"}}); }, ThrowsMessage<Error>(HasSubstr("no suite \"flet\"")));
  EXPECT_THAT([] { bench::Run({.rows = {"all"}}); }, ThrowsMessage<Error>(HasSubstr("choose from headline")));
  EXPECT_THAT([] { bench::Run({.suites = {"peer"}}); }, ThrowsMessage<Error>(HasSubstr("--victoria-metrics")));
  EXPECT_THAT([] { bench::Run({.repeats = 0}); }, ThrowsMessage<Error>(HasSubstr("--repeat")));
}

TEST(BenchTest, WrongAnswersFail) {
  constexpr sim::Metric kPower = sim::Metric::kPower;
  const TimeRange history = HistoryOf(kHourMs);
  const sim::Fleet fleet({.gpus = 24, .metrics = {kPower}, .history = history});
  const Options options;
  FleetStore store(options, fleet);
  store.Load(history.max_ms);
  ThreadPool pool(1);

  const std::vector<std::function<void(Answer&)>> faults = {
      [](Answer& answer) { answer.begin()->second.values.front() *= 1 + 1e-7; },
      [](Answer& answer) { answer.rbegin()->second.values.back() = std::nan(""); },
      [](Answer& answer) { answer.begin()->second.times_ms.back() += 1; },
      [](Answer& answer) { answer.begin()->second.Resize(answer.begin()->second.size() - 1); },
      [](Answer& answer) { answer.erase(answer.begin()); },
      [](Answer& answer) { answer["{}"] = answer.begin()->second; },
  };
  for (const FleetQuery& query :
       {FleetQuery{}, FleetQuery{.window_ms = 0, .step_ms = 0, .shape = FleetQuery::Shape::kTopTen}}) {
    const Answer right =
        ParseAnswer(promql::ResultJson(promql::Evaluate(store.store(), ToPromql(query, kPower, 24, history))));
    CheckAnswer(query, kPower, fleet, history, right, pool);
    for (const auto& fault : faults) {
      Answer wrong = right;
      fault(wrong);
      EXPECT_THAT([&] { CheckAnswer(query, kPower, fleet, history, wrong, pool); },
                  ThrowsMessage<Error>(HasSubstr("wrong answer")));
    }
  }
}

TEST(BenchTest, AStoreThatLacksTheLastSecondFails) {
  const sim::Fleet fleet({.gpus = 24, .metrics = {sim::Metric::kPower}, .history = HistoryOf(kHourMs)});
  const Options options;
  FleetStore store(options, fleet);
  store.Load(fleet.options().history.max_ms - kSecondMs);
  EXPECT_THAT([&] { store.Time({}, sim::Metric::kPower); }, ThrowsMessage<Error>(HasSubstr("wrong answer")));
}

TEST(BenchTest, Formats) {
  const Results results = {
      "a CPU", {{"fleet", "headline", "up{a=\"b\"}", "cuda", {0.004, 0.001, 0.002}, 8'000'000'000, {{"seals", 3}}}}};
  EXPECT_EQ(FormatTable(results),
            "a CPU\n\n"
            "suite  row       back end   median     best  samples  samples/s  work\n"
            "fleet  headline  cuda      2.00 ms  1.00 ms      8 G        4 T  up{a=\"b\"}\n" +
                std::string(67, ' ') + "seals = 3\n");
  EXPECT_EQ(FormatJson(results),
            R"({"hardware":"a CPU","rows":[{"suite":"fleet","row":"headline","work":"up{a=\"b\"}","backend":"cuda",)"
            R"("samples":8000000000,"runs":3,"median_seconds":0.002,"best_seconds":0.001,)"
            R"("samples_per_second":4000000000000,"seals":3}]})"
            "\n");
}

TEST(BenchTest, PlotsTimesOnALogarithmicScale) {
  const std::string svg = FormatPlot({"a <CPU>",
                                      {{"fleet", "join", "", "cuda", {5}},
                                       {"peer", "topk", "", "kiln", {0.01}},
                                       {"peer", "topk", "", "duckdb", {0.1}},
                                       {"peer", "size", "", "kiln", {}}}});
  EXPECT_THAT(svg, testing::ContainsRegex(R"(>kiln<[^/]*/text>.<rect[^>]* width="250"[^>]*><text[^>]*>10 ms<)"));
  EXPECT_THAT(svg, testing::ContainsRegex(R"(>duckdb<[^/]*/text>.<rect[^>]* width="500"[^>]*><text[^>]*>100 ms<)"));
  EXPECT_THAT(svg, HasSubstr("a &lt;CPU>"));
  EXPECT_THAT(svg, testing::Not(HasSubstr("peer size")));
  EXPECT_THAT(svg, testing::Not(HasSubstr("fleet join")));
}

}  // namespace
}  // namespace kiln::bench
