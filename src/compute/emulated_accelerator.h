#pragma once

#include <cstdint>
#include <memory>

#include "compute/accelerator.h"

namespace kiln::compute {

enum class GpuFault {
  kPassing,  // The operation throws, and the next one works.
  kSticky,   // It throws, and so does every later one.
  kDelayed,  // It and all later ones do nothing, and only those that wait for the device throw, as after a bad kernel.
};

// For tests: a "GPU" whose memory is separate RAM that starts as garbage, and whose threads are loops. It runs the same
// jobs and takes the same copies as a real one.
class EmulatedAccelerator : public Accelerator {
 public:
  // Allocations, copies, patches, launches and streams opened, so far.
  virtual uint64_t operations() const = 0;
  // Strikes the operation that follows `spared` more. It replaces a fault that has not struck yet.
  virtual void PlantFault(uint64_t spared, GpuFault fault) = 0;
  // Allocations fail if more than `bytes` would be in use, as when another process holds the rest.
  virtual void LimitMemory(uint64_t bytes) = 0;
  virtual uint64_t allocated_bytes() const = 0;
};

std::shared_ptr<EmulatedAccelerator> NewEmulatedAccelerator(uint64_t memory_bytes = uint64_t{8} << 30, int card = 0);

}  // namespace kiln::compute
