#pragma once

#include <algorithm>

#include "compute/bins/bin_jobs.h"
#include "gpu/cuda_device.h"

namespace kiln::compute {

template <typename Events>
__global__ void __launch_bounds__(kBinThreads) BinInTablesKernel(const __grid_constant__ BinJob<Events> job) {
  extern __shared__ double memory[];
  const BinTable table(memory, job.entries());
  job.ClearTable(threadIdx.x, table);
  __syncthreads();
  job.AddToTable(blockIdx.x, gridDim.x, threadIdx.x, table);
  __syncthreads();
  job.MergeTable(threadIdx.x, table);
}

template <typename Events>
__global__ void __launch_bounds__(kBinThreads) BinInRingKernel(const __grid_constant__ BinJob<Events> job) {
  const size_t i = size_t{blockIdx.x} * kBinThreads + threadIdx.x;
  if (i < job.count) job.AddToRing(i);
}

// Both only enqueue, and need an event. The stream's GPU must be in use.

template <typename Events>
void LaunchInRing(const BinJob<Events>& job, cudaStream_t stream) {
  BinInRingKernel<<<CeilDiv(job.count, kBinThreads), kBinThreads, 0, stream>>>(job);
  KILN_CUDA_CHECK(cudaGetLastError());
}

// With no more blocks than run at once, since each pays for its table.
template <typename Events>
void LaunchInTables(const BinJob<Events>& job, cudaStream_t stream) {
  const auto kernel = BinInTablesKernel<Events>;
  const size_t bytes = job.entries() * BinTable::kEntryBytes;
  int device = 0;
  int multiprocessors = 0;
  int blocks_each = 0;
  KILN_CUDA_CHECK(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                       BinTable::kEntriesMax * BinTable::kEntryBytes));
  KILN_CUDA_CHECK(cudaGetDevice(&device));
  KILN_CUDA_CHECK(cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, device));
  KILN_CUDA_CHECK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks_each, kernel, kBinThreads, bytes));
  const uint32_t blocks = std::min<uint32_t>(CeilDiv(job.count, kBinEventsPerBlockMin), multiprocessors * blocks_each);
  kernel<<<blocks, kBinThreads, bytes, stream>>>(job);
  KILN_CUDA_CHECK(cudaGetLastError());
}

}  // namespace kiln::compute
