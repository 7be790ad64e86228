#include "gpu/patcher.h"

#include <nvtx3/nvtx3.hpp>

#include "base/host_device.h"
#include "tuning/stages.h"

namespace kiln::gpu {
namespace {

constexpr uint32_t kBufferWords = 128 << 10;
constexpr uint32_t kBlockThreads = 256;

__global__ void ScatterKernel(const uint64_t* words, const uint32_t* places, uint32_t count, uint64_t* destination) {
  const uint32_t i = blockIdx.x * kBlockThreads + threadIdx.x;
  if (i < count) destination[places[i]] = words[i];
}

}  // namespace

Patcher::Patcher() {
  for (Lane& lane : lanes_) {
    for (Buffer& buffer : lane.buffers) {
      buffer = {NewPinnedMemory(kBufferWords * sizeof(uint64_t)), NewPinnedMemory(kBufferWords * sizeof(uint32_t)),
                NewEvent()};
    }
  }
}

Patcher::~Patcher() { KILN_CUDA_NOTE(cudaStreamSynchronize(stream_.get())); }

void Patcher::Patch(const uint64_t* source, std::span<const WordRange> ranges, uint64_t* destination) {
  const nvtx3::scoped_range trace{"patch head"};
  Lane& lane = lanes_[calls_++ % lanes_.size()];
  const std::lock_guard lock(lane.mutex);
  try {
    const Stopwatch stopwatch;
    SendAll(lane, source, ranges, destination);
    uint64_t words = 0;
    for (const WordRange& range : ranges) words += range.count;
    const uint64_t bytes = words * (sizeof(uint64_t) + sizeof(uint32_t));
    tuning::CountStage(tuning::Stage::kPcie, {stopwatch.Seconds(), bytes}, lanes_.size());
  } catch (const DeviceError&) {
    // A kernel may be reading a buffer with no event to say so, and the next patch must not fill that meanwhile.
    KILN_CUDA_NOTE(cudaStreamSynchronize(stream_.get()));
    throw;
  }
}

void Patcher::SendAll(Lane& lane, const uint64_t* source, std::span<const WordRange> ranges, uint64_t* destination) {
  auto range = ranges.begin();
  uint32_t done = 0;  // Of that range's words.
  while (range != ranges.end()) {
    Buffer& buffer = lane.buffers[lane.turn++ % lane.buffers.size()];
    KILN_CUDA_CHECK(cudaEventSynchronize(buffer.emptied.get()));
    auto* const words = static_cast<uint64_t*>(buffer.words.get());
    auto* const places = static_cast<uint32_t*>(buffer.places.get());
    uint32_t count = 0;
    for (; range != ranges.end(); ++range, done = 0) {
      for (; done < range->count && count < kBufferWords; ++done, ++count) {
        places[count] = range->begin + done;
        words[count] = source[range->begin + done];
      }
      if (done < range->count) break;
    }
    if (count > 0) Send(buffer, count, destination);
  }
  const std::lock_guard lock(landing_);
  KILN_CUDA_CHECK(cudaEventRecord(landed_.get(), stream_.get()));
}

void Patcher::Send(Buffer& buffer, uint32_t count, uint64_t* destination) {
  ScatterKernel<<<CeilDiv(count, kBlockThreads), kBlockThreads, 0, stream_.get()>>>(
      static_cast<const uint64_t*>(buffer.words.get()), static_cast<const uint32_t*>(buffer.places.get()), count,
      destination);
  KILN_CUDA_CHECK(cudaGetLastError());
  KILN_CUDA_CHECK(cudaEventRecord(buffer.emptied.get(), stream_.get()));
}

void Patcher::OrderBefore(cudaStream_t other) const { KILN_CUDA_CHECK(cudaStreamWaitEvent(other, landed_.get(), 0)); }

}  // namespace kiln::gpu
