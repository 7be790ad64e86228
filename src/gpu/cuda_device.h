#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <memory>

#include "gpu/device.h"

// Counts a failure, and throws DeviceError, naming the call and the cause.
#define KILN_CUDA_CHECK(call) ::kiln::gpu::CheckCuda(call, #call)
// For destructors: only counts a failure. True if there was none.
#define KILN_CUDA_NOTE(call) ::kiln::gpu::NoteCuda(call, #call)

namespace kiln::gpu {

void CheckCuda(cudaError_t result, const char* call);
bool NoteCuda(cudaError_t result, const char* call) noexcept;

// Makes a GPU the one that this thread's next CUDA calls go to, and that their failures count against. Any thread may
// come from work on another, so each run of calls begins with this. None switches back, as that would make a context
// on a card that Kiln may not have been given.
void UseGpu(int ordinal);
// For destructors: only counts a failure.
void TryUseGpu(int ordinal) noexcept;

// The stream of one query, with memory that is ordered on it. Not thread-safe. Destroying it waits for its work.
class QueryStream {
 public:
  virtual ~QueryStream() = default;

  // As UseGpu, for its GPU. Returns the stream to launch on.
  virtual cudaStream_t Use() const = 0;
  // Dropping the memory frees it after the work enqueued by then. It must not outlive the stream.
  virtual std::shared_ptr<void> Allocate(size_t bytes) = 0;
  // `from` may change on return, unless it is pinned: then only after the next CopyOut.
  virtual void CopyIn(void* to, const void* from, size_t bytes) = 0;
  // Waits for all work enqueued so far.
  virtual void Wait() = 0;
  // Waits too. The copy may outlive the stream.
  virtual std::shared_ptr<const void> CopyOut(const void* from, size_t bytes) = 0;
};

class CudaDevice : public Device {
 public:
  // The GPU that CUDA shows under that number. Throws kUnavailable, saying why, if it is not usable.
  static std::shared_ptr<CudaDevice> Open(int ordinal);

  // Its work runs after every patch started so far.
  virtual std::unique_ptr<QueryStream> OpenStream() = 0;
};

}  // namespace kiln::gpu
