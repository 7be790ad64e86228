#include "compute/ceiling.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <mutex>

#include "base/env.h"
#include "base/error.h"
#include "base/thread_pool.h"
#include "base/time.h"
#include "gpu/device.h"
#include "gpu/read_bandwidth.h"

namespace kiln::compute {
namespace {

double MeasureRamBandwidth() {
  constexpr size_t kPieceBytes = 4 << 20;
  constexpr uint64_t kBytesPerThread = 64 << 20;  // More than a core's share of any cache.
  constexpr uint64_t kBytesMax = 1 << 30;
  constexpr int kPasses = 3;
  ThreadPool pool(0);
  const size_t pieces =
      std::min({kBytesPerThread * pool.threads(), kBytesMax, UsableMemoryBytes() / 16}) / kPieceBytes + 1;
  const auto buffer = std::make_unique_for_overwrite<char[]>(pieces * kPieceBytes);
  pool.ParallelFor(pieces, [&](size_t i) { std::memset(&buffer[i * kPieceBytes], 1, kPieceBytes); });
  double best = 0;
  for (int pass = 0; pass < kPasses; ++pass) {
    const Stopwatch stopwatch;
    // The C library's search uses the CPU's widest vectors.
    pool.ParallelFor(pieces,
                     [&](size_t i) { KILN_CHECK(std::memchr(&buffer[i * kPieceBytes], 0, kPieceBytes) == nullptr); });
    best = std::max(best, static_cast<double>(pieces * kPieceBytes) / stopwatch.Seconds());
  }
  return best;
}

}  // namespace

std::optional<double> ReadCeiling(std::string_view backend) {
  if (backend == "cpu") {
    static const double kOfRam = MeasureRamBandwidth();
    return kOfRam;
  }
  static std::mutex mutex;
  static std::optional<double> of_gpu;
  const std::lock_guard lock(mutex);
  try {
    if (!of_gpu) of_gpu = gpu::MeasureReadBandwidth();
  } catch (const gpu::DeviceError&) {
    return std::nullopt;
  }
  return of_gpu;
}

}  // namespace kiln::compute
