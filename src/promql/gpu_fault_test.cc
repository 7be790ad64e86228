// Whatever goes wrong with the GPU, writes go on and queries give the CPU's answers.

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <thread>

#include "base/process.h"
#include "compute/emulated_accelerator.h"
#include "compute/test_hardware.h"
#include "gpu/test_faults.h"
#include "promql/result_json.h"
#include "promql/testing/series.h"
#include "promql/testing/test_store.h"

namespace kiln::promql {
namespace {

using compute::GpuFault;
using testing::HasSubstr;

constexpr int64_t kEndMs = 8 * kHourMs;

// Between them they use each kind of launch. Their results are exact, so every back end gives the same text.
constexpr std::array kQueries = {
    "sum by (host) (sum_over_time(load[20m]))",
    "topk(2, max_over_time(load[1h])) * 2",
    R"(count_values("value", load) or quantile(1, load))",
    "min_over_time(max(load)[40m:10m])",
};

Query RangeQuery(std::string text) { return {.text = std::move(text), .end_ms = kEndMs, .step_ms = 20 * kMinuteMs}; }

bool RanOnGpu(const Result& result) {
  return std::ranges::count(result.stats.scans, std::string_view("cuda"), &compute::ScanStats::backend) > 0;
}

// A store that does nothing unasked, so that the same calls make the same operations on the GPU.
class Fleet {
 public:
  explicit Fleet(std::shared_ptr<compute::Accelerator> accelerator, int gpus = 6, int64_t warm_age_ms = kDayMs)
      : gpus_(gpus),
        store_(std::move(accelerator), {.threads = 1,
                                        .partitions = 2,
                                        .hot_age_ms = 3 * kHourMs,
                                        .warm_age_ms = warm_age_ms,
                                        .works_in_background = false}) {}

  storage::Store& store() { return *store_; }

  // A sample every two minutes.
  void Write(int64_t first_minute, int64_t end_minute) {
    std::vector<Series> fleet;
    for (int gpu = 0; gpu < gpus_; ++gpu) {
      Series& series = fleet.emplace_back();
      series.labels = {{"__name__", "load"}, {"host", std::to_string(gpu / 2)}, {"gpu", std::to_string(gpu)}};
      for (int64_t minute = first_minute; minute < end_minute; minute += 2) {
        series.samples.Add(minute * kMinuteMs, static_cast<double>((minute * 7 + gpu * 13) % 41 * gpus_ + gpu));
      }
    }
    WriteSeries(*store_, fleet);
  }

  // Leaves samples in the warm tier, the hot tier, the head and the overlay.
  void Fill() {
    Write(0, 360);
    store_->Flush();
    Write(360, 400);
    Write(301, 321);
  }

  std::string Answers() {
    std::string answers;
    for (const char* text : kQueries) answers += ResultJson(Evaluate(*store_, RangeQuery(text))) + '\n';
    return answers;
  }

  // The answers after each change of a whole life.
  std::string Live() {
    Fill();
    std::string answers = Answers();
    Write(400, 440);
    store_->Flush();
    Write(440, 480);
    return answers + Answers();
  }

  bool UsesGpu() { return RanOnGpu(Evaluate(*store_, RangeQuery(kQueries[0]))); }

  // Whether queries are back on the GPU after some more writes and a flush.
  bool ReturnsToGpu() {
    for (int64_t minute = 480; minute < 580; ++minute) {
      Write(minute, minute + 1);
      if (UsesGpu()) break;
    }
    store_->Flush();
    return UsesGpu();
  }

 private:
  int gpus_;
  TestStore store_;
};

class EveryGpuOperation : public testing::TestWithParam<GpuFault> {};

TEST_P(EveryGpuOperation, MayFail) {
  const std::string expected = Fleet(nullptr).Live();
  const auto healthy = compute::NewEmulatedAccelerator();
  ASSERT_EQ(Fleet(healthy).Live(), expected);
  ASSERT_EQ(healthy->device().failures(), 0);
  ASSERT_GT(healthy->operations(), 100);

  const bool is_passing = GetParam() == GpuFault::kPassing;
  for (uint64_t spared = 0; spared < healthy->operations(); ++spared) {
    SCOPED_TRACE(spared);
    const auto gpu = compute::NewEmulatedAccelerator();
    gpu->PlantFault(spared, GetParam());
    {
      Fleet fleet(gpu);
      ASSERT_EQ(fleet.Live(), expected);
      ASSERT_EQ(gpu->device().failures(), 1);
      ASSERT_EQ(gpu->device().is_lost(), !is_passing);
      fleet.store().Flush();
      ASSERT_EQ(fleet.UsesGpu(), is_passing);
    }
    ASSERT_EQ(gpu->allocated_bytes(), 0);
  }
}

constexpr std::array kFaultNames = {"passing", "sticky", "delayed"};
INSTANTIATE_TEST_SUITE_P(, EveryGpuOperation,
                         testing::Values(GpuFault::kPassing, GpuFault::kSticky, GpuFault::kDelayed),
                         [](const auto& instance) { return kFaultNames[instance.index]; });

TEST(GpuFaults, AQueryThatReadsTheColdTierTooMayFailAnywhere) {
  Fleet plain(nullptr);
  const auto gpu = compute::NewEmulatedAccelerator();
  Fleet fleet(gpu, /*gpus=*/6, /*warm_age_ms=*/3 * kHourMs);
  for (Fleet* each : {&fleet, &plain}) each->Fill();
  ASSERT_GT(fleet.store().status().cold_files, 0);
  const std::string expected = plain.Answers();
  const uint64_t before = gpu->operations();
  ASSERT_EQ(fleet.Answers(), expected);
  const uint64_t operations = gpu->operations() - before;
  ASSERT_GT(operations, 0);
  for (uint64_t spared = 0; spared < operations; ++spared) {
    gpu->PlantFault(spared, GpuFault::kPassing);
    ASSERT_EQ(fleet.Answers(), expected) << spared;
  }
  EXPECT_EQ(gpu->device().failures(), operations);
}

TEST(GpuFaults, AnyAmountOfFreeMemoryWillDo) {
  const std::string expected = Fleet(nullptr).Live();
  for (uint64_t bytes = 0;; bytes += 8 << 10) {
    SCOPED_TRACE(bytes);
    const auto gpu = compute::NewEmulatedAccelerator();
    gpu->LimitMemory(bytes);
    Fleet fleet(gpu);
    ASSERT_EQ(fleet.Live(), expected);
    if (gpu->device().failures() == 0) {
      EXPECT_GT(bytes, 0);
      break;
    }
    gpu->LimitMemory(UINT64_MAX);
    ASSERT_TRUE(fleet.ReturnsToGpu());
  }
}

TEST(GpuFaults, APartitionWithoutSeriesGetsItsMirrorBackToo) {
  const auto gpu = compute::NewEmulatedAccelerator();
  gpu->LimitMemory(0);
  Fleet fleet(gpu, /*gpus=*/1);
  fleet.Fill();
  ASSERT_FALSE(fleet.UsesGpu());
  gpu->LimitMemory(UINT64_MAX);
  EXPECT_TRUE(fleet.ReturnsToGpu());
}

TEST(GpuFaults, AMovedQueryIsCountedAndShowsOnlyTheScansThatAnsweredIt) {
  const auto gpu = compute::NewEmulatedAccelerator();
  Fleet fleet(gpu);
  fleet.Fill();
  const Query query = RangeQuery(kQueries[0]);
  const uint64_t moved = QueriesMovedToCpu();
  const uint64_t before = gpu->operations();
  const Result on_gpu = Evaluate(fleet.store(), query);
  ASSERT_TRUE(RanOnGpu(on_gpu));

  gpu->PlantFault(gpu->operations() - before - 1, GpuFault::kPassing);
  const Result on_cpu = Evaluate(fleet.store(), query);
  EXPECT_FALSE(RanOnGpu(on_cpu));
  EXPECT_EQ(on_cpu.stats.samples(), on_gpu.stats.samples());
  EXPECT_TRUE(fleet.UsesGpu());
  EXPECT_EQ(QueriesMovedToCpu(), moved + 1);
}

TEST(GpuFaults, AQueryPastItsShareOfTheGpuMovesButOnePastTheUsersLimitIsRefused) {
  const auto gpu = compute::NewEmulatedAccelerator(/*memory_bytes=*/1 << 20);
  Fleet fleet(gpu);
  fleet.Fill();
  ASSERT_TRUE(fleet.UsesGpu());
  Fleet plain(nullptr);
  plain.Fill();

  // Its matrix takes 1.4 MB, and its steps 2.3 MB of the budget in RAM.
  Query query = {.text = "count_over_time(load[8h:1s])", .start_ms = kEndMs, .end_ms = kEndMs};
  const uint64_t moved = QueriesMovedToCpu();
  EXPECT_EQ(ResultJson(Evaluate(fleet.store(), query)), ResultJson(Evaluate(plain.store(), query)));
  EXPECT_EQ(QueriesMovedToCpu(), moved + 1);
  EXPECT_EQ(gpu->device().failures(), 0);

  gpu->LimitMemory(UINT64_MAX);
  query.text = "count_over_time((load + load)[8h:1s])";
  query.memory_bytes_max = 3 << 20;
  EXPECT_THAT([&] { Evaluate(fleet.store(), query); }, testing::ThrowsMessage<Error>(HasSubstr("bytes of memory")));
  EXPECT_EQ(QueriesMovedToCpu(), moved + 1);
}

// Its GPU fails once the query's time is up.
class LateFailingSource : public compute::Source {
 public:
  explicit LateFailingSource(compute::Source& source) : source_(source) {}

  std::unique_ptr<compute::Snapshot> Open(std::span<const compute::Selection> selections,
                                          const compute::QueryLimits& limits) override {
    if (limits.cpu_only) return source_.Open(selections, limits);
    try {
      for (;; std::this_thread::sleep_for(std::chrono::milliseconds(5))) limits.interrupt.Check();
    } catch (const Error&) {
      throw gpu::DeviceError("too late");
    }
  }
  LabelTable Series(std::span<const compute::Selection> selections) override { return source_.Series(selections); }

 private:
  compute::Source& source_;
};

TEST(GpuFaults, AMovedQueryKeepsItsTimeLimit) {
  Fleet fleet(nullptr);
  fleet.Fill();
  LateFailingSource source(fleet.store());
  Query query = RangeQuery(kQueries[0]);
  query.timeout_ms = 200;
  EXPECT_THAT([&] { Evaluate(source, query); },
              testing::Throws<Error>(testing::Property(&Error::kind, ErrorKind::kTimeout)));
}

// Its name has no "cuda", so that it is not run under compute-sanitizer, which would report the errors that it causes.
class RealGpu : public testing::Test {
 protected:
  void SetUp() override {
    if (!hardware.skip_reason().empty()) GTEST_SKIP() << hardware.skip_reason();
  }
  gpu::Device& device() const { return hardware.accelerator()->device(); }

  const compute::TestHardware hardware{"cuda"};
};

TEST_F(RealGpu, FullMemoryMovesWorkToTheCpu) {
  constexpr int kGpus = 1000;
  Fleet fleet(hardware.accelerator(), kGpus);
  Fleet plain(nullptr, kGpus);
  for (Fleet* each : {&fleet, &plain}) each->Fill();
  ASSERT_EQ(fleet.Answers(), plain.Answers());
  ASSERT_TRUE(fleet.UsesGpu());
  const uint64_t failures = device().failures();
  const uint64_t moved = QueriesMovedToCpu();

  // Its matrix of 230 MB is more than the queries so far have left in their pool.
  const Query large = {.text = "sum(count_over_time(load[8h:1s]))", .start_ms = kEndMs, .end_ms = kEndMs};
  const std::string expected = ResultJson(Evaluate(plain.store(), large));
  auto taken = gpu::TakeFreeMemory();
  EXPECT_THROW(device().Allocate(size_t{1} << 27), gpu::DeviceError);
  EXPECT_EQ(ResultJson(Evaluate(fleet.store(), large)), expected);
  EXPECT_EQ(QueriesMovedToCpu(), moved + 1);
  EXPECT_GE(device().failures(), failures + 2);
  for (Fleet* each : {&fleet, &plain}) {
    each->Write(400, 440);
    each->store().Flush();
    each->Write(440, 480);
  }
  EXPECT_EQ(fleet.Answers(), plain.Answers());
  EXPECT_FALSE(device().is_lost());

  taken.clear();
  const uint64_t failures_when_freed = device().failures();
  EXPECT_TRUE(fleet.ReturnsToGpu());
  const Result on_gpu = Evaluate(fleet.store(), large);
  EXPECT_TRUE(RanOnGpu(on_gpu));
  EXPECT_EQ(ResultJson(on_gpu), ResultJson(Evaluate(plain.store(), large)));
  EXPECT_EQ(device().failures(), failures_when_freed);
}

// A lost GPU stays lost for its process, so these tests run in a child, which must also end cleanly.
class RealGpuLoss : public RealGpu {
 protected:
  void Run(bool writes_first) {
    constexpr const char* kInChild = "KILN_TEST_MAY_LOSE_THE_GPU";
    if (std::getenv(kInChild) != nullptr) return LoseAndGoOn(writes_first);
    const testing::TestInfo& test = *testing::UnitTest::GetInstance()->current_test_info();
    ChildProcess child({std::filesystem::read_symlink("/proc/self/exe"),
                        fmt::format("--gtest_filter={}.{}", test.test_suite_name(), test.name())},
                       {.environment = {fmt::format("{}=1", kInChild), "KILN_REQUIRE_GPU=1"}});
    const int status = child.Wait();
    EXPECT_EQ(status, 0) << child.Output() << child.Errors();
    EXPECT_THAT(child.Errors(), HasSubstr("the GPU is lost"));
  }

 private:
  void LoseAndGoOn(bool writes_first) {
    Fleet fleet(hardware.accelerator());
    Fleet plain(nullptr);
    for (Fleet* each : {&fleet, &plain}) each->Fill();
    ASSERT_TRUE(fleet.UsesGpu());
    ASSERT_TRUE(gpu::BreakContext());

    if (writes_first) {
      for (Fleet* each : {&fleet, &plain}) each->Write(400, 410);
    }
    EXPECT_EQ(fleet.Answers(), plain.Answers());
    EXPECT_TRUE(device().is_lost());
    EXPECT_GT(device().failures(), 0);
    for (Fleet* each : {&fleet, &plain}) {
      each->Write(410, 440);
      each->store().Flush();
      each->Write(440, 480);
    }
    EXPECT_EQ(fleet.Answers(), plain.Answers());
    EXPECT_FALSE(fleet.UsesGpu());
    EXPECT_EQ(fleet.store().status().tiers[static_cast<size_t>(compute::Tier::kHot)].samples, 0);
  }
};

TEST_F(RealGpuLoss, IsMetByAQuery) { Run(/*writes_first=*/false); }
TEST_F(RealGpuLoss, IsMetByAWrite) { Run(/*writes_first=*/true); }

}  // namespace
}  // namespace kiln::promql
