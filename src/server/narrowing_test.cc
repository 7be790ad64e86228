// A narrowed token, on a server that holds every tenant's series, against a server that holds only its own and knows
// no tokens. KILN_SEED tries other cases.

#include <absl/strings/str_replace.h>
#include <re2/re2.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <map>
#include <set>

#include "access/testing.h"
#include "base/faulty_env.h"
#include "promql/testing/awkward_fleet.h"
#include "promql/testing/random_query.h"
#include "server/routes.h"
#include "server/testing.h"
#include "sim/troubled_fleet.h"
#include "storage/test_setting.h"

namespace kiln::server {
namespace {

using promql::Dice;

constexpr int64_t kMidnightMs = 20'000 * kDayMs;
constexpr TimeRange kSharedTimes = {kMidnightMs - 40 * kMinuteMs, kMidnightMs + 40 * kMinuteMs};

// A selector, and the same said plainly. It is given the series' labels, where a missing one is empty.
struct Tenancy {
  std::string_view selector;
  bool (*owns)(promql::LabelSet labels);
};
const std::array<Tenancy, 3> kTenancies = {{
    {R"({region="r0"})", [](promql::LabelSet labels) { return labels["region"] == "r0"; }},
    {R"({instance=~"h[01]",gpu!="1"})",
     [](promql::LabelSet labels) {
       return (labels["instance"] == "h0" || labels["instance"] == "h1") && labels["gpu"] != "1";
     }},
    {R"({__name__!~"counter|.*_TEMP",job!="",region!="r1"})",
     [](promql::LabelSet labels) {
       const std::string& name = labels["__name__"];
       return name != "counter" && !name.ends_with("_TEMP") && !labels["job"].empty() && labels["region"] != "r1";
     }},
}};

std::vector<promql::Series> MakeTenantsSeries(Dice& dice) {
  std::vector<promql::Series> all =
      promql::MakeAwkwardFleet({.hosts = 4, .gpus_per_host = 2, .times = kSharedTimes, .interval_ms_min = 5000}, dice);
  const sim::TroubledFleet gpus(
      {.gpus = 24, .history = kSharedTimes, .seed = static_cast<uint64_t>(dice.Between(1, 1000)), .is_showcase = true},
      15 * kSecondMs, kMinuteMs);
  std::map<std::string, size_t> hosts;
  for (size_t i = 0; i < gpus.series().size(); ++i) {
    promql::Series& series = all.emplace_back(promql::LabelSet{{"__name__", gpus.series()[i].metric}});
    ForEachLabel(gpus.series()[i].label_key, [&](Label label) { series.labels.emplace(label.name, label.value); });
    const size_t host = hosts.emplace(series.labels["Hostname"], hosts.size()).first->second;
    series.labels["region"] = fmt::format("r{}", host);
    series.labels["instance"] = fmt::format("h{}", host);
    gpus.Read(i, kSharedTimes, series.samples);
  }
  // A stranger with a label and a metric of its own, and with the oldest and the newest sample.
  all.push_back(
      {{{"__name__", "merger_plans"}, {"region", "r1"}, {"target", "acme"}},
       {{kSharedTimes.min_ms - dice.Between(1, 3 * kDayMs), kSharedTimes.max_ms + dice.Between(1, 3 * kDayMs)},
        {1, 2}}});
  return all;
}

// A server in RAM.
class TenantsServer {
 public:
  TenantsServer(std::span<const promql::Series> series, std::shared_ptr<access::Keyring> keyring)
      : api_(
            {.env = &env_, .features = {.experimental_functions = true}, .guard = {std::move(keyring)}, .threads = 1}) {
    env_.SetNowMs(kMidnightMs + 5 * kDayMs);
    api_.Attach(store_.emplace(options_));
    promql::WriteSeries(*store_, series);
    for (const promql::Series& one : series) {
      api_.metadata().Record(one.labels.at("__name__"), MetricType::kGauge, "Help.", "");
    }
  }

  void MoveTo(compute::Tier tier) {
    if (tier == compute::Tier::kCold) {
      options_.warm_bytes = 0;
      api_.Attach(store_.emplace(options_));
    }
    if (tier != compute::Tier::kHead) store_->Flush();
    const storage::Status status = store_->status();
    for (size_t i = 0; i < compute::kTiers; ++i) EXPECT_EQ(status.tiers[i].samples > 0, i == static_cast<size_t>(tier));
    EXPECT_EQ(status.blocks_to_spill, 0U);
  }

  // Without the times that the work took.
  std::string Answer(std::string_view path, const Fields& parameters, const std::string& secret = "") {
    static const RE2 kTimings(R"re("(seconds|evalTotalTime|execTotalTime)":[^,}]*)re");
    const Request request = {"GET", std::string(path), EncodeForm(parameters), {{"authorization", "Bearer " + secret}}};
    const Response response = api_.Handle(request);
    std::string text = Shown(response);
    if (response.stream) response.stream([&](std::string_view bytes) { text += bytes; });
    RE2::GlobalReplace(&text, kTimings, "");
    return text;
  }

 private:
  FaultyEnv env_;
  storage::Options options_ = {
      .directory = "/data", .env = &env_, .threads = 1, .partitions = 2, .works_in_background = false};
  std::optional<storage::Store> store_;
  Api api_;
};

// Empty if there is none. Where a store cuts its pages depends on all its series, and so do the last digits of a sum.
std::string FirstDifference(const std::string& seen, const std::string& expected) {
  for (size_t left = 0, right = 0; left < seen.size() || right < expected.size();) {
    const auto [at_seen, at_expected] =
        std::mismatch(seen.begin() + left, seen.end(), expected.begin() + right, expected.end());
    if (at_seen == seen.end() && at_expected == expected.end()) break;
    const size_t same = at_seen - seen.begin() - left;
    const size_t number = std::string_view(seen).substr(left, same).find_last_not_of("0123456789.-") + 1;
    char* seen_end = nullptr;
    char* expected_end = nullptr;
    const double one = std::strtod(&seen[left + number], &seen_end);
    const double other = std::strtod(&expected[right + number], &expected_end);
    const bool is_long = std::max(seen_end - &seen[left + number], expected_end - &expected[right + number]) > 14;
    if (!is_long || !(std::abs(one - other) <= 1e-9 * std::abs(one)) ||
        std::max(seen_end - &seen[left], expected_end - &expected[right]) <= static_cast<ptrdiff_t>(same)) {
      const size_t from = same - std::min<size_t>(same, 200);
      return fmt::format("{}\ninstead of\n{}", seen.substr(left + from, 400), expected.substr(right + from, 400));
    }
    left = seen_end - seen.data();
    right = expected_end - expected.data();
  }
  return "";
}

struct Question {
  std::string pattern;
  Fields parameters;
  std::string segment;
};

std::vector<Question> MakeQuestions(Dice& dice) {
  std::vector<Question> questions;
  for (int i = 0; i < 40; ++i) {
    const promql::Query query = promql::MakeRandomQuery(kSharedTimes, dice).query;
    questions.push_back({query.step_ms ? "/api/v1/query_range" : "/api/v1/query",
                         {{"query", query.text},
                          {"time", FormatRfc3339(query.start_ms)},
                          {"start", FormatRfc3339(query.start_ms)},
                          {"end", FormatRfc3339(query.end_ms)},
                          {"step", FormatDuration(query.step_ms.value_or(1))},
                          {"stats", "all"}}});
  }
  // Every route that shows series gets the same parameters, so a new one is covered unasked.
  for (const Route& route : Routes()) {
    if (route.access != Access::kRead) continue;
    const std::string pattern(route.pattern);
    questions.push_back({pattern, {}, dice.Pick({"__name__", "region", "target"})});
    const std::string selector = dice.Pick({R"({region="r1"})", R"({gpu=~"0|1"})", R"({region=~".+",gpu!~"[1-7]"})"});
    for (const std::string& match : {selector, std::string(R"({instance="h0",gpu="0"})")}) {
      const int64_t end_ms = kSharedTimes.max_ms - dice.Between(0, 30 * kMinuteMs);
      questions.push_back({pattern,
                           {{"match[]", match},
                            {"query", fmt::format("count by (__name__, region) ({})", match)},
                            {"a", match},
                            {"time", FormatRfc3339(end_ms)},
                            {"start", FormatRfc3339(kSharedTimes.min_ms + dice.Between(0, 30 * kMinuteMs))},
                            {"end", FormatRfc3339(end_ms)},
                            {"step", "10m"},
                            {"format", dice.Pick({"csv", "parquet", "arrow"})}},
                           dice.Pick({"__name__", "region", "instance"})});
    }
  }
  return questions;
}

TEST(NarrowedToken, SeesWhatAServerWithOnlyItsSeriesWouldShow) {
  Dice dice(Setting("KILN_SEED", 0));
  const std::vector<promql::Series> all = MakeTenantsSeries(dice);
  const access::TestTokens tokens;
  TenantsServer shared(all, tokens.NewKeyring());
  const std::string wide_secret = tokens.Add("wide", "read");
  std::vector<std::pair<std::string, std::unique_ptr<TenantsServer>>> tenants;
  for (const Tenancy& tenancy : kTenancies) {
    std::vector<promql::Series> own;
    std::ranges::copy_if(all, std::back_inserter(own), [&](const auto& series) { return tenancy.owns(series.labels); });
    tenants.emplace_back(tokens.Add(std::to_string(tenants.size()), "read", tenancy.selector),
                         std::make_unique<TenantsServer>(own, nullptr));
  }

  std::set<std::string> answered;
  std::set<std::string> narrowed;
  for (const compute::Tier tier : {compute::Tier::kHead, compute::Tier::kWarm, compute::Tier::kCold}) {
    shared.MoveTo(tier);
    for (const auto& [secret, alone] : tenants) {
      alone->MoveTo(tier);
      for (const auto& [pattern, parameters, segment] : MakeQuestions(dice)) {
        const std::string path = absl::StrReplaceAll(pattern, {{"*", segment}});
        const std::string seen = shared.Answer(path, parameters, secret);
        EXPECT_EQ(FirstDifference(seen, alone->Answer(path, parameters)), "")
            << compute::kTierNames[static_cast<size_t>(tier)] << ' ' << path << testing::PrintToString(parameters);
        if (!seen.starts_with("200")) continue;
        answered.insert(pattern);
        if (!narrowed.contains(pattern) && seen != shared.Answer(path, parameters, wide_secret))
          narrowed.insert(pattern);
      }
    }
  }

  // Or the above would have shown nothing.
  const std::set<std::string_view> without_series = {"/api/v1/check_query", "/api/v1/format_query",
                                                     "/api/v1/query_exemplars", "/api/v1/status/buildinfo",
                                                     "/api/v1/alerts"};
  for (const Route& route : Routes()) {
    if (route.access != Access::kRead) continue;
    EXPECT_TRUE(answered.contains(std::string(route.pattern))) << route.pattern;
    EXPECT_NE(narrowed.contains(std::string(route.pattern)), without_series.contains(route.pattern)) << route.pattern;
  }
}

}  // namespace
}  // namespace kiln::server
