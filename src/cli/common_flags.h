#pragma once

#include <string>
#include <vector>

#include "cli/command.h"
#include "compute/accelerator.h"
#include "server/api.h"
#include "storage/options.h"

// Flags that several commands have, and what they mean.
namespace kiln::cli {

Flag DeviceFlag(std::string default_value);
Flag ThreadsFlag();
Flag PartitionsFlag();
// The sources of a command that only reads. One excludes the others.
Flag ReadUrlFlag();
Flag ReadFolderFlag();
Flag ReadFileFlag();
// --cold, for a command that only needs to find the cold files of --data.
Flag MovedColdFlag();
// How queries are evaluated, in a server or not.
std::vector<Flag> QueryFlags();
// All that `serve` and `demo` share.
std::vector<Flag> ServingFlags();

compute::DeviceChoice DeviceOf(const Arguments& arguments);
// 0 means all cores.
size_t ThreadsOf(const Arguments& arguments);
// From those of QueryFlags and ServingFlags that the command has. Logs the features that Kiln lacks.
server::ApiOptions ApiOptionsOf(const Arguments& arguments);
// From those of the store's flags that the command has. It chooses no accelerator.
storage::Options StoreOptionsOf(const Arguments& arguments);

}  // namespace kiln::cli
