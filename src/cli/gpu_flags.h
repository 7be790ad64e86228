#pragma once

#include <vector>

#include "cli/command.h"
#include "compute/accelerator.h"

namespace kiln::cli {

// --gpus and --nccl. Only for `serve`: to other commands, --gpus is the size of a simulated fleet.
std::vector<Flag> GpuFlags();
// If NCCL may be loaded, this also sets its environment, so call it before threads start that may read any.
compute::GpuChoice GpuChoiceOf(const Arguments& arguments);

}  // namespace kiln::cli
