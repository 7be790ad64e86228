#pragma once

#include <memory>

#include "compute/accelerator.h"

namespace kiln::compute {

// On the GPU of that number. Throws kUnavailable, saying why, if it is not usable.
std::shared_ptr<Accelerator> NewCudaAccelerator(int card = 0);

}  // namespace kiln::compute
