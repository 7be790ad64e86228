#pragma once

#include <cuda_runtime_api.h>

// Neither makes a CUDA context.
namespace kiln::gpu {

// How many GPUs CUDA shows. Throws kUnavailable, saying why, if there is none.
int CountGpus();
// Throws kUnavailable if there is no such GPU, or it is too old for Kiln's kernels.
cudaDeviceProp FindGpu(int ordinal);

}  // namespace kiln::gpu
