#include "storage/tiering.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <map>
#include <set>
#include <vector>

#include "base/error.h"
#include "base/log.h"
#include "storage/commons.h"
#include "storage/ram_shares.h"

namespace kiln::storage {
namespace {

using compute::Tier;

gpu::DeviceWords CopyTo(gpu::Device& device, std::span<const uint64_t> words) {
  gpu::DeviceWords copy = device.Allocate(words.size());
  device.Upload(words, copy.get());
  return copy;
}

uint64_t DeviceWordsOf(const Block& block) { return block.words().size() + block.runs().words().size(); }

// Kiln's own samples must not make a user's look younger.
TimeRange AgingTimes(const Block& block) { return block.user().samples > 0 ? block.user().times : block.times(); }

// A tier takes blocks from the newest on, and closes at the first that does not fit, so that it holds one span of time.
class TierRoom {
 public:
  TierRoom(int64_t newest_ms, int64_t age_ms, uint64_t bytes)
      : after_ms_(newest_ms - age_ms), bytes_(bytes), open_(age_ms > 0) {}

  bool Take(const Block& block, uint64_t bytes) {
    open_ = open_ && AgingTimes(block).max_ms > after_ms_ && bytes <= bytes_;
    if (open_) bytes_ -= bytes;
    return open_;
  }

 private:
  int64_t after_ms_;
  uint64_t bytes_;
  bool open_;
};

compute::Accelerator& HomeOf(const Options& options, const Block& block) {
  return options.accelerator->shard(options.accelerator->ShardOf(block.partition()));
}

// By card, for those that work. Shards on one card share its room.
std::map<int, TierRoom> HotRooms(const Options& options, int64_t from_ms) {
  std::map<int, TierRoom> rooms;
  for (uint32_t number = 0; options.accelerator && number < options.accelerator->shards(); ++number) {
    compute::Accelerator& shard = options.accelerator->shard(number);
    if (shard.device().is_lost()) continue;
    const uint64_t bytes = options.hot_bytes.value_or(shard.device().memory_bytes() / 10 * 6);
    rooms.try_emplace(shard.card(), from_ms, options.hot_age_ms, ShareOf(options, bytes));
  }
  return rooms;
}

// Sets each block's tier. `make_hot` is asked for the blocks that should be hot and have no copy, and says if it made
// one.
void Assign(const Options& options, int64_t newest_ms, std::span<PartitionVersion> partitions,
            const std::function<bool(PlacedBlock&)>& make_hot) {
  std::vector<PlacedBlock*> blocks;
  for (PartitionVersion& partition : partitions) {
    for (PlacedBlock& placed : partition.blocks) {
      if (AgingTimes(*placed.block).min_ms > partition.spilled_through_ms) {
        blocks.push_back(&placed);
      } else {
        placed = {placed.block, Tier::kCold};
      }
    }
  }
  std::ranges::stable_sort(blocks, std::greater(),
                           [](const PlacedBlock* placed) { return AgingTimes(*placed->block).max_ms; });

  const int64_t from_ms = AgeOriginMs(options, newest_ms);
  std::map<int, TierRoom> hot_rooms = HotRooms(options, from_ms);
  TierRoom warm(from_ms, options.warm_age_ms, ShareOf(options, RamShares(options).warm_block_bytes));
  for (PlacedBlock* placed : blocks) {
    const Block& block = *placed->block;
    const auto hot = hot_rooms.empty() ? hot_rooms.end() : hot_rooms.find(HomeOf(options, block).card());
    const bool fits = hot != hot_rooms.end() && hot->second.Take(block, DeviceWordsOf(block) * sizeof(uint64_t));
    if (fits && (placed->device_runs || make_hot(*placed))) {
      placed->tier = Tier::kHot;
    } else {
      placed->device_words = placed->device_runs = nullptr;
      placed->tier = warm.Take(block, block.file().bytes().size()) ? Tier::kWarm : Tier::kCold;
    }
  }
}

}  // namespace

int64_t AgeOriginMs(const Options& options, int64_t newest_ms) {
  return std::clamp(newest_ms, -kTimeMsMax, options.env->NowMs());
}

uint64_t BytesOf(const PlacedBlock& placed) {
  return placed.device_runs ? DeviceWordsOf(*placed.block) * sizeof(uint64_t) : placed.block->file().bytes().size();
}

void Demote(const Options& options, int64_t newest_ms, std::span<PartitionVersion> partitions) {
  Assign(options, newest_ms, partitions, [](PlacedBlock& /*placed*/) { return false; });
}

void Place(const Options& options, int64_t newest_ms, std::span<PartitionVersion> partitions) {
  std::set<int> failed_cards;
  Assign(options, newest_ms, partitions, [&](PlacedBlock& placed) {
    const Block& block = *placed.block;
    compute::Accelerator& home = HomeOf(options, block);
    if (failed_cards.contains(home.card())) return false;
    try {
      gpu::Device& device = home.device();
      if (!placed.device_words) {
        block.file().SetResident(true);
        block.Verify();
        placed.device_words = CopyTo(device, block.words());
        block.file().SetResident(false);
      }
      placed.device_runs = CopyTo(device, block.runs().words());
    } catch (const Error& error) {
      LogWarning(fmt::format("older blocks stay off the GPU for now: {}", error.what()));
      failed_cards.insert(home.card());
      return false;
    }
    return true;
  });
  for (const PartitionVersion& partition : partitions) {
    for (const PlacedBlock& placed : partition.blocks) {
      if (placed.tier != Tier::kWarm) placed.block->file().SetResident(false);
    }
  }
}

void ReadWarmBlocksIn(std::span<const PartitionVersion> partitions) {
  for (const PartitionVersion& partition : partitions) {
    for (const PlacedBlock& placed : partition.blocks) {
      if (placed.tier == Tier::kWarm) placed.block->file().SetResident(true);
    }
  }
}

}  // namespace kiln::storage
