#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "base/host_device.h"
#include "compute/bins/bin_jobs.h"

namespace kiln::bench {

inline constexpr uint32_t kBenchBinMs = 1000;

// A random group, and a random power in quarters of a watt, so that sums are exact in any order.
KILN_HOST_DEVICE inline compute::BinEvent BenchEvent(uint64_t number, uint32_t groups) {
  uint64_t bits = (number + 1) * 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return {static_cast<uint32_t>((bits >> 32) * groups >> 32), static_cast<uint32_t>(bits & 0xffff) % kBenchBinMs,
          80 + static_cast<double>((bits >> 16 & 0xffff) % 2500) / 4};
}

enum class BinningVariant {
  kProduct,       // Columns, into a table for each block.
  kRows,          // The same from rows of 64 bytes.
  kGlobalAtomics  // Columns, straight into the ring.
};

struct BinningRuns {
  std::vector<double> seconds;     // Of the kernel alone, with the events in the GPU's memory.
  std::vector<compute::Bin> bins;  // By group, after the last run.
};

// Needs a CUDA GPU.
BinningRuns TimeBinning(BinningVariant variant, uint32_t events, uint32_t groups, size_t runs);

}  // namespace kiln::bench
