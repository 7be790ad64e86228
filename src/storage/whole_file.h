#pragma once

#include <filesystem>
#include <string_view>

#include "base/env.h"

namespace kiln::storage {

// Syncs the file, but not its folder.
inline void WriteWholeFile(Env& env, const std::filesystem::path& path, std::string_view bytes) {
  const auto file = env.Create(path);
  file->Append(bytes);
  file->Sync();
}

// Atomically and durably. If it throws, either file may be the one on disk.
inline void ReplaceFile(Env& env, const std::filesystem::path& path, std::string_view bytes) {
  const std::filesystem::path draft = path.string() + ".new";
  WriteWholeFile(env, draft, bytes);
  env.Rename(draft, path);
  env.SyncDirectory(path.parent_path());
}

}  // namespace kiln::storage
