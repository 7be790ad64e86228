// Which card each CUDA call goes to, and which is blamed for a failure. One real card cannot show that, so this runs
// the CUDA back end over a stand-in for the runtime. Its kernels do nothing, so the answers mean nothing.

#include <gmock/gmock.h>

#include <thread>

#include "base/expect_error.h"
#include "compute/shards/sharded_accelerator.h"
#include "gpu/test_cuda.h"
#include "promql/testing/exact_fleet.h"

namespace kiln::promql {
namespace {

using compute::ChooseHardware;
using compute::DeviceChoice;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

// A new thread has card 0 in use.
template <typename Work>
void OnNewThread(Work&& work) {
  std::thread(std::forward<Work>(work)).join();
}

class SeveralCards : public testing::Test {
 protected:
  SeveralCards() { gpu::TakeFakeCudaRecord(); }

  static void ExpectCallsOnlyTo(const std::set<int>& cards) {
    const gpu::FakeCudaRecord record = gpu::TakeFakeCudaRecord();
    EXPECT_EQ(record.cards_called, cards);
    EXPECT_EQ(record.cards_launched_on, cards);
    EXPECT_THAT(record.misdirected, IsEmpty());
    EXPECT_EQ(record.live_objects, 0);
  }
};

TEST_F(SeveralCards, EachCallGoesToItsOwnFromAnyThread) {
  for (const std::vector<int>& cards : {std::vector{2, 1}, {1}}) {
    std::shared_ptr<compute::Accelerator> accelerator;
    std::optional<ExactFleet> fleet;
    std::unique_ptr<compute::BinRing> ring;
    OnNewThread([&] { accelerator = ChooseHardware(DeviceChoice::kCuda, {.cards = cards}).accelerator; });
    OnNewThread([&] { fleet.emplace(accelerator, 12, storage::Options{.partitions = 4}); });
    OnNewThread([&] { fleet->Fill(); });
    const uint64_t moved = QueriesMovedToCpu();
    OnNewThread([&] { fleet->Answers(); });
    EXPECT_EQ(QueriesMovedToCpu(), moved);
    OnNewThread([&] { fleet->Ask("load", /*step_ms=*/3000); });  // Long copies have events of their own.

    const std::array<uint32_t, 1> zero = {0};
    const std::array<double, 1> value = {1};
    OnNewThread([&] { ring = accelerator->NewBinRing(4); });
    OnNewThread([&] { ring->Reserve(2); });
    for (int i = 0; i < 3; ++i) OnNewThread([&] { ring->Add({{0, 1}, 1000, zero, zero, value}); });
    OnNewThread([&] { ring->Read(zero, {0, 1}); });
    OnNewThread([&] { ring.reset(); });

    const std::vector<compute::Selection> selections = {{{Matcher("__name__", MatchOp::kEqual, "load")}, {}}};
    std::unique_ptr<compute::Snapshot> snapshot;
    compute::Matrix matrix;
    OnNewThread([&] { snapshot = fleet->store()->Open(selections, {}); });
    EXPECT_EQ(snapshot->backend().name(), "cuda");
    OnNewThread([&] { matrix = snapshot->Scan({.windows = {kHourMs, 1, kHourMs, 1}}).values; });
    OnNewThread([&] { snapshot->backend().Download(matrix); });
    OnNewThread([&] { matrix = {}; });
    OnNewThread([&] { snapshot.reset(); });
    OnNewThread([&] { fleet.reset(); });
    EXPECT_EQ(accelerator->device().failures(), 0);
    OnNewThread([&] { accelerator.reset(); });
    ExpectCallsOnlyTo({cards.begin(), cards.end()});
  }
}

TEST_F(SeveralCards, APortStaysOnItsOwn) {
  std::unique_ptr<gpu::Port> port;
  const char byte = 'a';
  OnNewThread([&] { port = gpu::OpenCudaPort(2, 1024); });
  OnNewThread([&] { port->Copy(port->buffer().data(), &byte, 1); });
  OnNewThread([&] { EXPECT_TRUE(port->IsIdle()); });
  OnNewThread([&] { port.reset(); });
  const gpu::FakeCudaRecord record = gpu::TakeFakeCudaRecord();
  EXPECT_THAT(record.cards_called, ElementsAre(2));
  EXPECT_EQ(record.live_objects, 0);
}

TEST_F(SeveralCards, TheStartUpLineSaysWhatRuns) {
  const auto line = [](const compute::GpuChoice& gpus) {
    return ChooseHardware(DeviceChoice::kAuto, gpus).explanation;
  };
  EXPECT_THAT(line({}), HasSubstr("with CUDA on a fake GPU (8 GiB), the first GPU found; those of"));
  EXPECT_THAT(line({.cards = {2}}), HasSubstr("on a fake GPU (8 GiB), as --gpus 2 asks;"));
  EXPECT_THAT(line({.cards = {2, 0}}), HasSubstr("in 2 shards [GPU 2, a fake GPU (8 GiB); GPU 0, a fake GPU (8 GiB)], "
                                                 "merged on the host (NCCL is turned off);"));
  EXPECT_THAT(line({.cards = {0, 1, 0}, .nccl = "any"}), HasSubstr("merged on the host (shards share a card);"));
  EXPECT_THAT(line({.cards = {0, 1}, .nccl = "/none.so"}), HasSubstr("on the host (NCCL was not found: /none.so"));
  EXPECT_EQ(ErrorOf(ErrorKind::kUnavailable, [&] { line({.cards = {0, 4}}); }),
            "cannot use --gpus 0,4: there is no GPU 4: CUDA shows 4, counted from 0");
}

TEST_F(SeveralCards, AFolderWithTooFewPartitionsIsWarnedOf) {
  const auto accelerator = ChooseHardware(DeviceChoice::kAuto, {.cards = {0, 1, 2}}).accelerator;
  testing::internal::CaptureStderr();
  const ExactFleet fleet(accelerator, 1, {.partitions = 2});
  EXPECT_THAT(testing::internal::GetCapturedStderr(),
              HasSubstr("/store has 2 partitions for 3 shards, so only 2 of them hold data"));
}

// No other test uses card 3, which stays lost.
TEST_F(SeveralCards, OneThatBreaksIsLostAloneAndThenLeftOut) {
  const auto accelerator = ChooseHardware(DeviceChoice::kAuto, {.takes_all = true}).accelerator;
  ASSERT_EQ(accelerator->shards(), gpu::kFakeCards);
  ExactFleet fleet(accelerator, 40, {.partitions = 4});
  fleet.Fill();
  gpu::BreakFakeCard(3);
  const uint64_t moved = QueriesMovedToCpu();
  fleet.Answers();
  fleet.Write(480, 500);
  fleet.store()->Flush();
  gpu::TakeFakeCudaRecord();
  fleet.Answers();
  EXPECT_THAT(gpu::TakeFakeCudaRecord().cards_launched_on, ElementsAre(0, 1, 2));
  EXPECT_EQ(QueriesMovedToCpu(), moved);
  for (uint32_t shard = 0; shard < accelerator->shards(); ++shard) {
    EXPECT_EQ(accelerator->shard(shard).device().is_lost(), shard == 3);
    EXPECT_EQ(accelerator->shard(shard).device().failures(), shard == 3 ? 1 : 0);
  }
  EXPECT_EQ(ChooseHardware(DeviceChoice::kAuto, {.takes_all = true}).accelerator->shards(), 3);
}

}  // namespace
}  // namespace kiln::promql
