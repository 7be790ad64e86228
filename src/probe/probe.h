#pragma once

#include <string>
#include <vector>

// Measures what a card can do.
namespace kiln::probe {

// A GPU, or a MIG slice, as CUDA shows it. NVML numbers them in another order.
struct CudaCard {
  int ordinal = 0;
  std::string uuid;  // As NVML spells it, but without "GPU-" or "MIG-".
  std::string model;
};

// Throws kUnavailable, saying why, if there is none.
std::vector<CudaCard> ListCudaCards();

struct Ceilings {
  double memory_read_bytes_per_second = 0;
  double to_device_bytes_per_second = 0;  // From pinned memory.
  double to_host_bytes_per_second = 0;
  double fp32_flops = 0;
  double tensor_flops = 0;
  double launch_seconds = 0;
};

// Takes a second or two, up to 4 GiB of the card's memory and 128 MiB of RAM. It makes the card this thread's CUDA
// device. Throws kUnavailable if the card fails, is short of memory, or gives a wrong result.
Ceilings MeasureCeilings(const CudaCard& card);

}  // namespace kiln::probe
