#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include "base/thread_pool.h"
#include "compute/accelerator.h"
#include "compute/shard_backend.h"
#include "gpu/nccl/group.h"

namespace kiln::compute {

// Several accelerators, each of which holds a shard of the series. Any number of stores may share it. Thread-safe.
class ShardedAccelerator : public Accelerator {
 public:
  // Counted from the start.
  struct Scans {
    std::atomic<uint64_t> on_gpu = 0;
    std::atomic<uint64_t> on_cpu = 0;  // While other shards' were on their GPUs.
  };
  struct Merges {
    std::atomic<uint64_t> with_nccl = 0;
    std::atomic<uint64_t> on_host = 0;
  };

  // `nccl` has a rank for each shard, or is null.
  ShardedAccelerator(std::vector<std::shared_ptr<Accelerator>> shards, std::unique_ptr<gpu::NcclGroup> nccl)
      : shards_(std::move(shards)), nccl_(std::move(nccl)), pool_(shards_.size()), scans_(shards_.size()) {}

  gpu::Device& device() override { return shards_.front()->device(); }
  int card() const override { return shards_.front()->card(); }
  std::unique_ptr<ShardBackend> NewBackend(const QueryLimits& limits) override {
    return shards_.front()->NewBackend(limits);
  }
  std::unique_ptr<BinRing> NewBinRing(uint32_t slots) override { return shards_.front()->NewBinRing(slots); }

  uint32_t shards() const override { return static_cast<uint32_t>(shards_.size()); }
  Accelerator& shard(uint32_t number) override { return *shards_[number]; }
  ShardedAccelerator* sharded() override { return this; }

  // Null while the host merges.
  gpu::NcclGroup* nccl() { return nccl_ && nccl_->is_up() ? nccl_.get() : nullptr; }
  // A thread for each shard. They mostly wait for their GPUs, so they are not among a store's.
  ThreadPool& pool() { return pool_; }

  Scans& scans(uint32_t shard) { return scans_[shard]; }
  Merges& merges() { return merges_; }

 private:
  std::vector<std::shared_ptr<Accelerator>> shards_;
  std::unique_ptr<gpu::NcclGroup> nccl_;
  ThreadPool pool_;
  std::vector<Scans> scans_;
  Merges merges_;
};

}  // namespace kiln::compute
