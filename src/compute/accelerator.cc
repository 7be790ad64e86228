#include "compute/accelerator.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <set>

#include "base/error.h"
#include "base/log.h"
#include "compute/cuda/cuda_backend.h"
#include "compute/shards/sharded_accelerator.h"
#include "compute/simd/simd_backend.h"
#include "gpu/find_gpus.h"

namespace kiln::compute {
namespace {

using Accelerators = std::vector<std::shared_ptr<Accelerator>>;

// With `takes_all`, one card that is broken or too old does not keep Kiln from the others.
Accelerators OpenCards(const GpuChoice& gpus) {
  Accelerators opened;
  for (const int card : gpus.cards) opened.push_back(NewCudaAccelerator(card));
  if (!opened.empty()) return opened;
  for (int card = 0, count = gpus.takes_all ? gpu::CountGpus() : 1; card < count; ++card) {
    try {
      opened.push_back(NewCudaAccelerator(card));
    } catch (const Error& error) {
      if (opened.empty() && card == count - 1) throw;
      LogWarning(fmt::format("--gpus all leaves out GPU {}: {}", card, error.what()));
    }
  }
  return opened;
}

std::string DescribeCard(Accelerator& accelerator) {
  return fmt::format("{} ({} GiB)", accelerator.device().name(), accelerator.device().memory_bytes() >> 30);
}

struct Merging {
  std::unique_ptr<gpu::NcclGroup> nccl;
  std::string how;
};

Merging ChooseMerging(const Accelerators& shards, const std::string& library) {
  const auto on_host = [](std::string_view why) { return Merging{nullptr, fmt::format("on the host ({})", why)}; };
  std::set<int> cards;
  for (const auto& shard : shards) cards.insert(shard->card());
  if (cards.size() < shards.size()) return on_host("shards share a card");
  if (library.empty()) return on_host("NCCL is turned off");
  try {
    const std::shared_ptr<const gpu::Nccl> nccl = gpu::Nccl::Open(library);
    std::vector<gpu::NcclRank> ranks;
    for (const auto& shard : shards) ranks.push_back({nccl, gpu::OpenCudaPort(shard->card())});
    return {std::make_unique<gpu::NcclGroup>(std::move(ranks), gpu::NcclOptions()), "with NCCL " + nccl->version};
  } catch (const Error& error) {
    return on_host(error.what());
  }
}

Hardware Combine(Accelerators shards, const std::string& nccl_library) {
  std::vector<std::string> cards;
  for (const auto& shard : shards) cards.push_back(fmt::format("GPU {}, {}", shard->card(), DescribeCard(*shard)));
  auto [nccl, how] = ChooseMerging(shards, nccl_library);
  return {std::make_shared<ShardedAccelerator>(std::move(shards), std::move(nccl)),
          fmt::format("in {} shards [{}], merged {}", cards.size(), fmt::join(cards, "; "), how)};
}

}  // namespace

Hardware ChooseHardware(DeviceChoice choice, const GpuChoice& gpus) {
  const auto on_cpu = [](std::string_view why) {
    return Hardware{nullptr, fmt::format("queries run on the CPU with {}: {}", SimdInstructionSet(), why)};
  };
  if (choice == DeviceChoice::kCpu) return on_cpu("--device cpu was given");
  Accelerators shards;
  try {
    shards = OpenCards(gpus);
  } catch (const Error& error) {
    if (choice == DeviceChoice::kAuto && gpus.cards.empty()) return on_cpu(error.what());
    const std::string flag =
        gpus.cards.empty() ? "--device cuda" : fmt::format("--gpus {}", fmt::join(gpus.cards, ","));
    throw Error(error.kind(), fmt::format("cannot use {}: {}", flag, error.what()));
  }

  Hardware hardware;
  if (shards.size() > 1) {
    hardware = Combine(std::move(shards), gpus.nccl);
  } else {
    std::string why = choice == DeviceChoice::kCuda ? "as --device cuda asks" : "the first GPU found";
    if (gpus.takes_all) why = "the only GPU found";
    if (!gpus.cards.empty()) why = fmt::format("as --gpus {} asks", gpus.cards.front());
    hardware = {shards.front(), fmt::format("on {}, {}", DescribeCard(*shards.front()), why)};
  }
  hardware.explanation =
      fmt::format("queries run with CUDA {}; those of a few series, and data that is not hot, on the CPU with {}",
                  hardware.explanation, SimdInstructionSet());
  return hardware;
}

}  // namespace kiln::compute
