#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "compute/backend.h"
#include "compute/bins/bin_ring.h"
#include "gpu/device.h"

namespace kiln::compute {

class ShardBackend;
class ShardedAccelerator;

// A device that holds copies of data and runs queries over them. Thread-safe.
class Accelerator {
 public:
  virtual ~Accelerator() = default;
  virtual gpu::Device& device() = 0;
  // CUDA's number for the device.
  virtual int card() const = 0;
  // A back end for one query. It sees every copy to the device that was started before this call.
  virtual std::unique_ptr<ShardBackend> NewBackend(const QueryLimits& limits) = 0;
  // In the device's memory. It must not outlive the accelerator.
  virtual std::unique_ptr<BinRing> NewBinRing(uint32_t slots) = 0;

  // It may stand for several shards, each on a device. The methods above are then the first one's.
  virtual uint32_t shards() const { return 1; }
  virtual Accelerator& shard(uint32_t /*number*/) { return *this; }
  // Null if there is one shard.
  virtual ShardedAccelerator* sharded() { return nullptr; }

  uint32_t ShardOf(uint32_t partition) const { return partition % shards(); }
};

enum class DeviceChoice { kAuto, kCpu, kCuda };

struct Hardware {
  std::shared_ptr<Accelerator> accelerator;  // Null when all work runs on the CPU.
  std::string explanation;                   // One line for the user: which back end runs, and why.
};

// Which GPUs hold shards. By default there is one shard, on the first.
struct GpuChoice {
  bool takes_all = false;
  std::vector<int> cards;  // Otherwise these, if any. One that is named again holds another shard.
  std::string nccl;        // The library that merges the shards' results. If empty, the host does.
};

// Throws kUnavailable for kCuda if there is no usable GPU, and if a card that `gpus` names is not usable.
Hardware ChooseHardware(DeviceChoice choice, const GpuChoice& gpus = {});

}  // namespace kiln::compute
