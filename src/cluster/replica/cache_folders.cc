#include "cluster/replica/cache_folders.h"

#include <algorithm>

#include "cluster/replica/shelf.h"
#include "storage/folder_in_use.h"
#include "storage/frame.h"

namespace kiln::cluster {

CacheFolders::CacheFolders(Env& env, Path data) : env_(env), data_(std::move(data)) {
  env.CreateDirectory(data_ / kPartitionsFolder);
  lock_ = env.TryLock(data_ / kPartitionsFolder / "LOCK", /*shared=*/false);
  if (!lock_) throw storage::FolderInUse(data_);
}

CacheFolders::Claim CacheFolders::TryClaim(const Path& folder) {
  const std::lock_guard lock(mutex_);
  const auto [place, is_new] = claimed_.insert(folder);
  if (!is_new) return nullptr;
  return {&*place, [this, place](const Path* /*claimed*/) {
            const std::lock_guard releasing(mutex_);
            claimed_.erase(place);
          }};
}

CacheFolders::Claim CacheFolders::Take(uint32_t partition) {
  for (const Path& folder : FoldersOf(partition)) {
    if (Claim claim = TryClaim(folder)) return claim;
  }
  for (uint64_t number = 1;; ++number) {
    if (Claim claim = TryClaim(data_ / FolderOfPartition(partition) / storage::NumberedName(number, ""))) return claim;
  }
}

std::vector<CacheFolders::Path> CacheFolders::FoldersOf(uint32_t partition) {
  const Path parent = data_ / FolderOfPartition(partition);
  std::vector<Path> folders;
  if (!env_.Exists(parent)) return folders;
  for (const std::string& name : env_.List(parent)) {
    if (storage::NumberOfName(name, "")) folders.push_back(parent / name);
  }
  return folders;
}

void CacheFolders::RemoveUnclaimed(uint32_t partition) {
  for (const Path& folder : FoldersOf(partition)) {
    if (const Claim claim = TryClaim(folder)) env_.RemoveTree(folder);
  }
}

}  // namespace kiln::cluster
