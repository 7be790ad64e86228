#include "gpu/nccl/group.h"

#include <gmock/gmock.h>

#include <random>

#include "base/expect_error.h"
#include "base/test_peers.h"
#include "gpu/nccl/test_nccl.h"

namespace kiln::gpu {
namespace {

using testing::HasSubstr;
using testing::IsEmpty;

constexpr uint32_t kRanks = 4;
constexpr size_t kSlotBytes = 1024;

// Random bytes for a random root from some of the other ranks: none, less than a slot, or several.
struct Shipment {
  explicit Shipment(uint64_t seed) {
    std::mt19937_64 random(seed);
    root = random() % kRanks;
    for (uint32_t rank = 0; rank < kRanks; ++rank) {
      if (rank == root || (rank != (root + 1) % kRanks && random() % 3 == 0)) continue;
      const size_t bytes = pieces.empty() ? 1 + random() % (4 * kSlotBytes) : random() % 3 * kSlotBytes + random() % 2;
      for (size_t i = 0; i < bytes; ++i) sent[rank].push_back(static_cast<char>(random()));
      received[rank].resize(bytes);
      pieces.push_back({rank, sent[rank].data(), received[rank].data(), bytes});
    }
  }

  bool ArrivesThrough(NcclGroup& group) {
    const bool has_arrived = group.Gather(root, pieces);
    EXPECT_TRUE(!has_arrived || received == sent);
    return has_arrived;
  }

  uint32_t root;
  std::array<std::string, kRanks> sent;
  std::array<std::string, kRanks> received;
  std::vector<NcclGroup::Piece> pieces;
};

class NcclGroupTest : public testing::Test {
 protected:
  void TearDown() override {
    nccl.Release();
    EXPECT_TRUE(Eventually([&] { return nccl.communicators() == 0; }));
    EXPECT_THAT(nccl.misuses(), IsEmpty());
  }
  std::vector<NcclRank> Ranks() const { return nccl.NewRanks(kRanks, kRanks * kSlotBytes); }

  static constexpr std::chrono::milliseconds kShort{40};
  static constexpr std::chrono::minutes kLong{2};
  const FakeNccl nccl;
};

TEST_F(NcclGroupTest, GathersAnySizesOnAnyRank) {
  NcclGroup group(Ranks(), {.timeout = kLong});
  EXPECT_EQ(nccl.communicators(), kRanks);
  for (uint64_t seed = 0; seed < 100; ++seed) ASSERT_TRUE(Shipment(seed).ArrivesThrough(group)) << seed;
}

TEST_F(NcclGroupTest, ThreadsTakeTurns) {
  NcclGroup group(Ranks(), {.timeout = kLong});
  std::vector<std::jthread> threads;
  for (uint64_t first = 0; first < 100; first += 25) {
    threads.emplace_back([&, first] {
      // One that has waited long for its turn is told to go another way.
      for (uint64_t seed = first; seed < first + 25 && group.is_up();) seed += Shipment(seed).ArrivesThrough(group);
    });
  }
  threads.clear();
  EXPECT_TRUE(group.is_up());
}

TEST_F(NcclGroupTest, AGatherThatFailsOrHangsIsAbortedAndIsTheLast) {
  using enum NcclFault;
  for (const NcclFault fault : {kRefuses, kFailsLater, kNeverStarts, kNeverEnds, kBlocks}) {
    SCOPED_TRACE(static_cast<int>(fault));
    NcclGroup group(Ranks(), {.timeout = kShort});
    nccl.PlantFault(0, fault);
    Shipment shipment(1);
    const auto untouched = shipment.received;
    EXPECT_FALSE(shipment.ArrivesThrough(group));
    EXPECT_FALSE(group.is_up());

    nccl.Release();
    ASSERT_TRUE(Eventually([&] { return nccl.communicators() == 0; }));
    const uint64_t groups = nccl.groups();
    EXPECT_FALSE(shipment.ArrivesThrough(group));
    EXPECT_EQ(nccl.groups(), groups);
    EXPECT_EQ(shipment.received, untouched);
  }
}

TEST_F(NcclGroupTest, AStartThatFailsSaysWhy) {
  const auto error_with = [&](uint64_t spared, NcclFault fault, std::chrono::milliseconds timeout) {
    nccl.PlantFault(spared, fault);
    return ErrorOf(ErrorKind::kUnavailable,
                   [&] { const NcclGroup group(Ranks(), {.start_timeout = timeout, .timeout = timeout}); });
  };
  using enum NcclFault;
  EXPECT_EQ(error_with(0, kRefuses, kLong), "NCCL failed in ncclCommInitRankConfig: a planted fault");
  EXPECT_EQ(error_with(0, kFailsLater, kLong), "NCCL failed in starting on rank 0: a planted fault");
  EXPECT_EQ(error_with(1, kRefuses, kLong), "NCCL failed in ncclSend: a planted fault");
  EXPECT_EQ(error_with(1, kLosesTheBytes, kLong), "NCCL delivered other bytes than were sent");
  // A thread that is starved cannot be told from one that hangs.
  EXPECT_THAT(error_with(0, kNeverStarts, kShort),
              testing::AnyOf("NCCL timed out in starting on rank 0", "a call of NCCL does not return"));
  EXPECT_EQ(error_with(0, kBlocks, kShort), "a call of NCCL does not return");
}

TEST(NcclLibrary, ThatIsMissingOrAnotherIsNamed) {
  EXPECT_THAT(ErrorOf(ErrorKind::kUnavailable, [] { Nccl::Open("/nowhere/libnccl.so.2"); }),
              HasSubstr("NCCL was not found: /nowhere/libnccl.so.2"));
  EXPECT_EQ(ErrorOf(ErrorKind::kUnavailable, [] { Nccl::Open("libm.so.6"); }), "libm.so.6 has no ncclGetVersion");
}

}  // namespace
}  // namespace kiln::gpu
