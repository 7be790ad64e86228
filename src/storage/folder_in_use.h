#pragma once

#include <filesystem>

#include "base/error.h"

namespace kiln::storage {

// What opening a Store throws if another process has the folder.
class FolderInUse : public Error {
 public:
  explicit FolderInUse(const std::filesystem::path& directory)
      : Error(ErrorKind::kUnavailable, directory.string() + " is in use by another Kiln process") {}
};

}  // namespace kiln::storage
