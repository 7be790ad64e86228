#include "rules/sharing.h"

#include <gmock/gmock.h>

#include <array>
#include <random>
#include <set>

#include "base/error.h"
#include "rules/shared_state.h"
#include "rules/status_json.h"
#include "rules/testing.h"

namespace kiln::rules {
namespace {

constexpr int64_t kSharedStepMs = 10 * kSecondMs;
constexpr std::string_view kSharedRules = R"(groups:
- {name: g, interval: 10s, rules: [{alert: Hot, expr: hot > 80, for: 30s, keep_firing_for: 20s}, {record: r, expr: hot}]}
)";

// Who has all duties, and what they have saved.
struct Commons {
  void GiveTo(int node) {
    holder = node;
    ++term;
  }

  int holder = 0;
  int64_t term = 1;
  bool is_down = false;
  std::map<std::string, std::string, std::less<>> saved;
};

class TestSharing : public Sharing {
 public:
  TestSharing(Commons& commons, int node) : commons_(commons), node_(node) {}

  std::optional<int64_t> TermOf(std::string_view /*duty*/) const override {
    return commons_.holder == node_ ? std::optional(commons_.term) : std::nullopt;
  }
  void Save(std::string_view duty, std::string_view bytes) override { Saved(duty) = bytes; }
  std::string Load(std::string_view duty) override { return Saved(duty); }

 private:
  std::string& Saved(std::string_view duty) {
    if (commons_.is_down) throw Error(ErrorKind::kUnavailable, "no broker");
    return commons_.saved[std::string(duty)];
  }

  Commons& commons_;
  int node_;
};

class SharedRules : public testing::Test, protected Bench {
 protected:
  SharedRules() {
    env.now_ms = 1'800'000'000'000;
    for (size_t node = 0; node < managers.size(); ++node) Start(node);
  }

  void Start(size_t node) {
    options.sharing = &sharings.at(node);
    managers.at(node).emplace(options).Apply(GroupsOf(kSharedRules), {});
  }
  void Step(double hot) {
    Put({{"__name__", "hot"}}, env.now_ms + 1, hot);
    env.now_ms += kSharedStepMs;
    for (std::optional<Manager>& manager : managers) manager->RunDue();
  }
  std::string AlertsSeenBy(size_t node) {
    const std::array reports = {ReportOf(managers[0]->status()), ReportOf(managers[1]->status())};
    return AlertsJson(StatusOfCluster(managers.at(node)->status(), reports, sharings.at(node), 0), {});
  }

  Commons commons;
  std::array<TestSharing, 2> sharings = {TestSharing(commons, 0), TestSharing(commons, 1)};
  std::array<std::optional<Manager>, 2> managers;
};

// A move may repeat a notification, as a resend does, and may hold an alert a little longer. So heat comes in spells,
// and a node keeps the duty from the end of a spell until the alert has resolved.
TEST_F(SharedRules, NodesThatTakeTurnsActAsOne) {
  Bench alone;
  alone.env.now_ms = env.now_ms.load();
  Manager single(alone.options);
  single.Apply(GroupsOf(kSharedRules), {});
  std::mt19937 random(7);
  for (int step = 0; step < 200; ++step) {
    const double hot = step % 20 < 12 ? 90 : 50;
    if (hot > 80 && random() % 3 == 0) {
      const int before = commons.holder;
      commons.GiveTo(1 - before);
      if (random() % 2 == 0) Start(before);
      EXPECT_EQ(AlertsSeenBy(commons.holder), AlertsJson(single.status(), {})) << step;
    }
    Step(hot);
    alone.Put({{"__name__", "hot"}}, alone.env.now_ms + 1, hot);
    alone.env.now_ms += kSharedStepMs;
    single.RunDue();
    for (const size_t node : {0, 1}) EXPECT_EQ(AlertsSeenBy(node), AlertsJson(single.status(), {})) << step;
    EXPECT_TRUE(managers.at(1 - commons.holder)->status().at(0)->is_elsewhere);
    const std::string all = "{__name__=~'r|ALERTS.*'}";
    EXPECT_EQ(Ask(all, env.now_ms), alone.Ask(all, env.now_ms)) << step;
  }
  const auto distinct = [](const std::vector<Notification>& notifications) {
    std::set<std::pair<int64_t, int64_t>> spans;
    for (const Notification& one : notifications) spans.emplace(one.starts_at_ms, one.resolved ? one.ends_at_ms : 0);
    return spans;
  };
  EXPECT_EQ(distinct(sent), distinct(alone.sent));
  EXPECT_EQ(distinct(sent).size(), 20);
}

TEST_F(SharedRules, AGapInTheDataAfterAMoveResolvesNothing) {
  for (int i = 0; i < 4; ++i) Step(90);
  commons.GiveTo(1);
  for (int i = 0; i < 4; ++i) Step(StaleMarker());
  Step(90);
  ASSERT_FALSE(sent.empty());
  for (const Notification& one : sent) {
    EXPECT_FALSE(one.resolved);
    EXPECT_EQ(one.starts_at_ms, sent.front().starts_at_ms);
  }
}

TEST_F(SharedRules, ANodeThatCannotReadTheAlertsKeepsThoseOfItsLastTerm) {
  for (int i = 0; i < 4; ++i) Step(90);
  const std::string before = AlertsSeenBy(0);
  EXPECT_THAT(before, testing::HasSubstr("firing"));
  commons.GiveTo(-1);
  Step(90);
  commons.GiveTo(0);
  commons.is_down = true;
  Step(90);
  EXPECT_EQ(AlertsSeenBy(0), before);
}

TEST(NameDuties, TellsNamesakesApartWhereverTheirFilesLie) {
  std::vector<GroupDefinition> here = {{.file = "/a/1.yml", .name = "g"}, {.file = "/a/2.yml", .name = "g"}};
  std::vector<GroupDefinition> there = {{.file = "/b/1.yml", .name = "g"}, {.file = "/b/2.yml", .name = "g"}};
  NameDuties(here);
  NameDuties(there);
  EXPECT_NE(here[0].duty, here[1].duty);
  EXPECT_EQ(here[1].duty, there[1].duty);
}

}  // namespace
}  // namespace kiln::rules
