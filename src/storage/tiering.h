#pragma once

#include <cstdint>
#include <span>

#include "storage/options.h"
#include "storage/version.h"

namespace kiln::storage {

// The moment from which ages count back. `newest_ms` is the time of the newest sample that a user stored.
int64_t AgeOriginMs(const Options& options, int64_t newest_ms);

// The bytes that a block takes in its tier.
uint64_t BytesOf(const PlacedBlock& placed);

// These put blocks in the fastest tier that their age allows and that has room, newest first. Each card has a hot
// tier of its own, for the partitions of its shards.

// Only takes copies away, and labels the blocks that have none: it is quick, and reads nothing.
void Demote(const Options& options, int64_t newest_ms, std::span<PartitionVersion> partitions);
// Also copies hot blocks to the GPU, and lets go of the RAM of all but warm ones. A block that cannot be copied stays
// warm.
void Place(const Options& options, int64_t newest_ms, std::span<PartitionVersion> partitions);

void ReadWarmBlocksIn(std::span<const PartitionVersion> partitions);

}  // namespace kiln::storage
