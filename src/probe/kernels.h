#pragma once

// Each measures this thread's CUDA device, and checks every number that it computes against the host's. A wrong one
// throws DeviceError, as a failure of CUDA does.
namespace kiln::probe {

// Operations a second; a fused multiply-add counts as two.
double MeasureFp32Flops();

enum class TensorInstruction {
  kMma,    // Every card has it.
  kWgmma,  // Only Hopper has it, and needs it to reach its peak.
};
TensorInstruction BestTensorInstruction();
// Of dense bfloat16 products, summed in float32.
double MeasureTensorFlops(TensorInstruction instruction);

// From the launch of an empty kernel until the host knows that it has ended.
double MeasureLaunchSeconds();

}  // namespace kiln::probe
