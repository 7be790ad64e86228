#include "storage/shards.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/log.h"
#include "compute/shards/sharded_scanner.h"

namespace kiln::storage {

uint32_t EvenPartitions(const Options& options) {
  const uint32_t shards = options.accelerator ? options.accelerator->shards() : 1;
  return std::min(CeilDiv(options.partitions, shards), kPartitionsMax / shards) * shards;
}

void WarnOfUnevenShards(const Options& options, uint32_t partitions) {
  const uint32_t shards = options.accelerator ? options.accelerator->shards() : 1;
  if (partitions % shards == 0) return;
  static RareWarning warning;
  warning.Log(fmt::format(
      "{} has {} partitions for {} shards, so {}; a folder keeps its partitions, so give --gpus a number of cards that "
      "divides {}, or copy the data to a new folder",
      options.directory.string(), partitions, shards,
      partitions < shards ? fmt::format("only {} of them hold data", partitions) : "some hold more than others",
      partitions));
}

std::vector<int64_t> OnDeviceFromMs(compute::Accelerator& accelerator, const Moment& moment) {
  std::vector<int64_t> from_ms(accelerator.shards(), compute::kNeverMs);
  for (uint32_t shard = 0; shard < std::min<size_t>(from_ms.size(), moment.arenas.size()); ++shard) {
    if (!accelerator.shard(shard).device().is_lost()) from_ms[shard] = INT64_MIN;
  }
  for (uint32_t partition = 0; partition < moment.arenas.size(); ++partition) {
    const auto& [pages, overlay] = moment.arenas[partition];
    int64_t& of_shard = from_ms[accelerator.ShardOf(partition)];
    of_shard = pages.device && overlay.device ? std::max(of_shard, moment.version->OnDeviceFromMs(partition))
                                              : compute::kNeverMs;
  }
  return from_ms;
}

}  // namespace kiln::storage
