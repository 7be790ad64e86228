#pragma once

#include <memory>

#include "compute/accelerator.h"

namespace kiln::compute {

// On the first GPU that CUDA shows. Throws kUnavailable, saying why, if there is no usable one.
std::shared_ptr<Accelerator> NewCudaAccelerator();

}  // namespace kiln::compute
