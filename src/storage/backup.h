#pragma once

#include <filesystem>
#include <string>

#include "objects/object_store.h"
#include "storage/layout.h"
#include "storage/options.h"
#include "storage/version.h"

namespace kiln::storage {

// The time, and some random digits.
std::string NewBackupName(int64_t now_ms);

// Makes a data folder under `layout.snapshots()` with the blocks and cold files of `version`, and returns its name.
// Files are linked where that can be done. `next_number` is above all of theirs. `live_checkpoint` may be empty.
std::string WriteBackup(const Options& options, const Layout& layout, objects::ObjectStore& cold,
                        const Version& version, uint64_t next_number, const OwnSeries& own,
                        std::string_view live_checkpoint);

// Checks the data folder `backup`, and copies it to `target.directory`, which must be missing or empty. The cold files
// go to `target.cold`. If it throws, the target is no data folder, and it can be tried again.
void Restore(const std::filesystem::path& backup, const Options& target);

}  // namespace kiln::storage
