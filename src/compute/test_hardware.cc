#include "compute/test_hardware.h"

#include <hwy/targets.h>

#include <cstdlib>

#include "base/error.h"
#include "compute/cuda/cuda_backend.h"
#include "compute/emulated_accelerator.h"
#include "compute/shards/sharded_accelerator.h"
#include "gpu/nccl/test_nccl.h"

namespace kiln::compute {
namespace {

// The targets compiled into this build, whether or not this CPU has them.
std::vector<int64_t> CompiledTargets() {
  std::vector<int64_t> targets;
  for (int64_t rest = HWY_TARGETS; rest != 0; rest &= rest - 1) targets.push_back(rest & -rest);
  return targets;
}

std::shared_ptr<Accelerator> NewEmulatedShards(bool with_nccl) {
  constexpr int kShards = 3;
  std::vector<std::shared_ptr<Accelerator>> shards(kShards);
  for (int card = 0; card < kShards; ++card) shards[card] = NewEmulatedAccelerator(uint64_t{8} << 30, card);
  std::unique_ptr<gpu::NcclGroup> nccl;
  if (with_nccl) {
    nccl = std::make_unique<gpu::NcclGroup>(gpu::FakeNccl().NewRanks(kShards, 256 << 10), gpu::NcclOptions());
  }
  return std::make_shared<ShardedAccelerator>(std::move(shards), std::move(nccl));
}

}  // namespace

std::vector<std::string> TestHardwareNames() {
  std::vector<std::string> names;
  for (const int64_t target : CompiledTargets()) names.emplace_back(hwy::TargetName(target));
  names.insert(names.end(), {"emulated", "cuda"});
  return names;
}

std::vector<std::string> TestDeviceNames() { return {hwy::TargetName(HWY_STATIC_TARGET), "emulated", "cuda"}; }

TestHardware::TestHardware(const std::string& name) {
  if (name == "emulated") {
    accelerator_ = NewEmulatedAccelerator();
    return;
  }
  if (name == "emulated_shards" || name == "emulated_nccl") {
    accelerator_ = NewEmulatedShards(/*with_nccl=*/name == "emulated_nccl");
    return;
  }
  if (name == "cuda" || name == "cuda_shards") {
    try {
      accelerator_ =
          name == "cuda" ? NewCudaAccelerator() : ChooseHardware(DeviceChoice::kCuda, {.cards = {0, 0, 0}}).accelerator;
    } catch (const Error& error) {
      if (std::getenv("KILN_REQUIRE_GPU") != nullptr) throw;
      skip_reason_ = std::string("needs a GPU: ") + error.what();
    }
    return;
  }
  for (const int64_t target : CompiledTargets()) {
    if (name == hwy::TargetName(target) && (hwy::SupportedTargets() & target) != 0) {
      hwy::SetSupportedTargetsForTest(target);
      return;
    }
  }
  skip_reason_ = "needs a CPU with " + name;
}

TestHardware::~TestHardware() { hwy::SetSupportedTargetsForTest(0); }

}  // namespace kiln::compute
