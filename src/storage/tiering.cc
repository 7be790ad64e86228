#include "storage/tiering.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <vector>

#include "base/error.h"
#include "base/log.h"

namespace kiln::storage {
namespace {

using compute::Tier;

uint64_t DeviceWordsOf(const Block& block) { return block.words().size() + block.runs().words().size(); }

// A tier takes blocks from the newest on, and closes at the first that does not fit, so that it holds one span of time.
class TierRoom {
 public:
  TierRoom(int64_t newest_ms, int64_t age_ms, uint64_t bytes)
      : after_ms_(newest_ms - age_ms), bytes_(bytes), open_(age_ms > 0) {}

  bool Take(const Block& block, uint64_t bytes) {
    open_ = open_ && block.times().max_ms > after_ms_ && bytes <= bytes_;
    if (open_) bytes_ -= bytes;
    return open_;
  }

 private:
  int64_t after_ms_;
  uint64_t bytes_;
  bool open_;
};

// Sets each block's tier. `make_hot` is asked for the blocks that should be hot and have no copy, and says if it made
// one.
void Assign(const Options& options, int64_t newest_ms, std::span<PartitionVersion> partitions,
            const std::function<bool(PlacedBlock&)>& make_hot) {
  std::vector<PlacedBlock*> blocks;
  for (PartitionVersion& partition : partitions) {
    for (PlacedBlock& placed : partition.blocks) blocks.push_back(&placed);
  }
  std::ranges::stable_sort(blocks, std::greater(),
                           [](const PlacedBlock* placed) { return placed->block->times().max_ms; });

  const int64_t from_ms = std::clamp(newest_ms, -kTimeMsMax, options.env->NowMs());
  const uint64_t hot_bytes =
      options.accelerator ? options.hot_bytes.value_or(options.accelerator->device().memory_bytes() / 10 * 6) : 0;
  TierRoom hot(from_ms, options.hot_age_ms, hot_bytes);
  TierRoom warm(from_ms, options.warm_age_ms, options.warm_bytes ? *options.warm_bytes : UsableMemoryBytes() / 2);
  for (PlacedBlock* placed : blocks) {
    const Block& block = *placed->block;
    if (hot.Take(block, DeviceWordsOf(block) * sizeof(uint64_t)) && (placed->copy || make_hot(*placed))) {
      placed->tier = Tier::kHot;
    } else {
      placed->copy.reset();
      placed->tier = warm.Take(block, block.file().bytes().size()) ? Tier::kWarm : Tier::kCold;
    }
  }
}

}  // namespace

uint64_t BytesOf(const PlacedBlock& placed) {
  return placed.copy ? DeviceWordsOf(*placed.block) * sizeof(uint64_t) : placed.block->file().bytes().size();
}

void Demote(const Options& options, int64_t newest_ms, std::span<PartitionVersion> partitions) {
  Assign(options, newest_ms, partitions, [](PlacedBlock& /*placed*/) { return false; });
}

void Place(const Options& options, int64_t newest_ms, std::span<PartitionVersion> partitions) {
  bool failed = false;
  Assign(options, newest_ms, partitions, [&](PlacedBlock& placed) {
    if (failed) return false;
    try {
      const Block& block = *placed.block;
      block.file().SetResident(true);
      block.Verify();
      gpu::Device& device = options.accelerator->device();
      gpu::DeviceWords copy = device.Allocate(DeviceWordsOf(block));
      device.Upload(block.words(), copy.get());
      device.Upload(block.runs().words(), copy.get() + block.words().size());
      placed.copy = std::move(copy);
    } catch (const Error& error) {
      LogWarning(fmt::format("older blocks stay off the GPU for now: {}", error.what()));
      failed = true;
    }
    return !failed;
  });
  for (const PartitionVersion& partition : partitions) {
    for (const PlacedBlock& placed : partition.blocks) placed.block->file().SetResident(placed.tier == Tier::kWarm);
  }
}

}  // namespace kiln::storage
