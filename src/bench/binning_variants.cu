#include "bench/binning_variants.h"
#include "compute/bins/bin_kernels.cuh"
#include "gpu/cuda_handles.h"

namespace kiln::bench {
namespace {

// An event with five further fields, which a rule does not read.
struct alignas(64) EventRow {
  compute::BinEvent event;
  double others[5];
};

struct EventRows {
  const EventRow* rows;

  KILN_HOST_DEVICE compute::BinEvent operator[](size_t i) const { return rows[i].event; }
};

__global__ void FillRowsKernel(EventRow* rows, uint32_t count, uint32_t groups) {
  const size_t i = size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i < count) rows[i] = {BenchEvent(i, groups)};
}

__global__ void FillColumnsKernel(uint32_t* of_group, uint32_t* offsets_ms, double* values, uint32_t count,
                                  uint32_t groups) {
  const size_t i = size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i >= count) return;
  const compute::BinEvent event = BenchEvent(i, groups);
  of_group[i] = event.group;
  offsets_ms[i] = event.offset_ms;
  values[i] = event.value;
}

gpu::Event NewTimer() {
  cudaEvent_t event = nullptr;
  KILN_CUDA_CHECK(cudaEventCreate(&event));
  return gpu::Event(event);
}

template <typename Events>
BinningRuns Time(Events events, uint32_t count, uint32_t groups, size_t runs, cudaStream_t stream,
                 void (*launch)(const compute::BinJob<Events>&, cudaStream_t)) {
  KILN_CUDA_CHECK(cudaGetLastError());
  const std::vector<compute::Bin> empty(groups);
  const size_t bytes = groups * sizeof(compute::Bin);
  const gpu::DeviceMemory ring = gpu::NewDeviceMemory(bytes);
  const compute::BinJob<Events> job = {events, count, {static_cast<compute::Bin*>(ring.get()), 1, {}},
                                       groups, 1,     kBenchBinMs};
  const gpu::Event start = NewTimer();
  const gpu::Event stop = NewTimer();
  BinningRuns result{.bins = empty};
  // The first run loads the kernel, and is not timed.
  for (size_t run = 0; run <= runs; ++run) {
    KILN_CUDA_CHECK(cudaMemcpyAsync(ring.get(), empty.data(), bytes, cudaMemcpyHostToDevice, stream));
    KILN_CUDA_CHECK(cudaEventRecord(start.get(), stream));
    launch(job, stream);
    KILN_CUDA_CHECK(cudaEventRecord(stop.get(), stream));
    KILN_CUDA_CHECK(cudaStreamSynchronize(stream));
    float elapsed_ms = 0;
    KILN_CUDA_CHECK(cudaEventElapsedTime(&elapsed_ms, start.get(), stop.get()));
    if (run > 0) result.seconds.push_back(elapsed_ms / 1e3);
  }
  KILN_CUDA_CHECK(cudaMemcpyAsync(result.bins.data(), ring.get(), bytes, cudaMemcpyDeviceToHost, stream));
  KILN_CUDA_CHECK(cudaStreamSynchronize(stream));
  return result;
}

}  // namespace

BinningRuns TimeBinning(BinningVariant variant, uint32_t events, uint32_t groups, size_t runs) {
  const gpu::Stream stream = gpu::NewStream();
  const uint32_t blocks = CeilDiv(events, compute::kBinThreads);
  if (variant == BinningVariant::kRows) {
    const gpu::DeviceMemory memory = gpu::NewDeviceMemory(events * sizeof(EventRow));
    auto* const rows = static_cast<EventRow*>(memory.get());
    FillRowsKernel<<<blocks, compute::kBinThreads, 0, stream.get()>>>(rows, events, groups);
    return Time(EventRows{rows}, events, groups, runs, stream.get(), compute::LaunchInTables<EventRows>);
  }
  const gpu::DeviceMemory memory = gpu::NewDeviceMemory(events * sizeof(compute::BinEvent));
  auto* const values = static_cast<double*>(memory.get());
  auto* const of_group = reinterpret_cast<uint32_t*>(values + events);
  FillColumnsKernel<<<blocks, compute::kBinThreads, 0, stream.get()>>>(of_group, of_group + events, values, events,
                                                                       groups);
  using compute::EventColumns;
  return Time(EventColumns{of_group, of_group + events, values}, events, groups, runs, stream.get(),
              variant == BinningVariant::kProduct ? compute::LaunchInTables<EventColumns>
                                                  : compute::LaunchInRing<EventColumns>);
}

}  // namespace kiln::bench
