#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>

#include "base/thread_pool.h"
#include "storage/options.h"

namespace kiln::storage {

struct ColdMemory;

// The threads and memory of a store, or of all the stores of a cluster's node. Thread-safe.
class Commons {
 public:
  explicit Commons(const Options& options);

  ThreadPool& pool() { return pool_; }
  // For requests to a cold store that is no folder. It is started by the first call.
  ThreadPool& remote_pool();
  const std::shared_ptr<ColdMemory>& cold_memory() const { return cold_memory_; }
  // Held during a spill, which takes a whole share of the RAM.
  std::mutex& spilling() { return spilling_; }

  // Each store gets an equal part of the hot and warm tiers and of the head's allowance.
  void SetSharers(uint32_t count) { sharers_ = count; }
  uint32_t sharers() const { return sharers_; }

 private:
  ThreadPool pool_;
  std::once_flag remote_pool_started_;
  std::optional<ThreadPool> remote_pool_;
  std::shared_ptr<ColdMemory> cold_memory_;
  std::mutex spilling_;
  std::atomic<uint32_t> sharers_ = 1;
};

// One store's part of `bytes`.
uint64_t ShareOf(const Options& options, uint64_t bytes);

}  // namespace kiln::storage
