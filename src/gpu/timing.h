#pragma once

#include <cuda_runtime_api.h>

#include <algorithm>
#include <vector>

#include "gpu/cuda_handles.h"

namespace kiln::gpu {

// The seconds, by the GPU's clock, that the work takes which `enqueue` puts on `stream`: the median of `repeats` runs,
// after one that loads the kernels. Throws DeviceError.
template <typename Enqueue>
double MedianSeconds(cudaStream_t stream, size_t repeats, Enqueue&& enqueue) {
  std::vector<Event> marks;
  for (size_t i = 0; i <= repeats; ++i) {
    cudaEvent_t event = nullptr;
    KILN_CUDA_CHECK(cudaEventCreate(&event));
    marks.emplace_back(event);
  }
  // The runs are queued back to back, so that none includes a wait for the host.
  for (const Event& mark : marks) {
    enqueue();
    KILN_CUDA_CHECK(cudaGetLastError());
    KILN_CUDA_CHECK(cudaEventRecord(mark.get(), stream));
  }
  KILN_CUDA_CHECK(cudaStreamSynchronize(stream));
  std::vector<float> times_ms(repeats);
  for (size_t i = 0; i < repeats; ++i) {
    KILN_CUDA_CHECK(cudaEventElapsedTime(&times_ms[i], marks[i].get(), marks[i + 1].get()));
  }
  std::sort(times_ms.begin(), times_ms.end());
  return times_ms[repeats / 2] / 1e3;
}

}  // namespace kiln::gpu
