#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace kiln {

// A file being written front to back. Not thread-safe. Closing it does not sync it.
class WritableFile {
 public:
  virtual ~WritableFile() = default;
  virtual void Append(std::string_view bytes) = 0;
  // On return, all that was appended survives power loss. The file's name needs Env::SyncDirectory too.
  virtual void Sync() = 0;
};

// A whole file, readable in place and aligned to 16 bytes. It stays readable after the file is removed.
class MappedFile {
 public:
  virtual ~MappedFile() = default;
  virtual std::string_view bytes() const = 0;
  // Reads the file into RAM now, or lets the kernel have the RAM back. Either way it stays readable.
  virtual void SetResident(bool resident) const = 0;
};

// Held until destroyed, or until the process ends.
class FileLock {
 public:
  virtual ~FileLock() = default;
};

// Files and the clock, behind one interface that tests replace. Thread-safe.
// A failure throws kUnavailable, naming the path and the cause.
class Env {
 public:
  using Path = std::filesystem::path;

  // The real machine.
  static Env& System();

  virtual ~Env() = default;
  virtual int64_t NowMs() = 0;

  // Creates `path`, or empties it.
  virtual std::unique_ptr<WritableFile> Create(const Path& path) = 0;
  virtual std::unique_ptr<MappedFile> Map(const Path& path) = 0;
  // Fewer bytes if the file ends first.
  virtual std::string Read(const Path& path, uint64_t offset, uint64_t bytes) = 0;
  // Empty if there is no such file.
  virtual std::optional<uint64_t> SizeOf(const Path& path) = 0;
  // Null if another holds the lock, unless both share it. Only an exclusive lock creates the file.
  virtual std::unique_ptr<FileLock> TryLock(const Path& path, bool shared) = 0;
  virtual bool Exists(const Path& path) = 0;
  // Names without their folder, sorted.
  virtual std::vector<std::string> List(const Path& directory) = 0;
  // With its parents, durably.
  virtual void CreateDirectory(const Path& directory) = 0;
  virtual void SyncDirectory(const Path& directory) = 0;
  virtual void Rename(const Path& from, const Path& to) = 0;
  // Makes `to` a hard link. False if the file system cannot, as when `to` is on another device.
  virtual bool TryLink(const Path& from, const Path& to) = 0;
  // Durably.
  virtual void Truncate(const Path& path, uint64_t bytes) = 0;
  // What these three remove need not exist. It is gone for good once its parent is synced.
  virtual void Remove(const Path& path) = 0;
  virtual void RemoveDirectoryIfEmpty(const Path& directory) = 0;
  virtual void RemoveTree(const Path& directory) = 0;
};

// The RAM that this process may use: the machine's, or its cgroup's limit.
uint64_t UsableMemoryBytes();

// The path of this machine's bundle of CA certificates, or null. libcurl's own default is a path on the machine that
// built it.
const char* SystemCertificates();

// A new, empty folder under TMPDIR, removed with all that it holds on destruction.
class TemporaryDirectory {
 public:
  TemporaryDirectory();
  TemporaryDirectory(const TemporaryDirectory&) = delete;
  TemporaryDirectory& operator=(const TemporaryDirectory&) = delete;
  ~TemporaryDirectory();

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

}  // namespace kiln
