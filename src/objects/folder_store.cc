#include "objects/folder_store.h"

#include <fmt/format.h>

#include <algorithm>
#include <mutex>
#include <random>

#include "base/error.h"

namespace kiln::objects {
namespace {

using Path = Env::Path;

// Readers of a partitioned folder pass over it: DuckDB for its ending, and Arrow and Spark for its leading dot.
Path UnfinishedPath(const Path& path) { return path.parent_path() / ("." + path.filename().string() + ".part"); }

class FolderWriter : public ObjectWriter {
 public:
  FolderWriter(Env& env, Path path) : env_(env), path_(std::move(path)), file_(env.Create(UnfinishedPath(path_))) {}

  ~FolderWriter() override {
    if (finished_) return;
    try {
      env_.Remove(UnfinishedPath(path_));
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): ObjectStore::Remove will take it.
    }
  }

  void Append(std::string_view bytes) override { file_->Append(bytes); }

  void Finish() override {
    file_->Sync();
    env_.Rename(UnfinishedPath(path_), path_);
    finished_ = true;
    env_.SyncDirectory(path_.parent_path());
  }

 private:
  Env& env_;
  Path path_;
  std::unique_ptr<WritableFile> file_;
  bool finished_ = false;
};

class FolderStore : public ObjectStore {
 public:
  FolderStore(Env& env, Path root) : env_(env), root_(std::move(root)) {}

  std::string NameOf(std::string_view key) const override { return root_ / key; }
  std::optional<Path> PathOf(std::string_view key) const override { return root_ / key; }

  std::unique_ptr<ObjectWriter> Create(std::string_view key) override {
    const std::lock_guard lock(folders_mutex_);
    CreateFoldersOf(key);
    return std::make_unique<FolderWriter>(env_, root_ / key);
  }

  std::string Read(std::string_view key, uint64_t offset, uint64_t bytes) override {
    const Path path = root_ / key;
    std::string result;
    try {
      result = env_.Read(path, offset, bytes);
    } catch (const Error&) {
      if (env_.Exists(path)) throw;
      throw Error(ErrorKind::kCorrupt, fmt::format("{} is missing", path.string()));
    }
    if (result.size() == bytes) return result;
    throw Error(ErrorKind::kCorrupt, fmt::format("{} is damaged: it ends too soon", path.string()));
  }

  std::optional<uint64_t> SizeOf(std::string_view key) override { return env_.SizeOf(root_ / key); }

  void Remove(std::string_view key) override {
    const std::lock_guard lock(folders_mutex_);
    env_.Remove(root_ / key);
    env_.Remove(UnfinishedPath(root_ / key));
    Path folder = Path(key).parent_path();
    for (; !folder.empty(); folder = folder.parent_path()) {
      env_.RemoveDirectoryIfEmpty(root_ / folder);
      if (env_.Exists(root_ / folder)) break;
    }
    // The deepest folder that is left held the name whose removal takes all the others along.
    if (env_.Exists(root_)) env_.SyncDirectory(root_ / folder);
  }

  void Put(std::string_view key, std::string_view bytes) override {
    WithDraft(key, bytes, [&](const Path& draft) { env_.Rename(draft, root_ / key); });
  }

  bool CreateIfAbsent(std::string_view key, std::string_view bytes) override {
    const Path path = root_ / key;
    bool is_created = false;
    WithDraft(key, bytes, [&](const Path& draft) {
      try {
        is_created = env_.TryLink(draft, path);
      } catch (const Error&) {
        if (env_.Exists(path)) return;
        throw;
      }
      if (is_created) return;
      throw Error(ErrorKind::kUnavailable,
                  fmt::format("cannot create {}: its file system has no hard links", path.string()));
    });
    return is_created;
  }

  std::optional<std::string> ReadWhole(std::string_view key) override {
    const Path path = root_ / key;
    if (!env_.Exists(path)) return std::nullopt;
    try {
      return env_.Read(path, 0, UINT64_MAX);
    } catch (const Error&) {
      if (env_.Exists(path)) throw;
      return std::nullopt;
    }
  }

  std::vector<std::string> List(std::string_view folder, size_t depth) override {
    std::vector<std::string> keys = {std::string(folder)};
    for (size_t level = 0; level <= depth; ++level) {
      std::vector<std::string> below;
      for (const std::string& key : keys) {
        for (const std::string& name : NamesIn(root_ / key)) below.push_back(Path(key) / name);
      }
      keys = std::move(below);
    }
    std::ranges::sort(keys);
    return keys;
  }

 private:
  void CreateFoldersOf(std::string_view key) {
    env_.CreateDirectory((root_ / key).parent_path());
    // A process that was killed may have made the folders without syncing them.
    for (Path folder = Path(key).parent_path(); !folder.empty(); folder = folder.parent_path()) {
      env_.SyncDirectory(root_ / folder.parent_path());
    }
  }

  // Gives `place` a synced file beside the object, under a name that no other process uses.
  template <typename Place>
  void WithDraft(std::string_view key, std::string_view bytes, Place&& place) {
    std::random_device random;
    const Path draft = UnfinishedPath(fmt::format("{}.{:08x}{:08x}", NameOf(key), random(), random()));
    std::unique_lock lock(folders_mutex_);
    CreateFoldersOf(key);
    const auto file = env_.Create(draft);
    lock.unlock();
    try {
      file->Append(bytes);
      file->Sync();
      place(draft);
    } catch (const Error&) {
      env_.Remove(draft);
      throw;
    }
    env_.Remove(draft);
    env_.SyncDirectory(draft.parent_path());
  }

  // Another process may remove an empty folder at any time.
  std::vector<std::string> NamesIn(const Path& folder) {
    if (!env_.Exists(folder)) return {};
    try {
      return env_.List(folder);
    } catch (const Error&) {
      if (env_.Exists(folder)) throw;
      return {};
    }
  }

  Env& env_;
  Path root_;
  // Keeps Remove from taking a folder that Create has made and not yet put a file in.
  std::mutex folders_mutex_;
};

}  // namespace

std::unique_ptr<ObjectStore> OpenFolderStore(Env& env, std::filesystem::path root) {
  return std::make_unique<FolderStore>(env, std::move(root));
}

}  // namespace kiln::objects
