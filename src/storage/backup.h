#pragma once

#include <filesystem>

#include "storage/options.h"

namespace kiln::storage {

// Checks the data folder `backup`, and copies it to `target.directory`, which must be missing or empty. The cold files
// go to `target.cold`. If it throws, the target is no data folder, and it can be tried again.
void Restore(const std::filesystem::path& backup, const Options& target);

}  // namespace kiln::storage
