#pragma once

#include <string>
#include <vector>

#include "cli/command.h"
#include "compute/accelerator.h"
#include "storage/options.h"

// Flags that several commands have, and what they mean.
namespace kiln::cli {

Flag DeviceFlag(std::string default_value);
Flag ThreadsFlag();
Flag PartitionsFlag();
Flag LabelsFlag();
Flag QueryMemoryFlag();
// All that `serve` and `demo` share.
std::vector<Flag> ServingFlags();

compute::DeviceChoice DeviceOf(const Arguments& arguments);
// 0 means all cores.
size_t ThreadsOf(const Arguments& arguments);
// 0 means a share of the back end's memory.
uint64_t QueryMemoryOf(const Arguments& arguments);
// From those of the store's flags that the command has. It chooses no accelerator.
storage::Options StoreOptionsOf(const Arguments& arguments);

}  // namespace kiln::cli
