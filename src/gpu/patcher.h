#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <mutex>
#include <span>

#include "gpu/cuda_handles.h"
#include "gpu/device.h"

namespace kiln::gpu {

// Carries scattered words to the GPU through two pinned buffers: the host fills one while a kernel reads the other
// across the bus and puts each word in its place. Thread-safe; there are a few such lanes, so that partitions can
// gather their words side by side. Each call, and the destructor, needs the GPU in use that it was made on.
class Patcher {
 public:
  Patcher();
  ~Patcher();

  // As Device::Patch.
  void Patch(const uint64_t* source, std::span<const WordRange> ranges, uint64_t* destination);

  cudaStream_t stream() const { return stream_.get(); }
  // Makes later work on `other` wait for the patches whose calls have returned.
  void OrderBefore(cudaStream_t other) const;

 private:
  struct Buffer {
    PinnedMemory words;
    PinnedMemory places;
    Event emptied;
  };

  struct Lane {
    std::mutex mutex;
    std::array<Buffer, 2> buffers;
    size_t turn = 0;
  };

  void SendAll(Lane& lane, const uint64_t* source, std::span<const WordRange> ranges, uint64_t* destination);
  void Send(Buffer& buffer, uint32_t count, uint64_t* destination);

  Stream stream_ = NewStream(/*urgent=*/true);
  Event landed_ = NewEvent();
  std::mutex landing_;  // So that `landed_` never goes back.
  std::array<Lane, 4> lanes_;
  std::atomic<size_t> calls_ = 0;
};

}  // namespace kiln::gpu
