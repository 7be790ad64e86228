#include "base/limits.h"

#include <absl/strings/str_split.h>

#include <map>
#include <random>
#include <set>
#include <thread>

#include "base/faulty_env.h"
#include "ingest/remote_write_sink.h"
#include "ingest/testing.h"
#include "model/partial_write.h"
#include "server/testing.h"
#include "storage/own_sink.h"

namespace kiln::server {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::StartsWith;

// A server's store and API, on a disk in RAM and with a clock that stands still.
class Limits : public testing::Test {
 protected:
  static constexpr int64_t kNowMs = 100 * kDayMs;

  Limits() {
    env.SetNowMs(kNowMs);
    Open({});
  }
  void Open(std::vector<storage::LiveRule> rules) {
    store.reset();
    api.Attach(store.emplace(storage::Options{
        .directory = "/data", .env = &env, .serves_clients = true, .spills = false, .live_rules = std::move(rules)}));
  }

  Response Post(const std::string& path, const std::string& body, const Fields& headers = {}) {
    return api.Handle({.method = "POST", .path = path, .headers = headers, .body = body});
  }
  // An event now for each of these pods.
  std::string Write(int first, int end) {
    std::string body;
    for (int pod = first; pod < end; ++pod) body += fmt::format(R"({{"region":"eu","pod":"p{}","v":1}})", pod) + '\n';
    return Shown(Post("/api/v1/events", body));
  }
  std::string Get(const std::string& path, const Fields& parameters = {}) {
    return api.Handle({.method = "GET", .path = path, .query = EncodeForm(parameters)}).body;
  }
  testing::AssertionResult Gives(const std::string& query, int value) {
    const std::string answer = Get("/api/v1/query", {{"query", query}});
    if (answer == Vector(std::to_string(env.NowMs() / kSecondMs), std::to_string(value)))
      return testing::AssertionSuccess();
    return testing::AssertionFailure() << answer;
  }
  void Pass(int64_t time_ms) { env.SetNowMs(env.NowMs() + time_ms); }

  FaultyEnv env;
  std::optional<storage::Store> store;
  Api api{{.env = &env}};
};

TEST_F(Limits, KnownSeriesGoOnWhenNewOnesAreRefusedAndTheLabelToBlameIsNamed) {
  const ScopedLimit limit(Limit::kActiveSeries, 10);
  const uint64_t refusals = RefusalsOf(Limit::kActiveSeries);
  EXPECT_EQ(Write(0, 8), "204 ");
  Pass(kSecondMs);
  EXPECT_THAT(Write(0, 13), AllOf(Fails(400, "bad_data", "stored 10 events (10 samples) and rejected 3"),
                                  HasSubstr("most values are pod (10), "), HasSubstr("raise --max-active-series")));
  Pass(kSecondMs);
  EXPECT_EQ(Write(0, 10), "204 ");
  EXPECT_TRUE(Gives("sum(count_over_time(v[1m]))", 28));
  EXPECT_THAT(Get("/api/v1/status/limits"),
              AllOf(HasSubstr(R"("activeSeries":10,)"),
                    HasSubstr(R"("labels":[{"name":"pod","values":10,"series":10,"metric":"v"},)"),
                    HasSubstr(fmt::format(R"({{"limit":"max-active-series","value":10,"unit":"count","refusals":{}}})",
                                          refusals + 3))));
  EXPECT_THAT(
      api.MetricsText(),
      AllOf(HasSubstr("\nkiln_active_series 10\n"),
            HasSubstr(fmt::format("\nkiln_limit_refusals_total{{limit=\"max-active-series\"}} {}\n", refusals + 3))));

  const uint64_t index_bytes = store->status().index_bytes;
  EXPECT_THAT(Write(100, 200), StartsWith("400"));
  EXPECT_EQ(store->status().index_bytes, index_bytes);
  storage::OwnSink own = storage::OwnSink::PastLimits(*store);
  ingest::DecodeEvents(R"({"kiln_up":1})", {.now_ms = env.NowMs()}, own);
  EXPECT_TRUE(Gives("sum(kiln_up)", 1));
}

TEST_F(Limits, SeriesThatEndOrAreDeletedMakeRoomButARestartDoesNot) {
  const ScopedLimit limit(Limit::kActiveSeries, 10);
  EXPECT_EQ(Write(0, 10), "204 ");
  store->Checkpoint();
  Open({});
  EXPECT_THAT(Write(10, 11), StartsWith("400"));
  const compute::Selection three = {{Matcher("pod", MatchOp::kRegex, "p[012]")}};
  store->Delete({&three, 1});
  EXPECT_EQ(Write(10, 13), "204 ");
  EXPECT_THAT(Write(13, 14), StartsWith("400"));
  Pass(kHourMs + 1);  // The last three are still in the head.
  EXPECT_THAT(Write(20, 30), HasSubstr("stored 7 events"));
}

TEST_F(Limits, WritersSideBySideGetExactlyTheSeriesThatFit) {
  const ScopedLimit limit(Limit::kActiveSeries, 150);
  {
    std::vector<std::jthread> writers(4);
    for (int i = 0; i < 4; ++i) {
      writers[i] = std::jthread([this, i] {
        for (int first = i * 30; first < i * 30 + 200; first += 10) Write(first, first + 20);
      });
    }
  }
  EXPECT_TRUE(Gives("count(v)", 150));
}

TEST_F(Limits, ASenderThatRetriesGetsAllOfItsSeriesInAndLiveWindowsCountThemOnce) {
  const ScopedLimit limit(Limit::kNewSeriesPerMinute, 60);
  Open({{.name = "w",
         .matchers = {Matcher("__name__", MatchOp::kEqual, "v")},
         .bin_ms = kHourMs,
         .window_ms = kHourMs}});
  EXPECT_THAT(Write(0, 100), AllOf(Fails(503, "unavailable", "raise --max-new-series"), HasSubstr("pod (60)")));
  EXPECT_TRUE(Gives("count(v)", 60));
  Pass(30 * kSecondMs);
  EXPECT_THAT(Write(0, 100), StartsWith("503"));
  EXPECT_TRUE(Gives("count(v)", 90));
  Pass(10 * kSecondMs);
  EXPECT_EQ(Write(0, 100), "204 ");
  EXPECT_TRUE(Gives("count(v)", 100));
  EXPECT_TRUE(Gives("sum(last_over_time(w_count[3h] offset -90m))", 100));
}

TEST_F(Limits, LiveWindowsAreNoWayAroundTheLimitsOnLabels) {
  Open({{.name = "w",
         .matchers = {Matcher("__name__", MatchOp::kEqual, "v")},
         .by = {"l"},
         .bin_ms = kHourMs,
         .window_ms = kHourMs,
         .drops_raw = true}});
  try {
    ingest::DecodeEvents(fmt::format(R"([{{"l":"a","v":1}}, {{"l":"{:x>20000}","v":1}}])", ""), {.now_ms = kNowMs},
                         *store);
    ADD_FAILURE();
  } catch (const PartialWrite& partial) {
    ASSERT_EQ(partial.losses.size(), 1);
    EXPECT_EQ(partial.losses[0].event, 1);
  }
  EXPECT_TRUE(Gives("sum(last_over_time(w_count[3h] offset -90m))", 1));
}

TEST_F(Limits, EveryProtocolStoresTheRestAndSaysWhatWasRefused) {
  const std::string value(16 << 10, 'x');
  const std::string events = fmt::format(R"([{{"l":"{0}","rw":1}}, {{"l":"{0}y","rw":1}}])", value);
  std::string body;
  ingest::RemoteWriteSink encoder([&](std::string_view encoded) { body = encoded; });
  ingest::DecodeEvents(events, {.now_ms = kNowMs}, encoder);
  const auto names_limit =
      HasSubstr("has a value of 16385 bytes, and the limit is 16384; raise --max-label-value-bytes");
  EXPECT_THAT(Shown(Post("/api/v1/write", body)), AllOf(StartsWith("400"), names_limit));
  EXPECT_THAT(Shown(Post("/write", fmt::format("m,l={0} f=1\nm,l={0}y f=1\nbad", value))),
              AllOf(StartsWith("400"), HasSubstr("partial write: stored 1 event (1 sample) and rejected 2; line 3"),
                    names_limit));
  const auto point = [](const std::string& text) {
    return fmt::format(
        R"({{"timeUnixNano":"{}000000","asInt":1,"attributes":[{{"key":"l","value":{{"stringValue":"{}"}}}}]}})",
        kNowMs, text);
  };
  EXPECT_THAT(
      Shown(Post(
          "/v1/metrics",
          fmt::format(
              R"({{"resourceMetrics":[{{"scopeMetrics":[{{"metrics":[{{"name":"otlp","gauge":{{"dataPoints":[{},{}]}}}}]}}]}}]}})",
              point(value), point(value + 'y')),
          {{"content-type", "application/json"}})),
      AllOf(StartsWith("200"), HasSubstr("rejectedDataPoints"), names_limit));
  EXPECT_TRUE(Gives("count({l!=''})", 3));

  using ingest::BytesField;
  const auto sample = [](int64_t time_ms) { return BytesField(2, ingest::VarintField(2, time_ms)); };
  const Response second = Post(
      "/api/v1/write",
      ingest::Snappy(BytesField(4, "") + BytesField(4, "__name__") + BytesField(4, "v") +
                     BytesField(5, BytesField(1, "\x01\x02") + sample(kNowMs + kDayMs) + sample(kNowMs + kDayMs + 1))),
      {{"content-type", "application/x-protobuf;proto=io.prometheus.write.v2.Request"}});
  EXPECT_THAT(Shown(second), Fails(400, "bad_data", "more than 1d in the future"));
  EXPECT_EQ(FindField(second.headers, "X-Prometheus-Remote-Write-Samples-Written"), "1");
}

TEST_F(Limits, TheSelectorsOfOneRequestShareTheLimitsOfAQuery) {
  const ScopedLimit regexes(Limit::kQueryRegexSize, 150);
  const ScopedLimit selectors(Limit::kQuerySelectors, 3);
  const auto ask = [&](const std::string& route, const std::string& selector, size_t count) {
    const Fields parameters(count, {route == "doctor" ? "watch" : "match[]", selector});
    return Shown(api.Handle(
        {.method = route == "rules" ? "GET" : "POST", .path = "/api/v1/" + route, .query = EncodeForm(parameters)}));
  };
  for (const char* route : {"series", "labels", "export", "rules", "doctor", "admin/tsdb/delete_series"}) {
    SCOPED_TRACE(route);
    EXPECT_THAT(ask(route, "v{a=~'x{100}'}", 1), StartsWith("20"));
    EXPECT_THAT(ask(route, "v{a=~'x{100}'}", 2), Fails(400, "bad_data", "--query.max-regex-size"));
    EXPECT_THAT(ask(route, "v", 4), Fails(400, "bad_data", "--query.max-selectors"));
  }
}

// The oracle takes the samples one by one.
TEST_F(Limits, ExactlyTheSamplesWithinTheLimitsAreStored) {
  constexpr size_t kSeriesMax = 60;
  const ScopedLimit series_limit(Limit::kActiveSeries, kSeriesMax);
  const ScopedLimit labels_limit(Limit::kLabels, 2);
  const ScopedLimit name_limit(Limit::kNameBytes, 3);
  const ScopedLimit value_limit(Limit::kLabelValueBytes, 4);
  const ScopedLimit future_limit(Limit::kFutureMs, 1000);
  std::mt19937 random(1);
  std::map<std::string, std::set<int64_t>> stored;
  for (int round = 0; round < 60; ++round) {
    Batch batch;
    std::vector<std::pair<uint32_t, uint32_t>> expected_losses;
    for (uint32_t event = 0, events = random() % 12; event < events; ++event) {
      const std::string name(1 + random() % 4, 'l');
      const std::string value(1 + random() % 5, 'x');
      std::vector<Label> labels = {{name, value}, {"a", "1"}, {"b", "1"}};
      labels.resize(random() % 4);
      const bool are_labels_good = labels.empty() || (labels.size() <= 2 && name.size() <= 3 && value.size() <= 4);
      std::string key;
      AppendLabelKey(labels, key);
      const int64_t time_ms = kNowMs + 990 + static_cast<int64_t>(random() % 12);
      uint32_t lost = 0;
      for (size_t fields = random() % 4; fields > 0; --fields) {
        const std::string metric(1 + random() % 4, 'm');
        batch.AddField(batch.metrics.Add(metric), 1);
        const bool has_place =
            stored.contains(metric + key) || (stored.size() < kSeriesMax && are_labels_good && metric.size() <= 3);
        if (has_place && time_ms <= kNowMs + 1000) {
          stored[metric + key].insert(time_ms);
        } else {
          ++lost;
        }
      }
      batch.EndEvent(batch.label_keys.Add(key), time_ms);
      if (lost > 0) expected_losses.emplace_back(event, lost);
    }
    std::vector<std::pair<uint32_t, uint32_t>> losses;
    try {
      store->Write(batch);
    } catch (const PartialWrite& partial) {
      for (const PartialWrite::Loss& loss : partial.losses) losses.emplace_back(loss.event, loss.samples);
    }
    ASSERT_EQ(losses, expected_losses) << round;
  }
  Open({});
  size_t samples = 0;
  for (const auto& [series, times] : stored) samples += times.size();
  EXPECT_EQ(stored.size(), kSeriesMax);
  EXPECT_EQ(store->status().series, kSeriesMax);
  EXPECT_EQ(store->status().tiers[0].samples, samples);
}

TEST(LimitsPage, HasEachLimitWithItsDefaultAndStatus) {
  const std::string page(Env::System().Map("docs/limits.md")->bytes());
  std::vector<std::string> listed;
  for (const std::string_view line : absl::StrSplit(page, '\n')) {
    const std::vector<std::string_view> cells = absl::StrSplit(line, " | ");
    if (line.starts_with("| `--") && cells.size() == 4)
      listed.push_back(fmt::format("{} {} {}", cells[0], cells[1], cells[2]));
  }
  std::vector<std::string> expected;
  for (const LimitFacts& facts : AllLimits()) {
    std::string usual = facts.usual == 0 ? "a share of the memory" : FormatLimit(facts.limit, facts.usual);
    if (facts.ram_divisor != 0) usual = fmt::format("RAM / {}, at least {}", facts.ram_divisor, usual);
    expected.push_back(
        fmt::format("| `--{}` {} {}", facts.flag, usual, facts.status == 0 ? "none" : std::to_string(facts.status)));
  }
  EXPECT_THAT(listed, testing::ElementsAreArray(expected));
}

}  // namespace
}  // namespace kiln::server
