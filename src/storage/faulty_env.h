#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <random>
#include <string>

#include "base/env.h"

namespace kiln::storage {

// For tests: files in RAM, whose operations can fail, and which lose what was not synced when the power is cut.
class FaultyEnv : public Env {
 public:
  // The changing operations with these numbers, counted from now on, fail. A failed write may leave a part behind.
  void FailOperations(uint64_t first, uint64_t count);
  bool has_failed() const;
  // Each file keeps its synced bytes and some of the rest, perhaps garbled. Each name that was added, replaced or
  // removed since its folder was synced may go either way. Operations work again.
  void CutPower(std::mt19937_64& random);

  int64_t NowMs() override { return System().NowMs(); }
  std::unique_ptr<WritableFile> Create(const Path& path) override;
  std::unique_ptr<MappedFile> Map(const Path& path) override;
  std::unique_ptr<FileLock> TryLock(const Path& path, bool shared) override;
  bool Exists(const Path& path) override;
  std::vector<std::string> List(const Path& directory) override;
  void CreateDirectory(const Path& directory) override;
  void SyncDirectory(const Path& directory) override;
  void Rename(const Path& from, const Path& to) override;
  void Truncate(const Path& path, uint64_t bytes) override;
  void Remove(const Path& path) override;

 private:
  struct File {
    std::string bytes;
    size_t synced = 0;
  };
  class Writer;
  using Names = std::map<Path, std::shared_ptr<File>>;

  // Throws if this operation is to fail.
  std::unique_lock<std::mutex> BeginChange();

  mutable std::mutex mutex_;
  Names names_;
  Names synced_names_;
  uint64_t operations_ = 0;
  uint64_t first_failing_ = UINT64_MAX;
  uint64_t failing_ = 0;
};

}  // namespace kiln::storage
