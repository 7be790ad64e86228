#include "compute/accelerator.h"

#include <fmt/format.h>

#include "base/error.h"
#include "compute/cuda/cuda_backend.h"
#include "compute/simd/simd_backend.h"

namespace kiln::compute {

Hardware ChooseHardware(DeviceChoice choice, const GpuChoice& /*gpus*/) {
  const auto on_cpu = [](std::string_view why) {
    return Hardware{nullptr, fmt::format("queries run on the CPU with {}: {}", SimdInstructionSet(), why)};
  };
  if (choice == DeviceChoice::kCpu) return on_cpu("--device cpu was given");
  try {
    std::shared_ptr<Accelerator> accelerator = NewCudaAccelerator();
    const gpu::Device& device = accelerator->device();
    std::string explanation = fmt::format(
        "queries run with CUDA on {} ({} GiB), {}; those of a few series, and data that is not hot, on the CPU with {}",
        device.name(), device.memory_bytes() >> 30,
        choice == DeviceChoice::kCuda ? "as --device cuda asks" : "the first GPU found", SimdInstructionSet());
    return {std::move(accelerator), std::move(explanation)};
  } catch (const Error& error) {
    if (choice == DeviceChoice::kAuto) return on_cpu(error.what());
    throw Error(error.kind(), fmt::format("cannot use --device cuda: {}", error.what()));
  }
}

}  // namespace kiln::compute
