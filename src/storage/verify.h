#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "storage/options.h"

namespace kiln::storage {

struct Verification {
  uint64_t files = 0;
  uint64_t bytes = 0;
  std::vector<std::string> faults;  // Each names a file that is damaged, missing or out of reach.
};

// Checks every stored byte of a data folder and its cold tier, changes nothing, and goes on past damage.
// Throws if it is no data folder, if a server has it open, or if its format is newer.
Verification VerifyFolder(Options options);

}  // namespace kiln::storage
