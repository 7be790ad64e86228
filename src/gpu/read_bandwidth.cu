#include "gpu/read_bandwidth.h"

#include <algorithm>
#include <cstdint>
#include <string>

#include "gpu/cuda_handles.h"
#include "gpu/timing.h"

namespace kiln::gpu {
namespace {

constexpr unsigned kReadThreads = 256;
constexpr unsigned kReadsInFlight = 8;  // For each thread, of 16 bytes each.
constexpr size_t kReadTileWords = kReadThreads * kReadsInFlight;
constexpr size_t kCachesInBufferMin = 8;

// Bits that look random, since a card moves zeros with less power.
__device__ uint32_t Scramble(uint32_t x) {
  x *= 0x9e3779b1;
  x ^= x >> 15;
  x *= 0x85ebca77;
  return x ^ (x >> 13);
}

__device__ size_t FirstWordOfThread() { return blockIdx.x * kReadTileWords + threadIdx.x; }

// The four parts of each word cancel, which lets the reader check it without a store.
__global__ void FillTilesKernel(uint4* words) {
  for (unsigned i = 0; i < kReadsInFlight; ++i) {
    const size_t at = FirstWordOfThread() + i * kReadThreads;
    const uint32_t x = Scramble(at + 1);
    const uint32_t y = Scramble(x);
    const uint32_t z = Scramble(y);
    words[at] = {x, y, z, x ^ y ^ z};
  }
}

__global__ void __launch_bounds__(kReadThreads) ReadTilesKernel(const uint4* __restrict__ words, uint32_t* is_wrong) {
  uint4 read[kReadsInFlight];
#pragma unroll
  for (unsigned i = 0; i < kReadsInFlight; ++i) read[i] = words[FirstWordOfThread() + i * kReadThreads];
  uint32_t rest = 0;
#pragma unroll
  for (const uint4& word : read) rest |= word.x ^ word.y ^ word.z ^ word.w;
  if (rest != 0) *is_wrong = 1;
}

size_t TilesToRead(size_t bytes_max) {
  int device = 0;
  int cache_bytes = 0;
  size_t free_bytes = 0;
  size_t total_bytes = 0;
  KILN_CUDA_CHECK(cudaGetDevice(&device));
  KILN_CUDA_CHECK(cudaDeviceGetAttribute(&cache_bytes, cudaDevAttrL2CacheSize, device));
  KILN_CUDA_CHECK(cudaMemGetInfo(&free_bytes, &total_bytes));
  const size_t bytes_min = kCachesInBufferMin * cache_bytes;
  if (free_bytes / 2 < bytes_min) {
    throw DeviceError("measuring the GPU's memory needs " + std::to_string(2 * bytes_min >> 20) + " MiB of it, and " +
                      std::to_string(free_bytes >> 20) + " MiB are free");
  }
  return std::min(bytes_max, free_bytes / 2) / (kReadTileWords * sizeof(uint4));
}

}  // namespace

double MeasureReadBandwidth(size_t bytes_max, size_t repeats) {
  const size_t tiles = TilesToRead(bytes_max);
  const size_t bytes = tiles * kReadTileWords * sizeof(uint4);
  const Stream stream = NewStream();
  const DeviceMemory buffer = NewDeviceMemory(bytes);
  const PinnedMemory verdict = NewPinnedMemory(sizeof(uint32_t));
  auto* const words = static_cast<uint4*>(buffer.get());
  auto* const is_wrong = static_cast<uint32_t*>(verdict.get());
  *is_wrong = 0;

  FillTilesKernel<<<tiles, kReadThreads, 0, stream.get()>>>(words);
  const double seconds = MedianSeconds(
      stream.get(), repeats, [&] { ReadTilesKernel<<<tiles, kReadThreads, 0, stream.get()>>>(words, is_wrong); });
  if (*is_wrong != 0) throw DeviceError("the GPU's memory gave back other bits than were written to it");
  return bytes / seconds;
}

}  // namespace kiln::gpu
