#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "compute/backend.h"
#include "compute/bins/bin_ring.h"
#include "gpu/device.h"

namespace kiln::compute {

// A device that holds copies of data and runs queries over them. Thread-safe.
class Accelerator {
 public:
  virtual ~Accelerator() = default;
  virtual gpu::Device& device() = 0;
  // A back end for one query. It sees every copy to the device that was started before this call.
  virtual std::unique_ptr<Backend> NewBackend(const QueryLimits& limits) = 0;
  // In the device's memory. It must not outlive the accelerator.
  virtual std::unique_ptr<BinRing> NewBinRing(uint32_t slots) = 0;
};

enum class DeviceChoice { kAuto, kCpu, kCuda };

struct Hardware {
  std::shared_ptr<Accelerator> accelerator;  // Null when all work runs on the CPU.
  std::string explanation;                   // One line for the user: which back end runs, and why.
};

// Throws kUnavailable for kCuda if there is no usable GPU.
Hardware ChooseHardware(DeviceChoice choice);

}  // namespace kiln::compute
