#include "storage/folder.h"

#include <absl/container/flat_hash_set.h>
#include <fmt/format.h>

#include "base/error.h"
#include "storage/folder_in_use.h"
#include "storage/frame.h"

namespace kiln::storage {
namespace {

constexpr std::string_view kManifestName = "MANIFEST";
constexpr std::string_view kLockName = "LOCK";
constexpr std::string_view kBlockDirectory = "blocks";
constexpr std::string_view kBlockSuffix = ".block";

}  // namespace

Folder::Folder(const Options& options) : options_(options), env_(*options.env) {
  const std::filesystem::path& root = options.directory;
  if (!options.read_only) {
    env_.CreateDirectory(root);
  } else if (!env_.Exists(root / kManifestName)) {
    throw Error(ErrorKind::kBadInput, fmt::format("{} is not a Kiln data folder", root.string()));
  }
  // A copy of a folder may lack the lock file, and then no process has it open.
  if (!options.read_only || env_.Exists(root / kLockName)) {
    lock_ = env_.TryLock(root / kLockName, options.read_only);
    if (!lock_) throw FolderInUse(root);
  }
  if (!options.read_only) {
    env_.CreateDirectory(root / kBlockDirectory);
    env_.CreateDirectory(root / kLogDirectory);
    if (!env_.Exists(root / kManifestName)) Create();
    // A killed process may have replaced the manifest without syncing. Files are about to be removed on its word.
    env_.SyncDirectory(root);
  }
  manifest_ = Manifest::Read(env_, root / kManifestName);
  if (!options.read_only) RemoveUnlistedBlocks();
}

void Folder::Create() {
  const std::filesystem::path& root = options_.directory;
  if (!env_.List(root / kBlockDirectory).empty() || !env_.List(root / kLogDirectory).empty()) {
    FailDamaged(fmt::format("{} is missing, although the folder holds data", (root / kManifestName).string()));
  }
  if (options_.partitions < 1 || options_.partitions > kPartitionsMax) {
    throw Error(ErrorKind::kBadInput, fmt::format("--partitions must be from 1 to {}", kPartitionsMax));
  }
  Commit({std::vector<Manifest::Partition>(options_.partitions)});
}

void Folder::RemoveUnlistedBlocks() {
  absl::flat_hash_set<uint64_t> listed;
  for (const Manifest::Partition& partition : manifest_.partitions) {
    listed.insert(partition.blocks.begin(), partition.blocks.end());
  }
  for (const uint64_t number : listed) {
    // Then the manifest may be an old one, and the unlisted blocks the only copy of the data.
    if (!env_.Exists(BlockPath(number))) FailDamaged(fmt::format("{} is missing", BlockPath(number).string()));
    next_block_ = std::max(next_block_, number + 1);
  }
  for (const std::string& name : env_.List(options_.directory / kBlockDirectory)) {
    const auto number = NumberOfName(name, kBlockSuffix);
    if (number && !listed.contains(*number)) env_.Remove(BlockPath(*number));
  }
}

void Folder::Commit(Manifest manifest) {
  env_.SyncDirectory(options_.directory / kBlockDirectory);
  manifest.Write(env_, options_.directory / kManifestName);
  manifest_ = std::move(manifest);
}

std::filesystem::path Folder::BlockPath(uint64_t number) const {
  return options_.directory / kBlockDirectory / NumberedName(number, kBlockSuffix);
}

}  // namespace kiln::storage
