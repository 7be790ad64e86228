#pragma once

#include <cstdint>
#include <vector>

#include "storage/options.h"
#include "storage/selected_series.h"

// Each partition lies on one shard of the store's accelerator.
namespace kiln::storage {

// The least number of partitions, from `options.partitions` on, that gives each shard as many as any other. If no
// folder can have so many, the most that does.
uint32_t EvenPartitions(const Options& options);

// Logs a warning if a folder with so many partitions leaves some shards with less than others.
void WarnOfUnevenShards(const Options& options, uint32_t partitions);

// By shard: the time from which its GPU has every sample that is not in Parquet. It is compute::kNeverMs if the GPU is
// lost, lacks a mirror, or has no partition.
std::vector<int64_t> OnDeviceFromMs(compute::Accelerator& accelerator, const Moment& moment);

}  // namespace kiln::storage
