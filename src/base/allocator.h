#pragma once

#include <malloc.h>

namespace kiln {

// Call once at start-up. A query over a fleet takes and frees several megabytes of lists. By default glibc hands those
// back to the kernel each time, and the page faults to get them again cost a third as much as the scan on the GPU.
inline void KeepFreedMemoryForReuse() {
  mallopt(M_MMAP_THRESHOLD, 8 << 20);
  mallopt(M_TRIM_THRESHOLD, 16 << 20);
}

}  // namespace kiln
