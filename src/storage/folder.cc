#include "storage/folder.h"

#include <absl/container/btree_set.h>
#include <fmt/format.h>

#include <algorithm>
#include <random>

#include "base/error.h"
#include "base/log.h"
#include "storage/folder_in_use.h"
#include "storage/frame.h"

namespace kiln::storage {

std::vector<std::filesystem::path> ListedFiles(const Layout& layout, const Manifest& manifest) {
  std::vector<std::filesystem::path> listed;
  for (const Manifest::Partition& partition : manifest.partitions) {
    for (const uint64_t number : partition.blocks) listed.push_back(layout.BlockPath(number));
  }
  for (const ColdDay& day : manifest.days) listed.push_back(layout.DayListPath(day.number));
  std::ranges::sort(listed);
  return listed;
}

std::unique_ptr<FileLock> LockFolder(const Options& options) {
  Env& env = *options.env;
  const Layout layout{options.directory};
  if (env.Exists(layout.node())) {
    throw Error(ErrorKind::kBadInput,
                fmt::format("{} is the folder of a cluster's node, and holds only copies of some partitions; serve it "
                            "with --cluster-kafka, and reach its data with --url",
                            layout.root.string()));
  }
  if (!options.read_only) {
    env.CreateDirectory(layout.root);
  } else if (!env.Exists(layout.manifest()) && !env.Exists(layout.blocks())) {
    throw Error(ErrorKind::kBadInput, fmt::format("{} is not a Kiln data folder", layout.root.string()));
  } else if (!env.Exists(layout.lock())) {
    return nullptr;  // A copy of a folder may lack the lock file, and then no process has it open.
  }
  auto lock = env.TryLock(layout.lock(), options.read_only);
  if (!lock) throw FolderInUse(layout.root);
  return lock;
}

Folder::Folder(const Options& options)
    : options_(options), env_(*options.env), layout_{options.directory}, lock_(LockFolder(options)) {
  const bool has_manifest = env_.Exists(layout_.manifest());
  if (!has_manifest && env_.Exists(layout_.restoring())) {
    throw Error(ErrorKind::kBadInput,
                fmt::format("a restore into {} did not finish; run it again", layout_.root.string()));
  }
  if (!has_manifest && options.read_only) FailDamaged(fmt::format("{} is missing", layout_.manifest().string()));
  if (has_manifest) manifest_ = Manifest::Read(env_, layout_.manifest());
  if (!options.read_only) {
    for (const auto& directory : {layout_.blocks(), layout_.days(), layout_.log()}) env_.CreateDirectory(directory);
    if (!has_manifest) Create();
    // A killed process may have replaced the manifest without syncing. Files are about to be removed on its word.
    env_.SyncDirectory(layout_.root);
  }
  next_number_ = manifest_.next_number;
  if (options.is_replica()) replica_tag_ = std::random_device()();
  for (const std::filesystem::path& path : ListedFiles(layout_, manifest_)) {
    if (!env_.Exists(path)) FailDamaged(fmt::format("{} is missing", path.string()));
  }
}

void Folder::Create() {
  for (const auto& directory : {layout_.blocks(), layout_.days(), layout_.log()}) {
    if (env_.List(directory).empty()) continue;
    FailDamaged(fmt::format("{} is missing, although the folder holds data", layout_.manifest().string()));
  }
  if (options_.partitions < 1 || options_.partitions > kPartitionsMax) {
    throw Error(ErrorKind::kBadInput, fmt::format("--partitions must be from 1 to {}", kPartitionsMax));
  }
  Commit({std::vector<Manifest::Partition>(options_.partitions)});
}

uint64_t Folder::NewNumber() {
  if (options_.is_replica()) next_number_ = ((next_number_ >> 32) + 1) << 32 | replica_tag_;
  return next_number_++;
}

void Folder::RemoveUnlisted() {
  const auto listed = ListedFiles(layout_, manifest_);
  for (const auto& [directory, suffix] :
       {std::pair(layout_.blocks(), kBlockSuffix), {layout_.days(), kDayListSuffix}}) {
    for (const std::string& name : env_.List(directory)) {
      if (NumberOfName(name, suffix) && !std::ranges::binary_search(listed, directory / name))
        env_.Remove(directory / name);
    }
  }
  if (env_.Exists(layout_.restoring())) env_.Remove(layout_.restoring());
  if (!env_.Exists(layout_.snapshots())) return;
  for (const std::string& name : env_.List(layout_.snapshots())) {
    if (name.ends_with(kUnfinishedSuffix)) env_.RemoveTree(layout_.snapshots() / name);
  }
}

void Folder::Commit(Manifest manifest, std::span<const std::filesystem::path> added) {
  manifest.next_number = next_number_;
  if (options_.is_replica()) {
    // An adopted file may be one that this replica had given up.
    for (const std::filesystem::path& path : added) std::erase(discarded_, path);
    manifest_ = std::move(manifest);
    return;
  }
  const size_t discarded = discarded_.size();
  discarded_.insert(discarded_.end(), added.begin(), added.end());
  is_in_doubt_ = true;
  absl::btree_set<std::filesystem::path> directories;
  for (const std::filesystem::path& path : added) directories.insert(path.parent_path());
  for (const std::filesystem::path& directory : directories) env_.SyncDirectory(directory);
  manifest.Write(env_, layout_.manifest());
  is_in_doubt_ = false;
  discarded_.resize(discarded);
  manifest_ = std::move(manifest);
}

void Folder::Confirm() {
  if (is_in_doubt_) Commit(manifest_);
}

void Folder::RemoveDiscarded() {
  try {
    for (; !is_in_doubt_ && !discarded_.empty(); discarded_.pop_back()) env_.Remove(discarded_.back());
  } catch (const Error& error) {
    LogWarning(fmt::format("a replaced file stays for now: {}", error.what()));
  }
}

}  // namespace kiln::storage
