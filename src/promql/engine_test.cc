#include "promql/engine.h"

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/expect_error.h"
#include "base/limits.h"
#include "promql/result_json.h"
#include "promql/testing/series.h"
#include "promql/testing/test_store.h"

namespace kiln::promql {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

// Passes everything on to a store, and notes the requests.
class RecordingSource : public compute::Source {
 public:
  explicit RecordingSource(compute::Source& source) : source_(source) {}

  std::unique_ptr<compute::Snapshot> Open(std::span<const compute::Selection> selections,
                                          const compute::QueryLimits& limits) override {
    calls.push_back(fmt::format("open {}", selections.size()));
    return std::make_unique<Snapshot>(source_.Open(selections, limits), calls);
  }
  LabelTable Series(std::span<const compute::Selection> selections) override { return source_.Series(selections); }

  std::vector<std::string> calls;

 private:
  class Snapshot : public compute::Snapshot {
   public:
    Snapshot(std::unique_ptr<compute::Snapshot> inner, std::vector<std::string>& calls)
        : inner_(std::move(inner)), calls_(calls) {}

    compute::Backend& backend() override { return inner_->backend(); }
    const LabelTable& Labels(size_t selection) override { return inner_->Labels(selection); }
    compute::LabelledMatrix Scan(const compute::ScanRequest& request) override {
      calls_.emplace_back(request.group_by ? "fused scan" : "scan");
      return inner_->Scan(request);
    }
    void ReadSamples(size_t selection, uint32_t row, Samples& samples) override {
      inner_->ReadSamples(selection, row, samples);
    }
    std::vector<compute::ScanStats> stats() const override { return inner_->stats(); }
    std::vector<compute::ScanCost> TakeScanCosts() override { return inner_->TakeScanCosts(); }

   private:
    std::unique_ptr<compute::Snapshot> inner_;
    std::vector<std::string>& calls_;
  };

  compute::Source& source_;
};

class Engine : public ::testing::Test {
 protected:
  // A sample each second, from `first_second` on.
  void Write(const std::string& metric, LabelSet labels, int64_t first_second, int64_t count, double value) {
    labels["__name__"] = metric;
    Series series{std::move(labels)};
    for (int64_t i = 0; i < count; ++i) series.samples.Add((first_second + i) * kSecondMs, value);
    WriteSeries(*store_, {&series, 1});
  }

  std::vector<std::string> CallsOf(const std::string& text) {
    RecordingSource source(*store_);
    Evaluate(source, {text, 10'000});
    return source.calls;
  }

  TestStore store_;
};

TEST_F(Engine, AnswersOnAnEmptyStore) {
  EXPECT_THAT(ResultJson(Evaluate(*store_, {"1+1", 4000})), HasSubstr(R"("resultType":"scalar","result":[4,"2"])"));
  EXPECT_THAT(ResultJson(Evaluate(*store_, {"1+1", 0, 1500, 1000})),
              HasSubstr(R"("resultType":"matrix","result":[{"metric":{},"values":[[0,"2"],[1,"2"]]}])"));
  for (const char* text : {"a", "a[1m]", "-sum(rate(a[1m])) / 2", "topk(1, a) * on (x) group_left (y) b"}) {
    EXPECT_THAT(ResultJson(Evaluate(*store_, {text})), HasSubstr(R"("result":[])")) << text;
  }
}

TEST_F(Engine, OpensOneSnapshotAndFusesWhereItIsRight) {
  Write("a", {{"l", "x"}}, 0, 10, 1);
  Write("b", {{"l", "y"}}, 0, 10, 1);
  Write("c", {{"l", "x"}}, 0, 10, 1);
  EXPECT_THAT(CallsOf("sum by (l) ((rate(a[1m]))) / max(b) + c"),
              ElementsAre("open 3", "fused scan", "fused scan", "scan"));
  EXPECT_THAT(CallsOf("sum(delta({__name__=~'a|b'}[1m]))"), ElementsAre("open 1", "fused scan"));
  EXPECT_THAT(CallsOf("group(quantile_over_time(0.9, a[1m] @ 5))"), ElementsAre("open 1", "fused scan"));
  EXPECT_THAT(CallsOf("sum({l='x'})"), ElementsAre("open 1", "fused scan"));
  // Only the samples can tell that these do not collide: no window has two of them.
  EXPECT_THAT(CallsOf("sum(rate({l='x'}[2s]))"), ElementsAre("open 1", "scan"));
}

TEST_F(Engine, RefusesBeforeItReads) {
  RecordingSource source(*store_);
  EXPECT_THAT(ErrorOf(ErrorKind::kBadInput, [&] { Evaluate(source, {"sum(a) + a smoothed"}); }), HasSubstr("smoothed"));
  EXPECT_THAT(source.calls, IsEmpty());
}

TEST_F(Engine, EvaluatesTheLongestChains) {
  const uint64_t height = LimitOf(Limit::kQueryChain) + 1;
  Write("a", {{"l", "x"}}, 0, 1, 1);
  for (const std::string term : {"+1", "+a", "+on(l)group_left(m)a"}) {
    std::string text = "a";
    for (uint32_t i = 1; i < height; ++i) text += term;
    const std::vector<Series> answer = SeriesOf(Evaluate(*store_, {text}));
    ASSERT_EQ(answer.size(), 1);
    EXPECT_EQ(Describe(answer[0].labels), R"({l="x"})");
    EXPECT_THAT(answer[0].samples.values, ElementsAre(height));
  }
}

TEST_F(Engine, KeepsToTheMemoryBudget) {
  for (int i = 0; i < 100; ++i) Write("a", {{"l", std::to_string(i)}}, 0, 1000, i);
  for (Query query : std::vector<Query>{{"a[1h]", 1'000'000},
                                        {"a * 2", 0, 1'000'000, 1000},
                                        {"a[15m:1s]", 1'000'000},
                                        {"max_over_time(a[15m:1s])", 1'000'000},
                                        {"count_values('v', a)", 0, 1'000'000, 1000}}) {
    query.memory_bytes_max = 100'000;
    EXPECT_THAT(ErrorOf(ErrorKind::kLimitExceeded, [&] { Evaluate(*store_, query); }), HasSubstr("--query-memory"));
    query.memory_bytes_max = 100'000'000;
    EXPECT_EQ(Evaluate(*store_, query).order.size(), 100);
  }
}

TEST_F(Engine, RefusesLabelsAndAnswersThatOutgrowTheBudget) {
  for (int i = 0; i < 100; ++i) Write("a", {{"l", std::to_string(i)}}, 0, 1, i);
  std::string replaced = "a";
  std::string joined = "a";
  for (int i = 0; i < 40; ++i) {
    replaced = fmt::format("label_replace({}, 'l', '$1$1$1$1', 'l', '(.*)')", replaced);
    joined = fmt::format("label_join({}, 'l', '', 'l', 'l', 'l', 'l')", joined);
  }
  const std::string spread =
      fmt::format("a * on () group_left (m) label_replace(vector(1), 'm', '{}', '', '')", std::string(50'000, 'x'));
  for (const std::string& text : {replaced, joined, spread, std::string("sum_over_time(vector(1)[1d:1ms])")}) {
    EXPECT_THAT(
        ErrorOf(ErrorKind::kLimitExceeded, [&] { Evaluate(*store_, {.text = text, .memory_bytes_max = 1'000'000}); }),
        HasSubstr("--query-memory"));
  }
}

// It would read a trillion samples.
TEST_F(Engine, ChargesOnlyTheSeriesThatTheAnswerKeeps) {
  Write("a", {{"l", "gone"}}, -9000, 1, 1);
  for (int i = 99; i >= 0; --i) Write("a", {{"l", fmt::format("k{:02}", i)}}, 0, 100, i);
  const auto first_labels = [&](Query query) {
    query.memory_bytes_max = 300'000;
    EXPECT_THAT(ErrorOf(ErrorKind::kLimitExceeded, [&] { Evaluate(*store_, query); }), HasSubstr("--query-memory"));
    query.series_max = 2;
    std::vector<std::string> shown;
    for (const Series& series : SeriesOf(Evaluate(*store_, query))) shown.push_back(series.labels.at("l"));
    return shown;
  };
  EXPECT_THAT(first_labels({"a", 0, 99'000, 1000}), ElementsAre("k00", "k01"));
  EXPECT_THAT(first_labels({"a > 10", 0, 99'000, 1000}), ElementsAre("k11", "k12"));
  EXPECT_THAT(first_labels({"a[2m]", 99'000}), ElementsAre("k00", "k01"));
  const std::vector<Series> ranked = SeriesOf(Evaluate(*store_, {.text = "sort_desc(a)", .series_max = 1}));
  ASSERT_EQ(ranked.size(), 1);
  EXPECT_EQ(ranked[0].labels.at("l"), "k99");
}

TEST_F(Engine, RefusesALargeAnswerBeforeItsMatrixIsMadeButNotASparseOne) {
  std::vector<Series> many(1000);
  for (size_t i = 0; i < many.size(); ++i) {
    many[i].labels = {{"__name__", "a"}, {"l", std::to_string(i)}};
    many[i].samples.Add(0, 1);
  }
  WriteSeries(*store_, many);
  // The whole matrix would be refused in other words.
  EXPECT_THAT(
      ErrorOf(ErrorKind::kLimitExceeded, [&] { Evaluate(*store_, {"a", 0, 10'000, 1, kMinuteMs, 50'000'000}); }),
      HasSubstr("the answer would pass"));
  EXPECT_EQ(Evaluate(*store_, {"a", 0, 5000, 1, /*lookback_ms=*/2, 100'000'000}).order.size(), many.size());
}

TEST_F(Engine, StopsAtItsTimeLimitOrWhenAbandoned) {
  const Query endless = {
      .text = "mad_over_time(vector(time())[30d:1s])", .end_ms = 11'000, .step_ms = 1, .features = {true}};
  Query query = endless;
  query.timeout_ms = 50;
  EXPECT_THAT(ErrorOf(ErrorKind::kTimeout, [&] { Evaluate(*store_, query); }), HasSubstr("timed out"));
  query = endless;
  query.is_abandoned = [asked = 0]() mutable { return ++asked == 20; };
  EXPECT_THAT(ErrorOf(ErrorKind::kCanceled, [&] { Evaluate(*store_, query); }), HasSubstr("canceled"));
}

TEST_F(Engine, ShowsTenAnnotationsOfAKindWithTheirPlaces) {
  for (int i = 0; i < 12; ++i) Write(fmt::format("m{}", i), {{"l", std::to_string(i)}}, 0, 3, i);
  const Result result = Evaluate(*store_, {"quantile(2,\n rate({l!=''}[1m]))", 2000});
  ASSERT_EQ(result.infos.size(), 11);
  EXPECT_EQ(result.infos[10], "2 more info annotations omitted");
  EXPECT_THAT(
      ResultJson(result),
      HasSubstr(
          R"x(},"warnings":["PromQL warning: quantile value should be between 0 and 1, got 2 (1:10)"],)x"
          R"x("infos":["PromQL info: metric might not be a counter, name does not end in _total/_sum/_count/_bucket: \"m0\" (2:7)",)x"));
}

TEST_F(Engine, CountsTheSeriesOfAllSelectorsAgainstTheBudget) {
  for (int i = 0; i < 100; ++i) Write("a", {{"l", std::to_string(i)}}, 0, 1, i);
  Query query = {.text = "sum(a)", .memory_bytes_max = 100'000};
  EXPECT_EQ(Evaluate(*store_, query).order.size(), 1);
  for (int i = 0; i < 50; ++i) query.text += fmt::format(R"( + sum(a{{l!="x{}"}}))", i);
  EXPECT_THAT(ErrorOf(ErrorKind::kLimitExceeded, [&] { Evaluate(*store_, query); }),
              ::testing::AllOf(HasSubstr("selectors pick"), HasSubstr("--query-memory")));
}

TEST_F(Engine, CountsTheSamplesScanned) {
  Write("a", {}, 1, 100, 1);
  const Result result = Evaluate(*store_, {"sum_over_time(a[50s])", 50'000, 100'000, 50'000});
  EXPECT_EQ(result.stats.samples(), 100);
  EXPECT_THAT(ResultJson(result, {.stats = true}), HasSubstr(R"("backends":{"cpu":{"samples":100,)"));
}

TEST_F(Engine, HonoursTheLookback) {
  Write("a", {}, 0, 1, 1);
  const auto rows = [&](int64_t time_ms, int64_t lookback_ms) {
    return Evaluate(*store_, {.text = "a", .start_ms = time_ms, .lookback_ms = lookback_ms}).order.size();
  };
  EXPECT_EQ(rows(999, 1000), 1);
  EXPECT_EQ(rows(1000, 1000), 0);
  EXPECT_EQ(rows(299'999, 0), 1);
  EXPECT_EQ(rows(300'000, 0), 0);
}

TEST_F(Engine, ReadsAtTheEdgesOfTime) {
  constexpr int64_t kFarMs = compute::kQueryMsMax / 2;
  Write("a", {}, 0, 3, 1);
  for (const char* text : {"a", "count_over_time(a[292y]) / 3", "sum(increase(a[292y] offset -1s)) + 1"}) {
    const std::vector<Series> answer = SeriesOf(Evaluate(*store_, {text, 2000 - kFarMs, 2000 + kFarMs, kFarMs}));
    ASSERT_EQ(answer.size(), 1) << text;
    EXPECT_THAT(answer[0].samples.times_ms, ElementsAre(2000));
    EXPECT_THAT(answer[0].samples.values, ElementsAre(1));
  }
  EXPECT_EQ(Evaluate(*store_, {.text = "a", .start_ms = kFarMs, .lookback_ms = compute::kQueryMsMax}).order.size(), 1);
}

}  // namespace
}  // namespace kiln::promql
