#pragma once

#include <malloc.h>

#include <algorithm>
#include <cstdint>

namespace kiln {

inline constexpr uint64_t kKeptBytesMax = 64 << 20;

// Sets about how much freed memory each thread keeps. A query over a fleet takes and frees 20 bytes for each series.
// If those go back to the kernel each time, the page faults cost a third as much as the scan on the GPU.
inline void KeepFreedMemoryForReuse(uint64_t bytes = kKeptBytesMax) {
  constexpr uint64_t kKeptBytesMin = 256 << 10;
  const int kept = static_cast<int>(std::clamp(bytes, kKeptBytesMin, kKeptBytesMax));
  mallopt(M_MMAP_THRESHOLD, kept / 2);
  mallopt(M_TRIM_THRESHOLD, kept);
}

}  // namespace kiln
