// Old samples become Parquet that others can read, in a folder or on S3, and queries cannot tell.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <csignal>
#include <random>

#include "base/error.h"
#include "model/sample.h"
#include "objects/test_minio.h"
#include "tiers.h"

namespace kiln::end_to_end {
namespace {

using testing::AllOf;
using testing::HasSubstr;

constexpr int64_t kRecentMs = kMidnightMs + 30 * kDayMs;
constexpr std::string_view kColdSamples = R"(kiln_tier_samples{tier="cold"})";

double CountOf(const SeriesBits& all) {
  double count = 0;
  for (const auto& [labels, samples] : all) count += samples.size();
  return count;
}

class ColdTierTest : public testing::Test {
 protected:
  Words Serve(Words flags = {}) const {
    flags.insert(flags.begin(), {"serve", "--data", data});
    return flags;
  }

  // Two metrics over three days, with values whose sums are exact.
  void WriteOld(Server& kiln, int64_t step_ms, int64_t shift_ms = 0) {
    TestSamples samples;
    for (int64_t time_ms = kMidnightMs + shift_ms; time_ms < kMidnightMs + 3 * kDayMs; time_ms += step_ms) {
      for (int id = 0; id < 5; ++id) {
        for (const char* metric : {"gpu:util", "watts"})
          samples.push_back({metric, id, time_ms, random() % 4000 / 4.0});
      }
    }
    Write(kiln.client(), samples);
    AddTo(old, samples);
  }

  // The first makes the old ones old.
  void WriteRecent(Server& kiln) {
    const TestSamples samples = {{"recent", 0, kRecentMs + static_cast<int64_t>(CountOf(recent)), 1}};
    Write(kiln.client(), samples);
    AddTo(recent, samples);
  }

  void DeleteSome(Server& kiln) {
    const int64_t from_ms = kMidnightMs + 20 * kHourMs;
    const int64_t to_ms = from_ms + kDayMs;
    Delete(kiln.client(), {{"match[]", R"(watts{id="1"})"}});
    Delete(kiln.client(),
           {{"match[]", R"({id="2"})"}, {"start", FormatRfc3339(from_ms)}, {"end", FormatRfc3339(to_ms)}});
    old.erase(LabelsOf("watts", 1));
    for (const char* metric : {"gpu:util", "watts"}) {
      std::erase_if(old[LabelsOf(metric, 2)],
                    [&](auto sample) { return sample.first >= from_ms && sample.first <= to_ms; });
    }
  }

  SeriesBits Everything() const {
    SeriesBits all = old;
    all.insert(recent.begin(), recent.end());
    return all;
  }

  void FlushAndExpectAll(Server& kiln) {
    EXPECT_EQ(AllSamples(kiln.client()), Everything());
    Flush(kiln.client());
    EXPECT_EQ(AllSamples(kiln.client()), Everything());
    EXPECT_EQ(OwnMetric(kiln.client(), kColdSamples), CountOf(old));
  }

  const TemporaryDirectory directory;
  const std::string data = directory.path() / "data";
  std::mt19937 random{1};
  SeriesBits old;
  SeriesBits recent;
};

TEST_F(ColdTierTest, DuckDbGetsWhatPromQlGets) {
  KILN_NEEDS_PEERS("duckdb");
  Server kiln(Serve());
  const auto expect_the_same = [&](std::string_view state) {
    SCOPED_TRACE(state);
    FlushAndExpectAll(kiln);
    EXPECT_EQ(SamplesInParquet(data + "/cold"), old);
    const auto rows =
        AskDuckDb(data + "/cold", "SELECT epoch_ms(day), metric, id, count(*), sum(value) FROM cold GROUP BY ALL");
    double count = 0;
    for (const Words& row : rows) {
      const auto ask = [&](std::string_view function) {
        const std::string query = fmt::format(R"({}_over_time({}{{id="{}"}}[1d]))", function, row.at(1), row.at(2));
        const SeriesBits answer = Query(kiln.client(), query, std::stoll(row.at(0)) + kDayMs - 1);
        return answer.empty() ? 0 : answer.begin()->second.begin()->second;
      };
      EXPECT_EQ(ask("count"), BitsOf(std::stod(row.at(3)))) << testing::PrintToString(row);
      EXPECT_EQ(ask("sum"), BitsOf(std::stod(row.at(4)))) << testing::PrintToString(row);
      count += std::stod(row.at(3));
    }
    EXPECT_EQ(count, CountOf(old));
  };
  WriteOld(kiln, 20 * kMinuteMs);
  WriteRecent(kiln);
  expect_the_same("spilled");
  WriteOld(kiln, 50 * kMinuteMs);
  expect_the_same("late samples, half of them repeats with other values");
  DeleteSome(kiln);
  expect_the_same("deleted");
  const double files = OwnMetric(kiln.client(), "kiln_cold_files");
  for (int64_t shift_ms = 1; shift_ms <= 6; ++shift_ms) {
    WriteOld(kiln, 7 * kHourMs, shift_ms);
    Flush(kiln.client());
  }
  expect_the_same("merged");
  EXPECT_LE(OwnMetric(kiln.client(), "kiln_cold_files"), 3 * files);
}

TEST_F(ColdTierTest, RetentionTakesTheFilesAndTheirFolders) {
  KILN_NEEDS_PEERS("duckdb");
  Server kiln(Serve({"--retention", "28d12h"}));
  WriteOld(kiln, kHourMs, 1);
  Write(kiln.client(), {{"recent", 0, kRecentMs - 10 * kDayMs, 1}});
  Flush(kiln.client());
  ASSERT_EQ(Env::System().List(data + "/cold").size(), 3);
  WriteRecent(kiln);
  Flush(kiln.client());
  for (auto& [labels, samples] : old) samples.erase(samples.begin(), samples.lower_bound(kMidnightMs + 36 * kHourMs));
  AddTo(old, {{"recent", 0, kRecentMs - 10 * kDayMs, 1}});
  EXPECT_EQ(SamplesInParquet(data + "/cold"), old);
  EXPECT_THAT(Env::System().List(data + "/cold"),
              testing::ElementsAre("day=2024-10-05", "day=2024-10-06", "day=2024-10-24"));
}

TEST_F(ColdTierTest, S3GivesTheSameAnswers) {
  KILN_NEEDS_PEERS("minio");
  objects::Minio minio;
  const ChildProcess::Options environment = {
      .environment = {"AWS_ENDPOINT_URL_S3=http://" + minio.address(), "AWS_REGION=us-east-1"}};
  Server kiln(Serve({"--cold", "s3://kiln/a prefix"}), environment);
  WriteOld(kiln, 20 * kMinuteMs);
  WriteRecent(kiln);
  FlushAndExpectAll(kiln);
  WriteOld(kiln, 50 * kMinuteMs);
  DeleteSome(kiln);
  kiln.CrashAndRestart();
  FlushAndExpectAll(kiln);
  EXPECT_EQ(minio.Keys().size(), OwnMetric(kiln.client(), "kiln_cold_files"));
  EXPECT_THAT(minio.Keys(), testing::Each(testing::MatchesRegex(R"(a prefix/day=2024-10-0[456]/metric=.*\.parquet)")));
  EXPECT_FALSE(std::filesystem::exists(data + "/cold"));
  EXPECT_EQ(kiln.Stop(SIGTERM), 0) << kiln.process().Errors();

  // The folder remembers where its cold files are.
  const Words count = {"query", "sum(count_over_time(watts[60d]))", "--data", data, "--format", "csv"};
  const Outcome outcome = RunKiln(count, environment);
  std::erase_if(old, [](const auto& series) { return series.first[0].second != "watts"; });
  EXPECT_THAT(outcome.output, testing::EndsWith(fmt::format(",{}\n", CountOf(old))));
  EXPECT_EQ(outcome.status, 0) << outcome.errors;
  EXPECT_EQ(RunKiln({"verify", "--data", data}, environment).status, 0);
  minio.Stop();
  EXPECT_EQ(RunKiln({"verify", "--data", data}, environment).status, 1);
  const Outcome failed = RunKiln(count, environment);
  EXPECT_THAT(failed.errors, HasSubstr("s3://kiln/a prefix/day="));
  EXPECT_EQ(failed.status, 1);
  EXPECT_EQ(failed.output, "");
}

TEST_F(ColdTierTest, AnOutageOfS3FailsOnlyWhatNeedsIt) {
  KILN_NEEDS_PEERS("minio");
  objects::Minio minio;
  Server kiln(Serve({"--cold", minio.Location()}));
  WriteOld(kiln, kHourMs);
  WriteRecent(kiln);
  Flush(kiln.client());
  minio.Stop();
  kiln.CrashAndRestart();

  WriteOld(kiln, 50 * kMinuteMs);
  DeleteSome(kiln);
  for (int restarts = 0; restarts < 2; ++restarts) {
    EXPECT_EQ(kiln.client().Post("/api/v1/admin/flush", "").status, 503);
    WriteRecent(kiln);
    EXPECT_EQ(Query(kiln.client(), R"({__name__=~".+"}[7d])", kRecentMs + kHourMs), recent);
    EXPECT_THAT(kiln.client().Get("/api/v1/label/__name__/values").body, HasSubstr("watts"));
    const server::Response cold = kiln.client().Get("/api/v1/query", {{"query", "watts[100y]"}});
    EXPECT_EQ(cold.status, 503);
    EXPECT_THAT(cold.body, AllOf(HasSubstr("s3://kiln/cold/day="), HasSubstr("connect")));
    EXPECT_GT(OwnMetric(kiln.client(), "kiln_blocks_to_spill"), 0);
    if (restarts == 0) kiln.CrashAndRestart();
  }

  minio.Resume();
  // Nobody asks for it.
  EXPECT_TRUE(Eventually([&] { return OwnMetric(kiln.client(), "kiln_blocks_to_spill") == 0; }));
  FlushAndExpectAll(kiln);
  EXPECT_EQ(minio.Keys().size(), OwnMetric(kiln.client(), "kiln_cold_files"));
}

TEST_F(ColdTierTest, AFrozenS3HoldsUpNeitherWritesNorTheEnd) {
  KILN_NEEDS_PEERS("minio");
  objects::Minio minio;
  Server kiln(Serve({"--cold", minio.Location()}));
  WriteOld(kiln, kHourMs);
  WriteRecent(kiln);
  minio.Freeze();
  std::atomic<bool> flush_ended = false;
  std::jthread flusher([&] {
    server::HttpClient client(kiln.url());
    EXPECT_THROW(Flush(client), Error);
    flush_ended = true;
  });
  ASSERT_TRUE(Eventually([&] { return OwnMetric(kiln.client(), "kiln_blocks_to_spill") > 0; }));
  WriteRecent(kiln);
  EXPECT_EQ(AllSamples(kiln.client()), Everything());
  EXPECT_FALSE(flush_ended);
  EXPECT_EQ(kiln.Stop(SIGINT), 0) << kiln.process().Errors();
}

}  // namespace
}  // namespace kiln::end_to_end
