#include "gpu/nccl/test_nccl.h"

#include <algorithm>
#include <condition_variable>
#include <cstring>
#include <mutex>
#include <utility>

namespace kiln::gpu {

struct FakeNccl::World {
  void Require(bool holds, const char* rule) {
    if (!holds) misuses.emplace_back(rule);
  }

  std::mutex mutex;  // Guards the ports too.
  std::condition_variable released;
  uint64_t groups = 0;
  uint64_t faulty_group = UINT64_MAX;
  NcclFault fault = NcclFault::kNone;
  int communicators = 0;
  std::vector<std::string> misuses;
};

namespace {

constexpr Nccl::Result kFakeError = 2;
constexpr int kPollsOfEachStage = 2;

struct FakePort;

struct Transfer {
  FakePort* port;
  bool sends;
  int peer;
  void* memory;
  size_t bytes;
};

// As in CUDA and NCCL, the device in use and the open group belong to a thread.
thread_local FakePort* port_in_use = nullptr;
thread_local bool is_in_group = false;
thread_local std::vector<FakePort*> ports_in_group;
thread_local std::vector<Transfer> transfers_in_group;

// It is its rank's communicator and stream too.
struct FakePort : Port {
  FakePort(std::shared_ptr<FakeNccl::World> shared, size_t bytes) : world(std::move(shared)), memory(bytes) {}
  ~FakePort() override {
    const std::lock_guard lock(world->mutex);
    world->Require(rank < 0, "a buffer is freed before its communicator is aborted");
  }

  std::span<std::byte> buffer() const override { return memory; }
  void* Use() const override { return port_in_use = const_cast<FakePort*>(this); }

  bool IsIdle() const override {
    const std::lock_guard lock(world->mutex);
    if (polls_in_progress > 0) return true;
    if (polls_on_stream > 0 && fault != NcclFault::kNeverEnds) --polls_on_stream;
    if (polls_on_stream > 0) return false;
    for (const auto& [from, to] : std::exchange(arrivals, {})) {
      if (fault != NcclFault::kLosesTheBytes) std::memcpy(to.memory, from.memory, to.bytes);
    }
    return true;
  }

  void Copy(void* to, const void* from, size_t bytes) override {
    const std::lock_guard lock(world->mutex);
    world->Require(!is_busy(), "a buffer is used during a collective");
    std::memcpy(to, from, bytes);
  }

  bool is_busy() const { return polls_in_progress > 0 || polls_on_stream > 0; }

  // Begins one of a group's calls, with the mutex held.
  Nccl::Result Enter() {
    world->Require(is_in_group, "a call for one of several ranks is outside a group");
    world->Require(port_in_use == this, "a call is made with another GPU in use");
    world->Require(!is_busy(), "a communicator is used before its last work has ended");
    ports_in_group.push_back(this);
    return world->groups == world->faulty_group && world->fault == NcclFault::kRefuses ? kFakeError : Nccl::kSuccess;
  }

  std::shared_ptr<FakeNccl::World> world;
  mutable std::vector<std::byte> memory;
  int rank = -1;  // While it has a communicator.
  NcclFault fault = NcclFault::kNone;
  int polls_in_progress = 0;
  mutable int polls_on_stream = 0;
  mutable std::vector<std::pair<Transfer, Transfer>> arrivals;
};

Nccl::Result FakeInit(Nccl::Communicator* made, int /*ranks*/, Nccl::UniqueId /*id*/, int rank, Nccl::Config* config) {
  FakePort& port = *port_in_use;
  const std::lock_guard lock(port.world->mutex);
  port.world->Require(config->blocking == 0, "a communicator blocks");
  port.world->Require(port.rank < 0, "two ranks are on one GPU");
  if (const Nccl::Result result = port.Enter(); result != Nccl::kSuccess) return result;
  port.rank = rank;
  ++port.world->communicators;
  *made = &port;
  return Nccl::kInProgress;
}

Nccl::Result FakeTransfer(const Transfer& transfer, int type, void* stream) {
  FakePort& port = *transfer.port;
  const std::lock_guard lock(port.world->mutex);
  const auto* const first = static_cast<const std::byte*>(transfer.memory);
  port.world->Require(port.rank >= 0 && type == Nccl::kUint8 && stream == &port, "a transfer has a wrong argument");
  port.world->Require(first >= port.memory.data() && first + transfer.bytes <= port.memory.data() + port.memory.size(),
                      "a transfer is outside its GPU's buffer");
  transfers_in_group.push_back(transfer);
  return port.Enter();
}

void MatchTransfers(FakeNccl::World& world, std::span<const Transfer> transfers) {
  for (const Transfer& one : transfers) {
    const auto other = std::ranges::find_if(transfers, [&](const Transfer& it) {
      return it.sends != one.sends && it.peer == one.port->rank && it.port->rank == one.peer && it.bytes == one.bytes;
    });
    world.Require(other != transfers.end(), "a transfer has no counterpart");
    if (other != transfers.end() && !one.sends) one.port->arrivals.emplace_back(*other, one);
  }
}

Nccl::Result FakeGroupEnd() {
  is_in_group = false;
  const std::vector<FakePort*> ports = std::exchange(ports_in_group, {});
  const std::vector<Transfer> transfers = std::exchange(transfers_in_group, {});
  if (ports.empty()) return Nccl::kSuccess;
  FakeNccl::World& world = *ports.front()->world;
  std::unique_lock lock(world.mutex);
  const NcclFault fault = world.groups++ == world.faulty_group ? world.fault : NcclFault::kNone;
  if (fault == NcclFault::kRefuses) return kFakeError;
  if (fault == NcclFault::kBlocks) world.released.wait(lock, [&] { return world.fault != NcclFault::kBlocks; });
  MatchTransfers(world, transfers);
  for (FakePort* port : ports) {
    port->fault = fault;
    port->polls_in_progress = port->polls_on_stream = kPollsOfEachStage;
  }
  return Nccl::kInProgress;
}

Nccl::Result FakeAsyncError(Nccl::Communicator communicator, Nccl::Result* state) {
  FakePort& port = *static_cast<FakePort*>(communicator);
  const std::lock_guard lock(port.world->mutex);
  if (port.polls_in_progress > 0 && port.fault != NcclFault::kNeverStarts) --port.polls_in_progress;
  *state = port.fault == NcclFault::kFailsLater ? kFakeError : Nccl::kSuccess;
  if (port.polls_in_progress > 0) *state = Nccl::kInProgress;
  return Nccl::kSuccess;
}

Nccl::Result FakeAbort(Nccl::Communicator communicator) {
  FakePort& port = *static_cast<FakePort*>(communicator);
  const std::lock_guard lock(port.world->mutex);
  port.world->Require(std::exchange(port.rank, -1) >= 0, "a communicator is aborted twice");
  --port.world->communicators;
  return Nccl::kSuccess;
}

Nccl FakeLibrary() {
  return {
      .version = "0.0.0",
      .get_unique_id = [](Nccl::UniqueId*) { return Nccl::kSuccess; },
      .init_rank = FakeInit,
      .get_async_error = FakeAsyncError,
      .abort = FakeAbort,
      .group_start = [] { return std::exchange(is_in_group, true) ? kFakeError : Nccl::kSuccess; },
      .group_end = FakeGroupEnd,
      .send =
          [](const void* from, size_t count, int type, int peer, void* port, void* stream) {
            return FakeTransfer({static_cast<FakePort*>(port), true, peer, const_cast<void*>(from), count}, type,
                                stream);
          },
      .receive =
          [](void* to, size_t count, int type, int peer, void* port, void* stream) {
            return FakeTransfer({static_cast<FakePort*>(port), false, peer, to, count}, type, stream);
          },
      .get_error_string = [](Nccl::Result) { return "a planted fault"; },
      .get_last_error = [](Nccl::Communicator) { return ""; },
  };
}

}  // namespace

FakeNccl::FakeNccl() : world_(std::make_shared<World>()) {}

std::vector<NcclRank> FakeNccl::NewRanks(uint32_t count, size_t buffer_bytes) const {
  const auto library = std::make_shared<const Nccl>(FakeLibrary());
  std::vector<NcclRank> ranks(count);
  for (NcclRank& rank : ranks) rank = {library, std::make_unique<FakePort>(world_, buffer_bytes)};
  return ranks;
}

void FakeNccl::PlantFault(uint64_t spared, NcclFault fault) const {
  const std::lock_guard lock(world_->mutex);
  world_->faulty_group = world_->groups + spared;
  world_->fault = fault;
  world_->released.notify_all();
}

void FakeNccl::Release() const { PlantFault(0, NcclFault::kNone); }

uint64_t FakeNccl::groups() const {
  const std::lock_guard lock(world_->mutex);
  return world_->groups;
}

int FakeNccl::communicators() const {
  const std::lock_guard lock(world_->mutex);
  return world_->communicators;
}

std::vector<std::string> FakeNccl::misuses() const {
  const std::lock_guard lock(world_->mutex);
  return world_->misuses;
}

}  // namespace kiln::gpu
