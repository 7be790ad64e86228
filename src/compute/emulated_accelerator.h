#pragma once

#include <memory>

#include "compute/accelerator.h"

namespace kiln::compute {

// For tests: a "GPU" whose memory is separate RAM that starts as garbage, and whose threads are loops. It runs the same
// jobs and takes the same copies as a real one.
std::shared_ptr<Accelerator> NewEmulatedAccelerator();

}  // namespace kiln::compute
