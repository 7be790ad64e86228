#include "cluster/replica/transfer.h"

#include <absl/container/flat_hash_set.h>
#include <fmt/format.h>

#include <algorithm>
#include <random>

#include "base/log.h"
#include "storage/cold/day_list.h"
#include "storage/layout.h"
#include "storage/version.h"

namespace kiln::cluster {
namespace {

using Path = std::filesystem::path;

constexpr uint64_t kTransferPieceBytes = 8 << 20;

std::vector<std::string> ColdKeysIn(const storage::DayListReader& list) {
  std::vector<std::string> keys;
  for (const storage::DayContents::Metric& metric : list.Contents().metrics) {
    for (const storage::ColdFile& file : list.Read(metric).files) {
      keys.push_back(fmt::format("{}/{}", kSharedColdFolder, file.key));
    }
  }
  return keys;
}

// No two uploads share a key, so none can disturb another.
std::string NewKeyFor(const SharedFile& file, uint64_t manifest) {
  const Path path = PathIn("", file);
  return fmt::format("{}/{}-{:08x}{}{}", path.parent_path().string(), file.number, std::random_device()(),
                     MarkOf(manifest), path.extension().string());
}

bool MayList(const SharedManifest& next, const SharedManifest& base) {
  const std::vector<std::string_view> base_keys = base.Keys();
  const absl::flat_hash_set<std::string_view> inherited(base_keys.begin(), base_keys.end());
  return std::ranges::all_of(next.files, [&](const SharedFile& file) {
    return std::ranges::all_of(file.cold_keys, [&](std::string_view key) {
      return inherited.contains(key) || ManifestMarkedIn(key) == next.number;
    });
  });
}

void CreateStoreFolders(Env& env, const Path& folder) {
  const storage::Layout layout{folder};
  for (const Path& directory : {layout.blocks(), layout.days()}) env.CreateDirectory(directory);
}

}  // namespace

Path PathIn(const Path& folder, const SharedFile& file) {
  const storage::Layout layout{folder};
  return file.is_day_list ? layout.DayListPath(file.number) : layout.BlockPath(file.number);
}

void ReadInPieces(objects::ObjectStore& objects, std::string_view key, uint64_t bytes, const Interrupt& interrupt,
                  const std::function<void(std::string_view)>& visit) {
  for (uint64_t done = 0; done < bytes; done += kTransferPieceBytes) {
    interrupt.Check();
    visit(objects.Read(key, done, std::min(kTransferPieceBytes, bytes - done)));
  }
}

void CheckSharedFile(Env& env, const SharedFile& file, const Path& path) {
  if (!file.is_day_list) return storage::CheckBlockBytes(path, *env.Map(path));
  const storage::DayListReader list(env, path);
  for (const storage::DayContents::Metric& metric : list.Contents().metrics) list.Stored(metric);
}

bool Transfer::Upload(storage::ReplicaStore& store, const Path& folder, SharedManifest& next) {
  const SharedManifest& base = *shelf_.newest();
  KILN_CHECK(next.number == base.number + 1);
  if (std::exchange(sent_for_manifest_, next.number) != next.number) {
    sent_.clear();
    for (const SharedFile& file : base.files) sent_.emplace(file.number, file);
  }

  std::shared_ptr<const storage::Version> version;
  next.state = store.Sealed(version);
  next.files = FilesListedIn(next.state.manifest);
  std::vector<SharedFile*> unsent;
  for (SharedFile& file : next.files) {
    if (const auto found = sent_.find(file.number); found != sent_.end()) {
      file = found->second;
      continue;
    }
    if (file.is_day_list) file.cold_keys = ColdKeysIn({env_, PathIn(folder, file)});
    file.key = NewKeyFor(file, next.number);
    unsent.push_back(&file);
  }
  if (!MayList(next, base)) return false;

  // A deletion may have removed a block's file by now, but its mapping is still readable.
  absl::flat_hash_map<uint64_t, const storage::Block*> blocks;
  for (const storage::PartitionVersion& partition : version->partitions()) {
    for (const storage::PlacedBlock& placed : partition.blocks) blocks[placed.block->number()] = placed.block.get();
  }
  pool_.ParallelFor(unsent.size(), [&](size_t i) {
    SharedFile& file = *unsent[i];
    const Path path = PathIn(folder, file);
    if (file.is_day_list) return Send(file, path, env_.Map(path)->bytes());
    const MappedFile& mapped = blocks.at(file.number)->file();
    storage::CheckBlockBytes(path, mapped);
    Send(file, path, mapped.bytes());
  });
  return true;
}

void Transfer::Send(SharedFile& file, const Path& path, std::string_view bytes) {
  interrupt_.Check();
  file.bytes = bytes.size();
  const std::optional<Path> target = shelf_.objects().PathOf(file.key);
  if (target) env_.CreateDirectory(target->parent_path());
  if (target && TryLink(path, *target)) {
    env_.SyncDirectory(target->parent_path());
  } else {
    const auto writer = shelf_.objects().Create(file.key);
    for (size_t done = 0; done < bytes.size(); done += kTransferPieceBytes) {
      interrupt_.Check();
      writer->Append(bytes.substr(done, kTransferPieceBytes));
    }
    writer->Finish();
  }
  uploaded_bytes_ += bytes.size();
  const std::lock_guard lock(sent_mutex_);
  sent_.emplace(file.number, file);
}

void Transfer::FetchMissing(const SharedManifest& manifest, const Path& folder) {
  std::vector<const SharedFile*> missing;
  for (const SharedFile& file : manifest.files) {
    if (!env_.Exists(PathIn(folder, file))) missing.push_back(&file);
  }
  pool_.ParallelFor(missing.size(), [&](size_t i) { Download(*missing[i], PathIn(folder, *missing[i])); });
}

void Transfer::FetchAll(const SharedManifest& manifest, const Path& folder, std::span<const Path> others) {
  CreateStoreFolders(env_, folder);
  pool_.ParallelFor(manifest.files.size(), [&](size_t i) {
    interrupt_.Check();
    const SharedFile& file = manifest.files[i];
    const Path path = PathIn(folder, file);
    const auto is_found_in = [&](const Path& other) {
      return TryLink(PathIn(other, file), path) && IsSound(file, path);
    };
    if (env_.Exists(path) && IsSound(file, path)) return;
    if (std::ranges::none_of(others, is_found_in)) Download(file, path);
  });
}

// Nothing is synced: after a crash, FetchAll checks what is there.
void Transfer::Download(const SharedFile& file, const Path& path) {
  objects::ObjectStore& objects = shelf_.objects();
  try {
    if (const std::optional<Path> source = objects.PathOf(file.key); !source || !TryLink(*source, path)) {
      const auto copy = env_.Create(path);
      ReadInPieces(objects, file.key, file.bytes, interrupt_, [&](std::string_view piece) { copy->Append(piece); });
    }
    storage::InFile(objects.NameOf(file.key), [&] { CheckSharedFile(env_, file, path); });
  } catch (...) {
    env_.Remove(path);
    throw;
  }
  downloaded_bytes_ += file.bytes;
}

// False also if `from` is missing.
bool Transfer::TryLink(const Path& from, const Path& to) {
  try {
    return env_.TryLink(from, to);
  } catch (const Error&) {
    if (env_.Exists(from)) throw;
    return false;
  }
}

// Removes a file that is not.
bool Transfer::IsSound(const SharedFile& file, const Path& path) {
  try {
    CheckSharedFile(env_, file, path);
    return true;
  } catch (const Error& error) {
    LogWarning(fmt::format("a local copy is dropped, and fetched again: {}", error.what()));
    env_.Remove(path);
    return false;
  }
}

}  // namespace kiln::cluster
