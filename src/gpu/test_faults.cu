#include "gpu/test_faults.h"

#include <cuda_runtime_api.h>

namespace kiln::gpu {
namespace {

__global__ void TrapKernel() { __trap(); }

}  // namespace

std::vector<std::shared_ptr<void>> TakeFreeMemory() {
  std::vector<std::shared_ptr<void>> taken;
  for (size_t bytes = size_t{16} << 30; bytes >= size_t{1} << 20; bytes /= 2) {
    for (void* memory = nullptr; cudaMalloc(&memory, bytes) == cudaSuccess;) {
      taken.emplace_back(memory, [](void* freed) { cudaFree(freed); });
    }
  }
  cudaGetLastError();
  return taken;
}

bool BreakContext() {
  TrapKernel<<<1, 1>>>();
  return cudaDeviceSynchronize() != cudaSuccess;
}

}  // namespace kiln::gpu
