#pragma once

#include <cstddef>
#include <memory>
#include <span>

namespace kiln::gpu {

// Where NCCL meets one GPU: a stream and a buffer that nothing else uses. So a collective that hangs, or that goes on
// after it was given up, neither holds up a query nor writes to its memory. A failure throws DeviceError.
class Port {
 public:
  virtual ~Port() = default;

  // In the GPU's memory.
  virtual std::span<std::byte> buffer() const = 0;
  // As UseGpu, for its GPU. Returns its stream.
  virtual void* Use() const = 0;
  virtual bool IsIdle() const = 0;
  // Within its GPU, or between that and RAM. Returns when the bytes have arrived.
  virtual void Copy(void* to, const void* from, size_t bytes) = 0;
};

// Throws kUnavailable if the GPU is not usable.
std::unique_ptr<Port> OpenCudaPort(int ordinal, size_t buffer_bytes = 64 << 20);

}  // namespace kiln::gpu
