#pragma once

#include <cstddef>

namespace kiln::gpu {

// The most bytes a second that a kernel reads from the memory of this thread's CUDA device: the ceiling of any scan.
// It reads a buffer of up to `bytes_max`, and at most half of the free memory, `repeats` times and takes the median.
// Other work on the card lowers the result. Throws DeviceError, also if too little is free to outrun the cache, or if
// the words come back wrong.
double MeasureReadBandwidth(size_t bytes_max = size_t{1} << 30, size_t repeats = 15);

}  // namespace kiln::gpu
