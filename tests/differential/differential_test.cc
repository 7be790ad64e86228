// Asks a real Prometheus and the real `kiln serve` the same random queries, over the same remotely written series. The
// oracle says how far two right answers may lie apart, and both are held to it. KILN_SEED tries other cases, and
// KILN_QUERIES sets how many.

#include <fmt/format.h>
#include <gtest/gtest.h>
#include <re2/re2.h>

#include <algorithm>
#include <map>

#include "peers.h"
#include "promql/literals.h"
#include "promql/printer.h"
#include "promql/testing/awkward_fleet.h"
#include "promql/testing/oracle/oracle.h"
#include "promql/testing/random_query.h"
#include "remote_promql.h"
#include "storage/test_setting.h"

namespace kiln::promql {
namespace {

using server::HttpClient;

constexpr int kFaultsMax = 10;

// Where the peer, Prometheus 3.5, is known to differ from 3.14. Kiln is held to the oracle on these queries too, and
// annotations are compared only once all values agree.
struct Exclusion {
  std::string_view reason;
  std::string_view query;  // A regex that finds the cause in the query's text,
  std::string_view fault;  // and one that finds its effect in the disagreement.
};

constexpr Exclusion kExclusions[] = {
    {"3.5 lacks the function",
     R"(first_over_time|histogram_quantiles|(min|max)_of|(step|range)\(|(^|[^@ ]|[^@] )(start|end)\()", "parse error"},
    {"its natural order has no place for a missing label", "sort_by_label.*'(region|le)'", "out of order"},
    {"3.5 does not warn of sorting a range query", "sort", "expected PromQL warning: sort"},
    {"3.5 counts matches after a comparison has filtered them", "[<>=] ", "expected it to fail with: multiple matches"},
    {"3.5 does not merge relabelled series that take turns", "label_", "failed with: vector cannot contain"},
    {"3.5 does not merge negated series that take turns", R"(\(-)", "failed with: vector cannot contain"},
    {"3.5 evaluates the aggregation of a pinned vector once, even if its parameter varies",
     R"((k|quantile) (by|without)? ?(\([^)]*\))? \(\(time.* @ )", ""},
    {"3.5 passes over NaN in mad_over_time", "mad_over_time", ""},
    {"3.5 starts the first bucket of histogram_fraction at -Inf", "histogram_fraction", ""},
    {"3.5 mixes up info series that come and go, and drops what it should leave alone", R"(info\()", ""},
};

const Exclusion* FindExclusion(const std::string& query, const std::string& fault) {
  const auto* found = std::ranges::find_if(kExclusions, [&](const Exclusion& exclusion) {
    return RE2::PartialMatch(query, RE2(exclusion.query)) && RE2::PartialMatch(fault, RE2(exclusion.fault));
  });
  return found == std::end(kExclusions) ? nullptr : found;
}

end_to_end::Words PrometheusFlags() {
  return {"--web.enable-remote-write-receiver", "--enable-feature=promql-experimental-functions,promql-duration-expr"};
}

class PrometheusSubject : public Subject {
 public:
  void Clear() override { prometheus_.reset(); }
  void Load(std::span<const Series> series) override { Write(client(), series, {0, kDayMs}); }
  Answer Ask(const Query& query) override { return promql::Ask(client(), query); }

 private:
  HttpClient& client() {
    if (!prometheus_) prometheus_.emplace("storage: {tsdb: {out_of_order_time_window: 1d}}", PrometheusFlags());
    return prometheus_->client();
  }

  std::optional<end_to_end::Prometheus> prometheus_;
};

TEST(OwnScripts, HoldInPrometheus) {
  KILN_NEEDS_PEERS("prometheus");
  PrometheusSubject prometheus;
  for (const std::filesystem::path& script : ScriptsAt(kOwnScripts)) {
    if (script.filename() == "newer_than_3_5.test") continue;
    const ScriptOutcome outcome = RunScriptsAt(script, prometheus, Repeats::kNone);
    for (const std::string& failure : outcome.failures) ADD_FAILURE() << failure;
    EXPECT_GT(outcome.passed, 0) << script;
  }
}

class Differential : public ::testing::Test {
 protected:
  void SetUp() override {
    KILN_NEEDS_PEERS("prometheus");
    prometheus_.emplace("", PrometheusFlags());
  }

  // Whether the fault, if there is one, has a known reason.
  bool IsExcused(const std::string& query, const std::string& fault) {
    const Exclusion* exclusion = fault.empty() ? nullptr : FindExclusion(query, fault);
    if (exclusion != nullptr) ++excluded_[exclusion->reason];
    return fault.empty() || exclusion != nullptr;
  }

  void ExpectFewExclusions(uint32_t queries) const {
    uint32_t total = 0;
    for (const auto& [reason, count] : excluded_) {
      fmt::print("{} of {} queries not held against Prometheus: {}\n", count, queries, reason);
      total += count;
    }
    EXPECT_LT(total, queries / 3);
  }

  Dice dice_{Setting("KILN_SEED", 0)};
  std::optional<end_to_end::Prometheus> prometheus_;
  std::map<std::string_view, uint32_t> excluded_;
};

TEST_F(Differential, RandomQueriesHaveTheSameAnswers) {
  const TemporaryDirectory data;
  end_to_end::Server kiln({"serve", "--data", data.path(), "--enable-feature=promql-experimental-functions"});
  const std::vector<Series> fleet = MakeAwkwardFleet(kShape, dice_);
  const int64_t sealed_ms = kShape.times.max_ms - kHourMs;
  Write(prometheus_->client(), fleet, {kStartMs - kMinuteMs, kShape.times.max_ms + kMinuteMs});
  Write(kiln.client(), fleet, {kStartMs - kMinuteMs, sealed_ms});
  ASSERT_EQ(kiln.client().Post("/api/v1/admin/flush", "").status, 204);
  Write(kiln.client(), fleet, {sealed_ms + 1, kShape.times.max_ms + kMinuteMs});

  const uint32_t queries = Setting("KILN_QUERIES", 600);
  oracle::Tally tally;
  int faults = 0;
  for (uint32_t i = 0; i < queries && faults < kFaultsMax; ++i) {
    const auto [query, plain] = MakeRandomQuery(kShape.times, dice_);
    const oracle::Outcome outcome = oracle::Evaluate(fleet, plain);
    tally.Add(outcome);
    const std::string ours = oracle::FindFault(outcome, [&] { return Ask(kiln.client(), query); });
    const std::string theirs = oracle::FindFault(outcome, [&] { return Ask(prometheus_->client(), query); });
    if (IsExcused(query.text, theirs) && ours.empty()) continue;
    ++faults;
    ADD_FAILURE() << fmt::format("{}\nKiln: {}\nPrometheus: {}", Describe(query), ours.empty() ? "as the oracle" : ours,
                                 theirs.empty() ? "as the oracle" : theirs);
  }
  fmt::print("{}\n", tally.Describe());
  EXPECT_TRUE(tally.IsTelling());
  ExpectFewExclusions(queries);
}

TEST_F(Differential, RandomQueriesArePrettifiedAlike) {
  constexpr std::string_view kDataField = R"("data":)";
  const uint32_t queries = Setting("KILN_QUERIES", 1000);
  for (uint32_t i = 0; i < queries && !HasFailure(); ++i) {
    const std::string query = MakeRandomQuery(kShape.times, dice_).query.text;
    const server::Response reply = prometheus_->client().PostForm("/api/v1/format_query", {{"query", query}});
    if (reply.status != 200) {
      EXPECT_TRUE(IsExcused(query, reply.body)) << query << '\n' << reply.body;
      continue;
    }
    // PromQL's strings have all of the escapes that Prometheus puts in JSON.
    std::string_view data = reply.body;
    data.remove_prefix(data.find(kDataField) + kDataField.size());
    EXPECT_EQ(PrettifyQuery(query), ConsumeString(data, Place())) << query;
  }
  ExpectFewExclusions(queries);
}

}  // namespace
}  // namespace kiln::promql
