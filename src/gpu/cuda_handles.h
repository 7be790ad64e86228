#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <memory>
#include <type_traits>

#include "gpu/cuda_device.h"

// Owners for CUDA's handles. Each is made, and is to be dropped, with its GPU in use.
namespace kiln::gpu {

template <typename Handle, cudaError_t (*kRelease)(Handle)>
struct Release {
  void operator()(Handle handle) const noexcept { NoteCuda(kRelease(handle), "releasing a handle"); }
};

template <typename Handle, cudaError_t (*kRelease)(Handle)>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Release<Handle, kRelease>>;

using Stream = Owned<cudaStream_t, cudaStreamDestroy>;
using Event = Owned<cudaEvent_t, cudaEventDestroy>;
using MemoryPool = Owned<cudaMemPool_t, cudaMemPoolDestroy>;
using PinnedMemory = Owned<void*, cudaFreeHost>;
using DeviceMemory = Owned<void*, cudaFree>;

// An urgent stream's kernels take the next free multiprocessors, ahead of a running scan's remaining blocks.
inline Stream NewStream(bool urgent = false) {
  int least = 0;
  int greatest = 0;
  KILN_CUDA_CHECK(cudaDeviceGetStreamPriorityRange(&least, &greatest));
  cudaStream_t stream = nullptr;
  KILN_CUDA_CHECK(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, urgent ? greatest : least));
  return Stream(stream);
}

// A thread that waits for an event spins, unless the event `sleeps`.
inline Event NewEvent(bool sleeps = false) {
  cudaEvent_t event = nullptr;
  KILN_CUDA_CHECK(cudaEventCreateWithFlags(&event, cudaEventDisableTiming | (sleeps ? cudaEventBlockingSync : 0)));
  return Event(event);
}

// Keeps up to `kept_bytes` of freed memory for reuse.
inline MemoryPool NewMemoryPool(int ordinal, uint64_t kept_bytes) {
  cudaMemPoolProps properties = {};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location.type = cudaMemLocationTypeDevice;
  properties.location.id = ordinal;
  cudaMemPool_t pool = nullptr;
  KILN_CUDA_CHECK(cudaMemPoolCreate(&pool, &properties));
  MemoryPool owned(pool);
  KILN_CUDA_CHECK(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &kept_bytes));
  return owned;
}

inline PinnedMemory NewPinnedMemory(size_t bytes) {
  void* memory = nullptr;
  KILN_CUDA_CHECK(cudaHostAlloc(&memory, bytes, cudaHostAllocMapped | cudaHostAllocPortable));
  return PinnedMemory(memory);
}

// Outside any pool, so that all of it goes back to the driver.
inline DeviceMemory NewDeviceMemory(size_t bytes) {
  void* memory = nullptr;
  KILN_CUDA_CHECK(cudaMalloc(&memory, bytes));
  return DeviceMemory(memory);
}

}  // namespace kiln::gpu
