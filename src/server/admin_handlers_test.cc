#include <fmt/format.h>
#include <gmock/gmock.h>
#include <re2/re2.h>

#include "base/faulty_env.h"
#include "compute/emulated_accelerator.h"
#include "compute/shards/sharded_accelerator.h"
#include "server/testing.h"

namespace kiln::server {
namespace {

using testing::AllOf;
using testing::HasSubstr;

// Two series, each with a sample at noon on days 0, 1 and 20 of the epoch. The first two days are cold.
class AdminTest : public testing::Test {
 protected:
  AdminTest() {
    api.Attach(store);
    for (const int day : {0, 1, 20}) {
      for (const int gpu : {0, 1}) Write(gpu, day * 86'400 + 43'200, 1 << (day % 9 * 2 + gpu));
    }
    EXPECT_EQ(Post("admin/flush"), "204 ");
  }

  std::string Post(std::string_view route, const Fields& parameters = {}, std::string method = "POST") {
    return Shown(api.Handle(
        {.method = std::move(method), .path = fmt::format("/api/v1/{}", route), .body = EncodeForm(parameters)}));
  }
  void Write(int gpu, int64_t seconds, int value) {
    const std::string event = fmt::format(R"({{"ts": {}, "gpu": {}, "util": {}}})", seconds, gpu, value);
    EXPECT_EQ(Shown(api.Handle({.method = "POST", .path = "/api/v1/events", .body = event})), "204 ");
  }
  // Each sample is another power of two, so their sum says which there are.
  std::string Sum(std::string_view range = "30d") {
    return Post("query", {{"query", fmt::format("sum(sum_over_time(util[{}]))", range)}, {"time", "1800000"}});
  }
  static std::string Is(int sum) { return "200 " + Vector("1800000", std::to_string(sum)); }

  double Metric(std::string_view name) {
    const std::string text = api.Handle({.method = "GET", .path = "/metrics"}).body;
    double value = 0;
    EXPECT_TRUE(RE2::PartialMatch(text, "\n" + RE2::QuoteMeta(name) + " (.+)\n", &value)) << name;
    return value;
  }

  FaultyEnv files;
  std::shared_ptr<compute::EmulatedAccelerator> emulated = compute::NewEmulatedAccelerator();
  storage::Store store{{.directory = "/data",
                        .env = &files,
                        .accelerator = emulated,
                        .accelerated_series_min = 0,
                        .works_in_background = false}};
  Api api{{.accelerator = emulated.get()}};
};

TEST(ShardMetrics, ShowEachCardAndTheWayOfMerging) {
  const auto second = compute::NewEmulatedAccelerator(uint64_t{1} << 30, /*card=*/2);
  const auto shards = std::make_shared<compute::ShardedAccelerator>(
      std::vector<std::shared_ptr<compute::Accelerator>>{compute::NewEmulatedAccelerator(), second}, nullptr);
  FaultyEnv files;
  storage::Store store({.directory = "/data",
                        .env = &files,
                        .accelerator = shards,
                        .accelerated_series_min = 0,
                        .works_in_background = false});
  Api api({.accelerator = shards.get()});
  api.Attach(store);
  std::string events;
  for (int gpu = 0; gpu < 20; ++gpu) events += fmt::format("{{\"ts\": 60, \"gpu\": {}, \"util\": 2}}\n", gpu);
  ASSERT_EQ(Shown(api.Handle({.method = "POST", .path = "/api/v1/events", .body = events})), "204 ");
  for (const bool fails : {false, true}) {
    if (fails) second->PlantFault(0, compute::GpuFault::kSticky);
    const std::string query = EncodeForm({{"query", "sum(util)"}, {"time", "60"}});
    EXPECT_EQ(Shown(api.Handle({.method = "POST", .path = "/api/v1/query", .body = query})),
              "200 " + Vector("60", "40"));
  }
  const std::string text = api.Handle({.method = "GET", .path = "/metrics"}).body;
  for (const char* line : {
           "kiln_gpu_lost 1",
           "kiln_gpu_failures_total 1",
           "kiln_nccl_up 0",
           R"(kiln_shard_lost{cuda_device="0",shard="0"} 0)",
           R"(kiln_shard_lost{cuda_device="2",shard="1"} 1)",
           R"(kiln_shard_failures_total{cuda_device="2",shard="1"} 1)",
           R"(kiln_shard_scans_total{backend="cuda",cuda_device="0",shard="0"} 2)",
           R"(kiln_shard_scans_total{backend="cpu",cuda_device="2",shard="1"} 1)",
           R"(kiln_shard_merges_total{via="host"} 2)",
       }) {
    EXPECT_THAT(text, HasSubstr(fmt::format("\n{}\n", line)));
  }
}

TEST_F(AdminTest, DeletesAtOnceAndFreesTheSpaceLater) {
  ASSERT_EQ(Sum(), Is(63));
  EXPECT_EQ(Post("admin/tsdb/delete_series", {{"match[]", R"(util{gpu="0"})"}, {"start", "43200.001"}}), "204 ");
  EXPECT_EQ(Sum(), Is(63 - 4 - 16));
  EXPECT_EQ(Post("admin/tsdb/delete_series", {{"match[]", "none"}, {"match[]", R"({a=""})"}, {"end", "43200"}}, "PUT"),
            "204 ");
  EXPECT_EQ(Sum(), Is(8 + 32));
  EXPECT_GT(Metric("kiln_deletions_to_purge"), 0);

  EXPECT_EQ(Post("admin/tsdb/clean_tombstones"), "204 ");
  EXPECT_EQ(Sum(), Is(8 + 32));
  EXPECT_EQ(Metric("kiln_deletions_to_purge"), 0);
  EXPECT_THAT(Post("status/tiers", {}, "GET"),
              AllOf(HasSubstr(R"("head":{"samples":0,)"), HasSubstr(R"("hot":{"samples":1,)"),
                    HasSubstr(R"("warm":{"samples":0,)"), HasSubstr(R"("cold":{"samples":1,)")));
}

TEST_F(AdminTest, ABadOrEmptyRequestDeletesNothing) {
  const auto remove = [&](const Fields& parameters) { return Post("admin/tsdb/delete_series", parameters); };
  EXPECT_THAT(remove({}), Fails(400, "bad_data", "no match[]"));
  EXPECT_THAT(remove({{"match[]", "util"}, {"match[]", "util[1m]"}}), Fails(400, "bad_data", "match[]"));
  EXPECT_THAT(remove({{"match[]", "util"}, {"end", "soon"}}), Fails(400, "bad_data", "end"));
  EXPECT_EQ(remove({{"match[]", "util"}, {"start", "1800000"}, {"end", "0"}}), "204 ");
  EXPECT_EQ(remove({{"match[]", "util"}, {"start", "1e15"}}), "204 ");
  EXPECT_EQ(remove({{"match[]", "{}"}}), "204 ");
  EXPECT_EQ(Sum(), Is(63));
}

TEST_F(AdminTest, ASnapshotHoldsEveryTierAndTheHead) {
  Write(0, 1'790'000, 64);
  EXPECT_THAT(Post("admin/tsdb/snapshot", {{"skip_head", "maybe"}}), Fails(400, "bad_data", "skip_head"));
  std::string name;
  const std::string reply = Post("admin/tsdb/snapshot", {{"skip_head", "true"}});
  ASSERT_TRUE(RE2::FullMatch(reply, R"re(200 \{"status":"success","data":\{"name":"([\w-]+)"\}\})re", &name)) << reply;
  Post("admin/tsdb/delete_series", {{"match[]", "util"}});
  Post("admin/tsdb/clean_tombstones");

  storage::Store snapshot({.directory = "/data/snapshots/" + name, .env = &files, .read_only = true});
  api.Attach(snapshot);
  EXPECT_EQ(Sum(), Is(127));
}

TEST_F(AdminTest, AColdStoreThatIsDownFailsOnlyWhatNeedsIt) {
  files.FailBelow("/data/cold");
  store.EmptyColdCache();
  EXPECT_THAT(Sum(), AllOf(Fails(503, "unavailable", "/data/cold/day=1970-01-0"), HasSubstr(".parquet")));
  EXPECT_EQ(Metric("kiln_gpu_failures_total"), 0);
  EXPECT_EQ(Sum("1d"), Is(48));
  EXPECT_EQ(Post("label/gpu/values", {{"end", "50000"}}), "200 " + Success(R"(["0","1"])"));
  Write(0, 300'000, 64);
  EXPECT_THAT(Post("admin/flush"), Fails(503, "unavailable", "/data/cold"));
  EXPECT_GT(Metric("kiln_blocks_to_spill"), 0);

  files.FailBelow({});
  EXPECT_EQ(Post("admin/flush"), "204 ");
  EXPECT_EQ(Metric("kiln_blocks_to_spill"), 0);
  EXPECT_EQ(Sum(), Is(127));
}

TEST_F(AdminTest, MetricsDescribeTheColdTier) {
  ASSERT_EQ(Sum(), Is(63));
  EXPECT_EQ(Metric(R"(kiln_tier_samples{tier="cold"})"), 4);
  EXPECT_EQ(Metric("kiln_cold_files"), 2);
  EXPECT_EQ(Metric("kiln_cold_failures_total"), 0);
  for (const char* name : {"kiln_spilled_blocks_total", "kiln_cold_cache_bytes", "kiln_cold_read_bytes_total"}) {
    EXPECT_GT(Metric(name), 0) << name;
  }
}

TEST_F(AdminTest, AFailingGpuShowsOnlyInTheMetrics) {
  const double fallbacks = Metric("kiln_gpu_fallbacks_total");
  emulated->PlantFault(0, compute::GpuFault::kPassing);
  EXPECT_EQ(Sum("1d"), Is(48));
  EXPECT_EQ(Metric("kiln_gpu_failures_total"), 1);
  EXPECT_EQ(Metric("kiln_gpu_lost"), 0);

  emulated->PlantFault(0, compute::GpuFault::kSticky);
  for (int query = 0; query < 3; ++query) EXPECT_EQ(Sum("1d"), Is(48));
  EXPECT_EQ(Metric("kiln_gpu_failures_total"), 2);
  EXPECT_EQ(Metric("kiln_gpu_lost"), 1);
  EXPECT_EQ(Metric("kiln_gpu_fallbacks_total"), fallbacks + 2);
}

}  // namespace
}  // namespace kiln::server
