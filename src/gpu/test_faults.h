#pragma once

#include <memory>
#include <vector>

// For tests: what goes wrong with a real GPU. Neither is counted as a failure of the device.
namespace kiln::gpu {

// Takes all the memory that the GPU has free, until the result is dropped.
std::vector<std::shared_ptr<void>> TakeFreeMemory();

// Runs a kernel that traps, after which this process can never use the GPU again. False if CUDA reported no error.
bool BreakContext();

}  // namespace kiln::gpu
