#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <random>
#include <string>

#include "base/env.h"

namespace kiln {

// For tests: files and folders in RAM, whose operations can fail, and which lose what was not synced when the power is
// cut. At first there is only "/", where relative paths start too.
class FaultyEnv : public Env {
 public:
  FaultyEnv();

  // The changing operations with these numbers, counted from now on, fail. A failed write may leave a part behind.
  void FailOperations(uint64_t first, uint64_t count);
  // The same for Map and Read, which are counted apart.
  void FailReads(uint64_t first, uint64_t count);
  // Whether a fault that either has planted was met.
  bool has_failed() const;
  // Everything in or below `directory` fails, as in an outage. An empty path ends that.
  void FailBelow(const Path& directory);
  // `hook` is called before every operation, each Append and Sync too, with no lock held. It may throw or block.
  void Intercept(std::function<void(const Path&, bool changes)> hook);
  // From now on TryLink returns false.
  void RefuseLinks();
  // Stops the clock at this time. Until then it is the machine's.
  void SetNowMs(int64_t now_ms);
  // Each file keeps its synced bytes and some of the rest, perhaps garbled. Each name that was added, replaced or
  // removed since its folder was synced may go either way. Operations and reads work again.
  void CutPower(std::mt19937_64& random);

  int64_t NowMs() override;
  std::unique_ptr<WritableFile> Create(const Path& path) override;
  std::unique_ptr<MappedFile> Map(const Path& path) override;
  std::string Read(const Path& path, uint64_t offset, uint64_t bytes) override;
  std::optional<uint64_t> SizeOf(const Path& path) override;
  std::unique_ptr<FileLock> TryLock(const Path& path, bool shared) override;
  bool Exists(const Path& path) override;
  std::vector<std::string> List(const Path& directory) override;
  void CreateDirectory(const Path& directory) override;
  void SyncDirectory(const Path& directory) override;
  void Rename(const Path& from, const Path& to) override;
  bool TryLink(const Path& from, const Path& to) override;
  void Truncate(const Path& path, uint64_t bytes) override;
  void Remove(const Path& path) override;
  void RemoveDirectoryIfEmpty(const Path& directory) override;
  void RemoveTree(const Path& directory) override;

 private:
  struct Node;
  class Writer;
  using NodePointer = std::shared_ptr<Node>;

  struct Faults {
    // Counts an operation, and throws if it is to fail.
    void Pass(const Path& path);
    uint64_t passed = 0;
    uint64_t first = UINT64_MAX;
    uint64_t count = 0;
  };

  // Where a name is, or would be.
  struct Entry {
    NodePointer folder;  // Null if it is missing.
    std::string name;
    NodePointer node;  // Null if it is missing.
  };

  // Each throws if this operation is to fail.
  std::unique_lock<std::mutex> BeginLook(const Path& path, bool changes = false);
  std::unique_lock<std::mutex> BeginRead(const Path& path);
  std::unique_lock<std::mutex> BeginChange(const Path& path);

  Entry Find(const Path& path) const;
  // These throw unless `path` is in a folder, is a file, and is a folder.
  Entry PlaceFor(const Path& path) const;
  NodePointer FileAt(const Path& path) const;
  NodePointer FolderAt(const Path& path) const;

  mutable std::mutex mutex_;
  NodePointer root_;
  Faults changes_;
  Faults reads_;
  std::vector<std::string> unreachable_;
  std::function<void(const Path&, bool)> hook_;
  bool links_ = true;
  std::optional<int64_t> now_ms_;
};

}  // namespace kiln
