#include "probe/probe.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <random>
#include <span>

#include "gpu/cuda_handles.h"
#include "gpu/find_gpus.h"
#include "gpu/read_bandwidth.h"
#include "gpu/timing.h"
#include "probe/kernels.h"

namespace kiln::probe {
namespace {

constexpr size_t kReadBytesMax = size_t{4} << 30;
constexpr size_t kReadRuns = 101;
constexpr size_t kCopyBytes = size_t{64} << 20;
constexpr size_t kCopyRuns = 51;

std::string SpellUuid(const cudaUUID_t& uuid) {
  std::string text;
  for (size_t i = 0; i < sizeof(uuid.bytes); ++i) {
    if (i == 4 || i == 6 || i == 8 || i == 10) text += '-';
    text += fmt::format("{:02x}", static_cast<uint8_t>(uuid.bytes[i]));
  }
  return text;
}

void MeasureCopies(Ceilings& ceilings) {
  const gpu::Stream stream = gpu::NewStream();
  const gpu::PinnedMemory sent = gpu::NewPinnedMemory(kCopyBytes);
  const gpu::PinnedMemory returned = gpu::NewPinnedMemory(kCopyBytes);
  const gpu::DeviceMemory on_card = gpu::NewDeviceMemory(kCopyBytes);
  std::ranges::generate(std::span(static_cast<uint64_t*>(sent.get()), kCopyBytes / sizeof(uint64_t)),
                        std::mt19937_64());
  const auto rate = [&](void* to, const void* from) {
    return kCopyBytes / gpu::MedianSeconds(stream.get(), kCopyRuns, [&] {
             KILN_CUDA_CHECK(cudaMemcpyAsync(to, from, kCopyBytes, cudaMemcpyDefault, stream.get()));
           });
  };
  ceilings.to_device_bytes_per_second = rate(on_card.get(), sent.get());
  ceilings.to_host_bytes_per_second = rate(returned.get(), on_card.get());
  if (std::memcmp(sent.get(), returned.get(), kCopyBytes) != 0) {
    throw gpu::DeviceError("bytes that were copied to the GPU and back have changed");
  }
}

}  // namespace

std::vector<CudaCard> ListCudaCards() {
  std::vector<CudaCard> cards(gpu::CountGpus());
  for (int ordinal = 0; CudaCard& card : cards) {
    cudaDeviceProp properties = {};
    KILN_CUDA_CHECK(cudaGetDeviceProperties(&properties, ordinal));
    card = {ordinal++, SpellUuid(properties.uuid), properties.name};
  }
  return cards;
}

Ceilings MeasureCeilings(const CudaCard& card) {
  gpu::FindGpu(card.ordinal);
  gpu::UseGpu(card.ordinal);
  Ceilings ceilings;
  // First, as it needs the most memory, and says so.
  ceilings.memory_read_bytes_per_second = gpu::MeasureReadBandwidth(kReadBytesMax, kReadRuns);
  MeasureCopies(ceilings);
  ceilings.launch_seconds = MeasureLaunchSeconds();
  ceilings.fp32_flops = MeasureFp32Flops();
  ceilings.tensor_flops = MeasureTensorFlops(BestTensorInstruction());
  return ceilings;
}

}  // namespace kiln::probe
