#pragma once

#include <cstdint>

#include "compute/cuda/cell_jobs.h"
#include "compute/cuda/fold_job.h"
#include "compute/cuda/scan_jobs.h"
#include "compute/cuda/sweep_jobs.h"

// The kernels are thin: all that they compute is in the jobs, which the host can run too.
namespace kiln::compute {

inline constexpr int kScanSharedPercent = 25;
inline constexpr uint32_t kBlockThreadsMax = 1024;

// Called by whole warps. Integer atomics do not disturb repeatability.
__device__ inline void Report(uint32_t samples, uint64_t* total) {
  const uint64_t low = __reduce_add_sync(~0U, samples & 0xffff);
  const uint64_t sum = low + (uint64_t{__reduce_add_sync(~0U, samples >> 16)} << 16);
  if (threadIdx.x % warpSize == 0 && sum != 0) atomicAdd(reinterpret_cast<unsigned long long*>(total), sum);
}

__device__ inline void Report(ThreadCounts counts, GridStatus* status) {
  Report(counts.head, &status->head_samples);
  Report(counts.hot, &status->hot_samples);
}

template <typename Cells>
__global__ void __launch_bounds__(kScanThreads, Cells::kBlocksPerSm)
    TileKernel(const __grid_constant__ TileJob<Cells> job) {
  __shared__ TileLine tile[Cells::kStepsMax];
  ThreadCounts counts;
  job.FillColumn(job.first_block + blockIdx.x, threadIdx.x, tile, counts);
  __syncthreads();
  Report(counts, job.output.status);
  job.FoldSlices(job.first_block + blockIdx.x, threadIdx.x, tile);
}

template <typename State>
__global__ void __launch_bounds__(kScanThreads, ScannedCells<State>::kBlocksPerSm)
    PaneKernel(const __grid_constant__ PaneJob<State> job) {
  ThreadCounts counts;
  job.ScanRow(blockIdx.x, threadIdx.x, counts);
  Report(counts, job.status);
}

template <typename Cells>
__global__ void __launch_bounds__(kBlockThreads) FoldKernel(const __grid_constant__ FoldJob<Cells> job) {
  __shared__ alignas(Accumulator) unsigned char shared[kBlockThreads * sizeof(Accumulator)];
  auto* const totals = reinterpret_cast<Accumulator*>(shared);
  totals[threadIdx.x] = job.FoldRows(blockIdx.x, threadIdx.x);
  __syncthreads();
  job.MergeTeam(blockIdx.x, threadIdx.x, totals);
}

template <typename Job>
__global__ void __launch_bounds__(kBlockThreads)
    MapKernel(size_t places, uint32_t columns, const __grid_constant__ Job job) {
  const size_t place = size_t{blockIdx.x} * kBlockThreads + threadIdx.x;
  if (place < places) job(place / columns, place % columns);
}

// A block finds the cutoff of one large group at one step, a byte at a time from the top: it counts the ranks that
// share the bytes found so far by their next byte, and stops as soon as the k-th rank is the last of its bucket.
__global__ void __launch_bounds__(kBlockThreadsMax)
    CutoffKernel(const __grid_constant__ CutoffJob job, const uint32_t* groups, uint32_t steps) {
  static_assert(kBlockThreads >= 256, "a thread clears each bucket");
  __shared__ uint32_t buckets[256];
  const uint32_t group = groups[blockIdx.x / steps];
  const uint32_t step = blockIdx.x % steps;
  const uint32_t begin = job.source.begins[group];
  const uint32_t end = job.source.begins[group + 1];
  uint32_t wanted = min(job.k[step], end - begin);
  Rank cutoff = 0;
  for (int shift = kRankBits - 8; wanted > 0; shift -= 8) {
    if (threadIdx.x < 256) buckets[threadIdx.x] = 0;
    __syncthreads();
#pragma unroll 4
    for (uint32_t at = begin + threadIdx.x; at < end; at += blockDim.x) {
      const Rank bucket = (job.RankAt(at, step) >> shift) - (cutoff >> shift);
      if (bucket < 256) atomicAdd(&buckets[static_cast<uint32_t>(bucket)], 1);
    }
    __syncthreads();
    uint32_t passed = 0;
    while (wanted > 0 && buckets[passed] <= wanted) wanted -= buckets[passed++];
    cutoff += Rank{passed} << shift;
    __syncthreads();
  }
  if (threadIdx.x == 0) job.cutoffs[group][step] = cutoff;
}

// A block finds the quantile of one large group at one step. All its threads get each whole split, and so search alike.
__global__ void __launch_bounds__(kBlockThreads)
    QuantileKernel(const __grid_constant__ QuantileJob job, const uint32_t* groups, uint32_t steps) {
  __shared__ alignas(Split) unsigned char shared[kBlockThreads * sizeof(Split)];
  auto* const splits = reinterpret_cast<Split*>(shared);
  const uint32_t group = groups[blockIdx.x / steps];
  const uint32_t step = blockIdx.x % steps;
  const double quantile = QuantileOf(job.q[step], [&](double pivot) {
    const Split own = job.SplitAt(pivot, group, step, threadIdx.x, kBlockThreads);
    __syncthreads();  // Until now, others may have been reading the last split.
    splits[threadIdx.x] = own;
    for (uint32_t half = kBlockThreads / 2; half > 0; half /= 2) {
      __syncthreads();
      if (threadIdx.x < half) splits[threadIdx.x].Merge(splits[threadIdx.x + half]);
    }
    __syncthreads();
    return splits[0];
  });
  if (threadIdx.x == 0) job.result[group][step] = quantile;
}

}  // namespace kiln::compute
