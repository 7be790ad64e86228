#include "rules/manager.h"

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <re2/re2.h>

#include <latch>
#include <random>
#include <set>

#include "base/error.h"
#include "model/partial_write.h"
#include "rules/status_json.h"
#include "rules/testing.h"

namespace kiln::rules {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Pair;

constexpr int64_t kStepMs = 10 * kSecondMs;

std::string GroupYaml(std::string_view name, std::string_view rules, std::string_view keys = "") {
  return fmt::format("- {{name: {}, interval: 10s, {} rules: [{}]}}\n", name, keys, rules);
}

class RulesTest : public testing::Test, protected Bench {
 protected:
  RulesTest() { env.now_ms = 1'800'000'000'000; }

  void Apply(const std::string& groups) { manager->Apply(GroupsOf("groups:\n" + groups), settings); }
  void Start(const std::string& groups) {
    manager.emplace(options);
    Apply(groups);
  }
  void Step(int count = 1) {
    for (; count > 0; --count) {
      env.now_ms += kStepMs;
      manager->RunDue();
    }
  }
  // It holds from the next step on, for five minutes.
  void Set(const std::string& gpu, double value) { Put({{"__name__", "hot"}, {"gpu", gpu}}, env.now_ms + 1, value); }
  void Clear(const std::string& gpu) { Set(gpu, StaleMarker()); }
  std::map<std::string, double> Now(const std::string& query) { return Ask(query, env.now_ms); }
  RuleStatus Rule(size_t position = 0) const { return manager->status().at(0)->rules.at(position); }
  Alert OnlyAlert() const {
    const Alerts alerts = Rule().alerts;
    KILN_CHECK(alerts.size() == 1);
    return alerts.begin()->second;
  }

  Settings settings;
  std::optional<Manager> manager;
};

TEST_F(RulesTest, ARuleSeesWhatTheOnesBeforeItWrote) {
  Start(GroupYaml("g",
                  "{record: a, expr: hot * 2, labels: {gpu: '', unit: C}}, {record: b, expr: a + 1}, "
                  "{record: c, expr: 2 + 3}"));
  Set("0", 20);
  Step();
  EXPECT_THAT(Now("{__name__=~'a|b|c'}"),
              ElementsAre(Pair(R"(a{unit="C"})", 40), Pair(R"(b{unit="C"})", 41), Pair("c", 5)));
  Clear("0");
  Step();
  EXPECT_THAT(Now("{__name__=~'a|b|c'}"), ElementsAre(Pair("c", 5)));
}

TEST_F(RulesTest, AQueryOffsetMovesTheQueryAndItsSamples) {
  Start(GroupYaml("g", "{record: a, expr: hot}", "query_offset: 1m,"));
  Put({{"__name__", "hot"}}, env.now_ms - 2 * kMinuteMs, 1);
  Put({{"__name__", "hot"}}, env.now_ms, 2);
  Step();
  EXPECT_THAT(Ask("a", env.now_ms - kMinuteMs), ElementsAre(Pair("a", 1)));
}

TEST_F(RulesTest, AFailingRuleWritesNothingAndStopsNoOther) {
  Start(GroupYaml("g",
                  "{record: a, expr: hot, labels: {gpu: x}}, {alert: B, expr: hot, labels: {gpu: x}}, "
                  "{record: c, expr: hot}, {alert: D, expr: hot}, {record: e, expr: 'hot[1m]'}, {record: f, expr: 1}",
                  "limit: 1,"));
  Set("0", 1);
  Set("1", 1);
  Step();
  EXPECT_THAT(Rule(0).error, HasSubstr("same labelset after applying rule labels"));
  EXPECT_THAT(Rule(1).error, HasSubstr("same labelset after applying alert labels"));
  EXPECT_EQ(Rule(2).error, "exceeded limit of 1 with 2 series");
  EXPECT_EQ(Rule(3).error, "exceeded limit of 1 with 2 alerts");
  EXPECT_EQ(Rule(4).error, "rule result is not a vector or scalar");
  EXPECT_THAT(Now("{__name__=~'.|ALERTS'}"), ElementsAre(Pair("f", 1)));
  EXPECT_THAT(sent, IsEmpty());
  EXPECT_EQ(manager->status()[0]->counts.failures, 5);
  Clear("1");
  Step();
  for (size_t i = 0; i < 4; ++i) EXPECT_EQ(Rule(i).error, "");
}

TEST_F(RulesTest, ARuleThatALimitCutSaysSoAndStillEndsItsSeries) {
  struct Cutting : Sink {
    explicit Cutting(Sink& destination) : rest(destination) {}
    void Write(const Batch& batch) override {
      rest.Write(batch);
      if (!std::exchange(has_cut, true)) throw PartialWrite(ErrorKind::kLimitExceeded, "too many series", {}, {});
    }
    Sink& rest;
    bool has_cut = false;
  } cutting(store);
  options.sink = &cutting;
  Start(GroupYaml("g", "{record: a, expr: hot}"));
  Set("0", 1);
  Step();
  EXPECT_EQ(Rule().error, "too many series");
  EXPECT_EQ(Now("a").size(), 1);
  Clear("0");
  Step();
  EXPECT_THAT(Now("a"), IsEmpty());
  manager.reset();
}

TEST_F(RulesTest, AnAlertIsSentThoughTheDiskFails) {
  Start(GroupYaml("g", "{alert: Hot, expr: hot}"));
  Set("0", 1);
  store_env.FailOperations(0, 1000);
  env.FailOperations(0, 1000);
  Step();
  EXPECT_NE(Rule().error, "");
  EXPECT_EQ(sent.size(), 1);
  env.FailOperations(0, 0);
  Step();
  Start(GroupYaml("g", "{alert: Hot, expr: hot}"));
  EXPECT_EQ(OnlyAlert().fired_at_ms, sent[0].starts_at_ms);
}

TEST_F(RulesTest, SlotsAreSpreadAndAlignedAndMissedOnesCounted) {
  std::string groups;
  for (int i = 0; i < 8; ++i) groups += GroupYaml(fmt::format("g{}", i), fmt::format("{{alert: A{}, expr: 1}}", i));
  Start(groups);
  Step();
  std::set<int64_t> times_ms;
  for (const Notification& notification : sent) times_ms.insert(notification.starts_at_ms);
  EXPECT_EQ(times_ms.size(), 8);

  env.now_ms += 9 * kStepMs;
  Step();
  ASSERT_EQ(sent.size(), 16);
  EXPECT_EQ(sent.back().ends_at_ms, sent.back().starts_at_ms + 10 * kStepMs + 4 * kMinuteMs);
  EXPECT_EQ(manager->status()[0]->counts.missed_iterations, 9);
  EXPECT_EQ(manager->status()[0]->counts.iterations, 11);

  env.now_ms -= kDayMs;
  Step(2);
  EXPECT_EQ(manager->status()[0]->counts.iterations, 12);
}

TEST_F(RulesTest, AnAlertGoesThroughItsStates) {
  Start(GroupYaml("g",
                  "{alert: Hot, expr: hot, for: 20s, labels: {level: 'p{{ $labels.gpu }}'}, "
                  "annotations: {text: '{{ $value }}'}}"));
  Set("0", 90);
  Step(2);
  const int64_t active_at_ms = OnlyAlert().active_at_ms;
  EXPECT_THAT(Now("ALERTS"),
              ElementsAre(Pair(R"(ALERTS{alertname="Hot", alertstate="pending", gpu="0", level="p0"})", 1)));
  EXPECT_THAT(Now("ALERTS_FOR_STATE"), ElementsAre(Pair(testing::_, active_at_ms / 1000)));
  EXPECT_THAT(sent, IsEmpty());
  Set("0", 91);
  Step();
  EXPECT_THAT(Now("ALERTS"), ElementsAre(Pair(HasSubstr(R"(alertstate="firing")"), 1)));
  ASSERT_EQ(sent.size(), 1);
  EXPECT_EQ(sent[0].labels, (LabelSet{{"alertname", "Hot"}, {"gpu", "0"}, {"level", "p0"}}));
  EXPECT_EQ(sent[0].annotations, (LabelSet{{"text", "91"}}));
  EXPECT_EQ(sent[0].starts_at_ms, active_at_ms + 2 * kStepMs);
  EXPECT_EQ(sent[0].generator_url, "http://kiln.test/base/graph?g0.expr=hot&g0.tab=1");
  Clear("0");
  Step();
  EXPECT_THAT(Now("{__name__=~'ALERTS.*'}"), IsEmpty());
  ASSERT_EQ(sent.size(), 2);
  EXPECT_EQ(sent[1].ends_at_ms, active_at_ms + 3 * kStepMs);
}

// From the whole history, in steps: the step at which the alert that is active at its end began, if one is.
std::optional<int> ActiveSince(const std::vector<bool>& found, int for_steps, int keep_steps) {
  const int now = static_cast<int>(found.size()) - 1;
  for (int start = 0; start <= now; ++start) {
    if (!found[start]) continue;
    // It ends at its first gap while pending, or later at the first gap that is longer than `keep_steps`.
    int end = start;
    for (int gap = 0; end <= now; ++end) {
      gap = found[end] ? 0 : gap + 1;
      if (gap > (end <= start + for_steps ? 0 : keep_steps)) break;
    }
    if (end > now) return start;
    start = end;
  }
  return std::nullopt;
}

TEST_F(RulesTest, AlertsFollowTheOracleThroughReloadsAndPowerCuts) {
  for (uint64_t seed = 0; seed < 24; ++seed) {
    std::mt19937_64 random(seed);
    const int for_steps = static_cast<int>(seed % 4);
    const int keep_steps = static_cast<int>(seed / 4 % 3) * 2;
    const auto groups = [&] {
      return GroupYaml("g", fmt::format("{{alert: A{}, expr: hot * {}, for: {}0s, keep_firing_for: {}0s}}", seed,
                                        random() % 2, for_steps, keep_steps));
    };
    Start(groups());
    std::vector<bool> found;
    bool alertmanager_has_it = false;
    for (int step = 0; step < 120; ++step) {
      SCOPED_TRACE(fmt::format("seed {}, step {}", seed, step));
      // After a restart, only a finding is believed at once.
      const bool restarts = random() % 10 == 0;
      if (restarts) {
        env.CutPower(random);
        Start(groups());
      }
      if (random() % 10 == 0) Apply(groups());
      found.push_back(restarts || (step > 0 && found.back()) != (random() % 4 == 0));
      Set("0", found.back() ? 1 : StaleMarker());
      sent.clear();
      Step();

      const std::optional<int> since = ActiveSince(found, for_steps, keep_steps);
      const bool fires = since && step - *since >= for_steps;
      ASSERT_EQ(Rule().alerts.size(), since ? 1 : 0);
      if (since) {
        ASSERT_EQ((env.now_ms - OnlyAlert().active_at_ms) / kStepMs, step - *since);
        ASSERT_EQ(OnlyAlert().firing(), fires);
      }
      const std::string series = fmt::format("ALERTS{{alertname='A{}', alertstate='firing'}}", seed);
      ASSERT_EQ(Now(series).size(), fires ? 1 : 0);
      for (const Notification& notification : sent) alertmanager_has_it = notification.ends_at_ms > env.now_ms;
      ASSERT_EQ(alertmanager_has_it, fires);
    }
  }
}

TEST_F(RulesTest, AResolvedAlertIsRepeatedForAQuarterOfAnHour) {
  Start(GroupYaml("g", "{alert: Hot, expr: hot}"));
  Set("0", 1);
  Step();
  Clear("0");
  Step(200);
  EXPECT_EQ(std::ranges::count(sent, true, &Notification::resolved), 1 + kResolvedKeptMs / (kMinuteMs + kStepMs));
  EXPECT_THAT(env.List("/alerts"), IsEmpty());
}

TEST_F(RulesTest, ARestoredAlertWaitsForItsDataBeforeItResolves) {
  const std::string groups = GroupYaml("g", "{alert: Hot, expr: hot}");
  settings.scrape_interval_ms = 15 * kSecondMs;
  Start(groups);
  Set("0", 1);
  Step();
  env.now_ms += 30 * kMinuteMs;
  Start(groups);
  Step(5);
  ASSERT_EQ(sent.size(), 2);
  EXPECT_FALSE(sent[1].resolved);
  EXPECT_EQ(sent[1].starts_at_ms, sent[0].starts_at_ms);
  Step();
  EXPECT_TRUE(sent.back().resolved);
  EXPECT_THAT(Now("ALERTS"), IsEmpty());
}

TEST_F(RulesTest, KeepFiringForCountsOnAcrossARestart) {
  const std::string groups = GroupYaml("g", "{alert: Hot, expr: hot, keep_firing_for: 100s}");
  Start(groups);
  Set("0", 1);
  Step();
  Clear("0");
  Step(3);
  Start(groups);
  Step(7);
  EXPECT_TRUE(OnlyAlert().firing());
  Step();
  EXPECT_THAT(Rule().alerts, IsEmpty());
}

TEST_F(RulesTest, OnlyALongOutageOrDamageLosesTheAlerts) {
  const std::string rule = "{alert: Hot, expr: 1, for: 1d}";
  Start(GroupYaml("g", rule));
  Step(2 * kHourMs / kStepMs);
  const int64_t active_at_ms = OnlyAlert().active_at_ms;
  env.now_ms += 58 * kMinuteMs;
  Start("");
  Start(GroupYaml("renamed", rule));
  EXPECT_EQ(OnlyAlert().active_at_ms, active_at_ms);
  ASSERT_EQ(env.List("/alerts").size(), 1);

  const std::filesystem::path path = "/alerts/" + env.List("/alerts")[0];
  const std::string saved(env.Map(path)->bytes());
  for (size_t i = 0; i < saved.size(); i += 17) {
    std::string damaged = saved;
    damaged[i] ^= 1;
    env.Create(path)->Append(damaged);
    Start(GroupYaml("renamed", rule));
    EXPECT_THAT(Rule().alerts, IsEmpty());
  }
  env.Create(path)->Append(saved);
  env.now_ms += 61 * kMinuteMs;
  Start(GroupYaml("renamed", rule));
  EXPECT_THAT(Rule().alerts, IsEmpty());
}

TEST_F(RulesTest, ASaveThatIsCutShortLeavesTheOldAlertsOrTheNew) {
  std::mt19937_64 random(1);
  for (uint64_t failing = 0; failing < 24; ++failing) {
    const std::string groups = GroupYaml("g", fmt::format("{{alert: A{}, expr: 1, for: 10s}}", failing));
    Start(groups);
    Step();
    const int64_t active_at_ms = OnlyAlert().active_at_ms;
    env.FailOperations(failing % 6, 100);
    Step();
    env.CutPower(random);
    Start(groups);
    EXPECT_EQ(OnlyAlert().active_at_ms, active_at_ms);
  }
}

TEST_F(RulesTest, AReloadEndsTheSeriesOfWhatIsGoneAndNoOthers) {
  const std::string stays = GroupYaml("stays", "{record: a, expr: 1}");
  Start(stays +
        GroupYaml("changes", "{record: b, expr: 1}, {record: c, expr: 1}, {record: d, expr: 1, labels: {x: y}}") +
        GroupYaml("goes", "{record: e, expr: 1}, {alert: Gone, expr: 1}, {record: moves, expr: 1}"));
  Step();
  Apply(stays + GroupYaml("changes", R"({record: b, expr: 2}, {record: d, expr: 'hot{x="y"}'})") +
        GroupYaml("new", "{record: moves, expr: 2}"));
  Put({{"__name__", "hot"}, {"x", "y"}}, env.now_ms, 2);
  EXPECT_THAT(Ask("{__name__=~'e|ALERTS.*|moves'}", env.now_ms + 1), ElementsAre(Pair("moves", 1)));
  EXPECT_TRUE(manager->status().at(2)->timing.started_at_ms);
  Step();
  EXPECT_THAT(Now("{__name__=~'.|moves'}"),
              ElementsAre(Pair("a", 1), Pair("b", 2), Pair(R"(d{x="y"})", 2), Pair("moves", 2)));
  EXPECT_THAT(env.List("/alerts"), IsEmpty());
}

// Holds up every query until it is released.
struct SlowSource : compute::Source {
  explicit SlowSource(compute::Source& source, int queries) : inner(source), entered(queries) {}
  std::unique_ptr<compute::Snapshot> Open(std::span<const compute::Selection> selections,
                                          const compute::QueryLimits& limits) override {
    entered.count_down();
    released.wait();
    return inner.Open(selections, limits);
  }
  LabelTable Series(std::span<const compute::Selection> selections) override { return inner.Series(selections); }

  compute::Source& inner;
  std::latch entered;
  std::latch released{1};
};

TEST_F(RulesTest, GroupsRunAtOnceAndDoNotHoldUpTheStatus) {
  SlowSource slow(store, 2);
  options.source = &slow;
  options.threads = 2;
  Start(GroupYaml("a", "{record: a, expr: hot}") + GroupYaml("b", "{record: b, expr: hot}"));
  env.now_ms += kStepMs;
  slow.entered.wait();
  EXPECT_FALSE(manager->status().at(1)->timing.started_at_ms);
  slow.released.count_down();
  Apply("");
  EXPECT_THAT(manager->status(), IsEmpty());
  manager.reset();
}

TEST_F(RulesTest, TheTimeoutCoversTemplates) {
  options.query.timeout_ms = 1;
  Start(GroupYaml("g", "{alert: A, expr: 1, annotations: {a: '{{ range 1000000 }}{{ end }}'}}"));
  Step();
  EXPECT_THAT(Rule().error, HasSubstr("--query.timeout"));
}

TEST_F(RulesTest, TheStatusCanBeFilteredAndPaged) {
  Start(GroupYaml("a", "{record: r, expr: 1, labels: {l: x}}, {alert: A, expr: 1, labels: {l: '{{ 1 }}'}}") +
        GroupYaml("b", "{alert: B, expr: 1, labels: {l: x}}") + GroupYaml("c", "{record: s, expr: 1}"));
  std::string token;
  const auto names = [&](const RuleFilter& filter) {
    const std::string json = RulesJson(manager->status(), filter);
    if (!RE2::PartialMatch(json, R"re("groupNextToken":"(\w+)")re", &token)) token.clear();
    std::string all;
    std::string_view rest = json;
    for (std::string name; RE2::FindAndConsume(&rest, R"re("name":"(\w+)")re", &name);) all += name;
    return all;
  };
  EXPECT_EQ(names({}), "arAbBcs");
  EXPECT_EQ(names({.recording = false}), "aAbB");
  EXPECT_EQ(names({.names = {"s", "A"}}), "aAcs");
  EXPECT_EQ(names({.groups = {"b"}, .files = {"rules.yml"}}), "bB");
  EXPECT_EQ(names({.files = {"other.yml"}}), "");
  EXPECT_EQ(names({.selectors = {promql::ParseSelector("{l='x'}")}}), "arbB");
  EXPECT_EQ(names({.alerting = false, .group_limit = 1}), "ar");
  EXPECT_EQ(names({.alerting = false, .group_limit = 1, .group_token = token}), "cs");
  EXPECT_EQ(token, "");
  EXPECT_THAT(ErrorOf([&] { names({.group_limit = 1, .group_token = "x"}); }), HasSubstr("group_next_token"));
}

}  // namespace
}  // namespace kiln::rules
