#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <map>
#include <memory>
#include <mutex>

#include "gpu/cuda_handles.h"

namespace kiln::gpu {

// Pinned buffers for what queries send and fetch. Pinning takes far longer than the copy that it speeds up, so they are
// kept. Thread-safe.
class PinnedCache : public std::enable_shared_from_this<PinnedCache> {
 public:
  explicit PinnedCache(int ordinal) : ordinal_(ordinal) {}
  ~PinnedCache() { TryUseGpu(ordinal_); }

  // Null when the cache would grow past its limit, or pinning fails: use plain memory then.
  std::shared_ptr<void> Borrow(size_t bytes) {
    const size_t size = std::bit_ceil(std::max(bytes, +kBufferBytesMin));
    const std::lock_guard lock(mutex_);
    PinnedMemory memory;
    if (auto kept = idle_.extract(size)) {
      memory = std::move(kept.mapped());
    } else {
      if (total_bytes_ + size > kTotalBytesMax) return nullptr;
      try {
        UseGpu(ordinal_);
        memory = NewPinnedMemory(size);
      } catch (const DeviceError&) {
        return nullptr;
      }
      total_bytes_ += size;
    }
    return {memory.release(), [self = shared_from_this(), size](void* returned) {
              const std::lock_guard relock(self->mutex_);
              self->idle_.emplace(size, returned);
            }};
  }

 private:
  static constexpr size_t kBufferBytesMin = 64 << 10;
  static constexpr size_t kTotalBytesMax = size_t{1} << 30;

  int ordinal_;
  std::mutex mutex_;
  std::multimap<size_t, PinnedMemory> idle_;
  size_t total_bytes_ = 0;
};

}  // namespace kiln::gpu
