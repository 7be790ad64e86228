// Two ranks of the real NCCL on one card. NCCL allows that only if they seem to be on different machines, and then
// joins them through sockets; so this shows results, and nothing about speed. KILN_NCCL names another library than
// libnccl.so.2. Each test runs this program again for its ranks, and ends those that hang.

#include <dlfcn.h>
#include <gmock/gmock.h>

#include <csignal>
#include <cstdlib>
#include <deque>
#include <fstream>
#include <thread>

#include "base/env.h"
#include "base/process.h"
#include "compute/cuda/cuda_backend.h"
#include "compute/shards/sharded_accelerator.h"
#include "compute/test_hardware.h"
#include "model/labels.h"
#include "promql/testing/exact_fleet.h"

namespace kiln::promql {
namespace {

class RealNccl : public testing::Test {
 protected:
  static constexpr int kGpus = 200;
  static constexpr uint32_t kPartitions = 4;
  static constexpr std::chrono::seconds kStartTimeout{20};
  static constexpr double kRanksSecondsMax = 35;

  void SetUp() override {
    if (!hardware_.skip_reason().empty()) GTEST_SKIP() << hardware_.skip_reason();
    const char* const named = std::getenv("KILN_NCCL");
    try {
      nccl = gpu::Nccl::Open(named != nullptr ? named : gpu::Nccl::kLibrary);
    } catch (const Error& error) {
      if (named != nullptr) throw;
      GTEST_SKIP() << "needs NCCL: " << error.what();
    }
  }

  // Empty in the test's own process.
  static std::string Role() { return Variable("KILN_TEST_RANK"); }
  static std::filesystem::path Shared(const char* name) {
    return std::filesystem::path(Variable("KILN_TEST_FOLDER")) / name;
  }

  static void RunAgainAs(const std::vector<std::string>& roles) {
    const TemporaryDirectory folder;
    const testing::TestInfo& test = *testing::UnitTest::GetInstance()->current_test_info();
    const std::vector<std::string> command = {std::filesystem::read_symlink("/proc/self/exe"),
                                              fmt::format("--gtest_filter={}.{}", test.test_suite_name(), test.name())};
    std::deque<ChildProcess> children;
    for (const std::string& role : roles) {
      children.emplace_back(command, ChildProcess::Options{.environment = {
                                                               "KILN_TEST_RANK=" + role,
                                                               "KILN_TEST_FOLDER=" + folder.path().string(),
                                                               "KILN_REQUIRE_GPU=1",
                                                               "NCCL_HOSTID=kiln-" + role,
                                                               "NCCL_SOCKET_IFNAME=lo",
                                                               "NCCL_IB_DISABLE=1",
                                                               "NCCL_DEBUG=INFO",
                                                           }});
    }
    const bool have_ended = Await([&] { return std::ranges::none_of(children, &ChildProcess::Running); });
    EXPECT_TRUE(have_ended) << "a rank hangs";
    for (size_t i = 0; i < roles.size(); ++i) {
      children[i].Signal(SIGKILL);
      const int status = children[i].Wait();
      const std::string output = children[i].Output();
      EXPECT_EQ(status, 0) << "rank " << roles[i] << " ends with:\n"
                           << output.substr(output.size() - std::min<size_t>(output.size(), 2500))
                           << children[i].Errors();
      EXPECT_THAT(output, testing::HasSubstr("merges with NCCL")) << "rank " << roles[i] << " did not reach its end";
    }
  }

  static bool Await(const std::function<bool()>& condition) {
    const Stopwatch stopwatch;
    while (!condition() && stopwatch.Seconds() < kRanksSecondsMax) {
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
    }
    return condition();
  }

  // So small that the larger results take several rounds.
  static std::unique_ptr<gpu::Port> SmallPort() { return gpu::OpenCudaPort(0, 256 << 10); }

  static std::shared_ptr<compute::ShardedAccelerator> TwoShards(std::unique_ptr<gpu::NcclGroup> group) {
    return std::make_shared<compute::ShardedAccelerator>(
        std::vector{compute::NewCudaAccelerator(), compute::NewCudaAccelerator()}, std::move(group));
  }

  static std::string AnswersOn(std::shared_ptr<compute::Accelerator> accelerator,
                               const std::function<bool(const LabelSet&)>& is_falsified = {}) {
    ExactFleet fleet(std::move(accelerator), kGpus, {.partitions = kPartitions});
    fleet.Fill(is_falsified);
    return fleet.Answers() + fleet.Answers(/*step_ms=*/kMinuteMs);
  }

  // They are long, so only the first difference is shown.
  static void ExpectSame(std::string_view actual, std::string_view expected) {
    const size_t same = std::ranges::mismatch(actual, expected).in1 - actual.begin();
    const size_t line = actual.rfind('\n', same) + 1;
    EXPECT_EQ(actual.substr(same, 80), expected.substr(same, 80))
        << "at " << same << ", in " << actual.substr(line, 80);
  }

  void Report(compute::ShardedAccelerator& shards) const {
    fmt::print("rank {} of NCCL {}: {} merges with NCCL, {} on the host\n", Role(), nccl->version,
               shards.merges().with_nccl.load(), shards.merges().on_host.load());
    EXPECT_NE(shards.nccl(), nullptr);
    EXPECT_EQ(shards.device().failures(), 0);
    EXPECT_EQ(QueriesMovedToCpu(), 0);
  }

  static std::string Variable(const char* name) {
    const char* const value = std::getenv(name);
    return value != nullptr ? value : "";
  }

  std::shared_ptr<const gpu::Nccl> nccl;

 private:
  const compute::TestHardware hardware_{"cuda"};
};

bool IsOfSecondShard(const LabelSet& series, uint32_t partitions) {
  std::vector<Label> labels;
  for (const auto& [name, value] : series) labels.push_back({name, value});
  std::string key;
  AppendLabelKey(labels, key);
  return PartitionOf(key, partitions) % 2 == 1;
}

// Both ask the same queries in step. The first has false values in the second shard, so its answers can be right only
// with what the other sends.
TEST_F(RealNccl, TwoProcessesGiveTheAnswersOfOne_cuda) {
  if (Role().empty()) return RunAgainAs({"0", "1"});
  const bool is_root = Role() == "0";
  gpu::Nccl::UniqueId id = {};
  if (is_root) {
    nccl->Check(nccl->get_unique_id(&id), "ncclGetUniqueId");
    std::ofstream(Shared("draft"), std::ios::binary).write(id.bytes.data(), std::ssize(id.bytes));
    std::filesystem::rename(Shared("draft"), Shared("id"));
  }
  ASSERT_TRUE(Await([] { return std::filesystem::exists(Shared("id")); }));
  std::ifstream(Shared("id"), std::ios::binary).read(id.bytes.data(), std::ssize(id.bytes));

  const std::string expected = AnswersOn(compute::NewCudaAccelerator());
  std::vector<gpu::NcclRank> ranks(2);
  ranks[is_root ? 0 : 1] = {nccl, SmallPort()};
  const auto shards = TwoShards(
      std::make_unique<gpu::NcclGroup>(std::move(ranks), gpu::NcclOptions{.id = id, .start_timeout = kStartTimeout}));
  const auto is_falsified = [&](const LabelSet& series) { return is_root && IsOfSecondShard(series, kPartitions); };
  ExpectSame(AnswersOn(shards, is_falsified), expected);
  Report(*shards);

  if (is_root) {
    EXPECT_GE(shards->merges().with_nccl, 2 * ExactFleet::kQueries.size());
    EXPECT_TRUE(AnswersOn(TwoShards(nullptr), is_falsified) != expected);
    std::ofstream(Shared("done")).put('\n');
    // The other rank now ends, so nothing can arrive.
    const auto words = shards->device().Allocate(1);
    const gpu::NcclGroup::Piece piece = {1, nullptr, words.get(), sizeof(uint64_t)};
    ASSERT_NE(shards->nccl(), nullptr);
    EXPECT_FALSE(shards->nccl()->Gather(0, {&piece, 1}));
    ExpectSame(AnswersOn(shards), expected);
    EXPECT_EQ(shards->nccl(), nullptr);
    EXPECT_FALSE(shards->device().is_lost());
  }
  ASSERT_TRUE(Await([] { return std::filesystem::exists(Shared("done")); }));
}

// As `kiln serve` runs them, but for this: each rank has a copy of the library, which remembers the NCCL_HOSTID that it
// first saw.
TEST_F(RealNccl, TwoRanksInOneProcessGiveTheAnswersOfOne_cuda) {
  if (Role().empty()) return RunAgainAs({"both"});
  Dl_info loaded = {};
  ASSERT_NE(dladdr(reinterpret_cast<void*>(nccl->send), &loaded), 0);
  std::filesystem::copy_file(loaded.dli_fname, Shared("copy.so"));
  const std::array libraries = {nccl, gpu::Nccl::Open(Shared("copy.so"))};
  ASSERT_NE(libraries[0]->send, libraries[1]->send);

  std::vector<gpu::NcclRank> ranks;
  for (const auto& library : libraries) {
    setenv("NCCL_HOSTID", fmt::format("kiln-{}", ranks.size()).c_str(), /*replace=*/1);
    std::vector<gpu::NcclRank> alone;
    alone.push_back({library, SmallPort()});
    const gpu::NcclGroup first_use(std::move(alone), {.start_timeout = kStartTimeout});
    ranks.push_back({library, SmallPort()});
  }
  const auto shards =
      TwoShards(std::make_unique<gpu::NcclGroup>(std::move(ranks), gpu::NcclOptions{.start_timeout = kStartTimeout}));
  ExpectSame(AnswersOn(shards), AnswersOn(compute::NewCudaAccelerator()));
  EXPECT_GE(shards->merges().with_nccl, 2 * ExactFleet::kQueries.size());
  Report(*shards);
}

}  // namespace
}  // namespace kiln::promql
