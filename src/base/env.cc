#include "base/env.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <fstream>
#include <span>
#include <system_error>

#include "base/error.h"

namespace kiln {
namespace {

using Path = Env::Path;

// Smaller files are read, not mapped: a process may hold only about 65,000 mappings.
constexpr size_t kMappedBytesMin = 256 << 10;
constexpr int kAdvisePopulateRead = 22;  // MADV_POPULATE_READ, which is newer than the C library that Kiln targets.

[[noreturn]] void Fail(std::string_view action, const Path& path, int error = errno) {
  throw Error(ErrorKind::kUnavailable,
              fmt::format("cannot {} {}: {}", action, path.string(), std::system_category().message(error)));
}

class Descriptor {
 public:
  Descriptor(const Path& path, int flags) : path_(path), number_(open(path.c_str(), flags | O_CLOEXEC, 0644)) {
    if (number_ < 0) Fail("open", path);
  }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() { close(number_); }

  int number() const { return number_; }
  void Require(bool succeeded, std::string_view action) const {
    if (!succeeded) Fail(action, path_);
  }

  uint64_t Size() const {
    struct stat status = {};
    Require(fstat(number_, &status) == 0, "read");
    return status.st_size;
  }

  void Fill(std::span<char> bytes, uint64_t offset) const {
    for (size_t done = 0; done < bytes.size();) {
      const ssize_t got = pread(number_, bytes.data() + done, bytes.size() - done, static_cast<off_t>(offset + done));
      if (got < 0 && errno == EINTR) continue;
      if (got == 0) errno = EIO;
      Require(got > 0, "read");
      done += got;
    }
  }

 private:
  Path path_;
  int number_;
};

class SystemWritableFile : public WritableFile {
 public:
  explicit SystemWritableFile(const Path& path) : file_(path, O_WRONLY | O_CREAT | O_TRUNC) {}

  void Append(std::string_view bytes) override {
    while (!bytes.empty()) {
      const ssize_t written = write(file_.number(), bytes.data(), bytes.size());
      if (written < 0 && errno == EINTR) continue;
      file_.Require(written >= 0, "write");
      bytes.remove_prefix(written);
    }
  }

  void Sync() override { file_.Require(fdatasync(file_.number()) == 0, "sync"); }

 private:
  Descriptor file_;
};

class CopiedFile : public MappedFile {
 public:
  CopiedFile(const Descriptor& file, size_t size) : bytes_(size) { file.Fill(bytes_, 0); }

  std::string_view bytes() const override { return {bytes_.data(), bytes_.size()}; }
  void SetResident(bool /*resident*/) const override {}

 private:
  std::vector<char> bytes_;
};

class SystemMappedFile : public MappedFile {
 public:
  SystemMappedFile(const Descriptor& file, size_t size)
      : data_(mmap(nullptr, size, PROT_READ, MAP_SHARED, file.number(), 0)), size_(size) {
    file.Require(data_ != MAP_FAILED, "map");
  }
  ~SystemMappedFile() override { munmap(data_, size_); }

  std::string_view bytes() const override { return {static_cast<const char*>(data_), size_}; }

  void SetResident(bool resident) const override {
    if (!resident) {
      madvise(data_, size_, MADV_DONTNEED);
    } else if (madvise(data_, size_, kAdvisePopulateRead) != 0) {
      madvise(data_, size_, MADV_WILLNEED);
    }
  }

 private:
  void* data_;
  size_t size_;
};

struct SystemFileLock : FileLock {
  SystemFileLock(const Path& path, bool shared) : file(path, shared ? O_RDONLY : O_RDWR | O_CREAT) {}
  Descriptor file;
};

class SystemEnv : public Env {
 public:
  int64_t NowMs() override {
    const auto now = std::chrono::system_clock::now().time_since_epoch();
    return std::chrono::duration_cast<std::chrono::milliseconds>(now).count();
  }

  std::unique_ptr<WritableFile> Create(const Path& path) override { return std::make_unique<SystemWritableFile>(path); }

  std::unique_ptr<MappedFile> Map(const Path& path) override {
    const Descriptor file(path, O_RDONLY);
    const size_t size = file.Size();
    if (size < kMappedBytesMin) return std::make_unique<CopiedFile>(file, size);
    return std::make_unique<SystemMappedFile>(file, size);
  }

  std::string Read(const Path& path, uint64_t offset, uint64_t bytes) override {
    const Descriptor file(path, O_RDONLY);
    const uint64_t size = file.Size();
    std::string result(std::min(bytes, size - std::min(offset, size)), '\0');
    file.Fill(result, offset);
    return result;
  }

  std::optional<uint64_t> SizeOf(const Path& path) override {
    struct stat status = {};
    if (stat(path.c_str(), &status) == 0) return status.st_size;
    if (errno != ENOENT) Fail("look for", path);
    return std::nullopt;
  }

  std::unique_ptr<FileLock> TryLock(const Path& path, bool shared) override {
    auto lock = std::make_unique<SystemFileLock>(path, shared);
    if (flock(lock->file.number(), (shared ? LOCK_SH : LOCK_EX) | LOCK_NB) == 0) return lock;
    lock->file.Require(errno == EWOULDBLOCK, "lock");
    return nullptr;
  }

  bool Exists(const Path& path) override {
    if (access(path.c_str(), F_OK) == 0) return true;
    if (errno != ENOENT) Fail("look for", path);
    return false;
  }

  std::vector<std::string> List(const Path& directory) override {
    std::error_code error;
    std::vector<std::string> names;
    for (const auto& entry : std::filesystem::directory_iterator(directory, error)) {
      names.push_back(entry.path().filename().string());
    }
    if (error) Fail("list", directory, error.value());
    std::ranges::sort(names);
    return names;
  }

  void CreateDirectory(const Path& directory) override {
    if (Exists(directory)) return;
    const Path parent = std::filesystem::absolute(directory).parent_path();
    CreateDirectory(parent);
    if (mkdir(directory.c_str(), 0755) != 0 && errno != EEXIST) Fail("create", directory);
    try {
      SyncDirectory(parent);
    } catch (const Error&) {
      rmdir(directory.c_str());  // Or the next call would take it for durable.
      throw;
    }
  }

  void SyncDirectory(const Path& directory) override {
    const Descriptor file(directory, O_RDONLY | O_DIRECTORY);
    file.Require(fsync(file.number()) == 0, "sync");
  }

  void Rename(const Path& from, const Path& to) override {
    if (rename(from.c_str(), to.c_str()) != 0) Fail("rename", from);
  }

  bool TryLink(const Path& from, const Path& to) override {
    if (link(from.c_str(), to.c_str()) == 0) return true;
    const int error = errno;
    if (error == EXDEV || error == EPERM || error == EMLINK || error == ENOTSUP || error == ENOSYS) return false;
    Fail(fmt::format("link {} to", from.string()), to, error);
  }

  void Truncate(const Path& path, uint64_t bytes) override {
    const Descriptor file(path, O_WRONLY);
    file.Require(ftruncate(file.number(), static_cast<off_t>(bytes)) == 0 && fsync(file.number()) == 0, "truncate");
  }

  void Remove(const Path& path) override {
    if (unlink(path.c_str()) != 0 && errno != ENOENT) Fail("remove", path);
  }

  void RemoveDirectoryIfEmpty(const Path& directory) override {
    if (rmdir(directory.c_str()) == 0) return;
    // The last two are a mount point and a symbolic link, which somebody put there to stay.
    if (errno == ENOENT || errno == ENOTEMPTY || errno == EEXIST || errno == EBUSY || errno == ENOTDIR) return;
    Fail("remove", directory);
  }

  void RemoveTree(const Path& directory) override {
    std::error_code error;
    std::filesystem::remove_all(directory, error);
    if (error) Fail("remove", directory, error.value());
  }
};

}  // namespace

Env& Env::System() {
  static SystemEnv env;
  return env;
}

uint64_t UsableMemoryBytes() {
  const auto machine = static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  uint64_t limit = 0;
  return std::ifstream("/sys/fs/cgroup/memory.max") >> limit ? std::min(machine, limit) : machine;
}

const char* SystemCertificates() {
  if (const char* chosen = std::getenv("SSL_CERT_FILE"); chosen != nullptr && *chosen != '\0') return chosen;
  static const char* const found = []() -> const char* {
    for (const char* path : {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                             "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}) {
      if (access(path, R_OK) == 0) return path;
    }
    return nullptr;
  }();
  return found;
}

TemporaryDirectory::TemporaryDirectory() {
  std::string name = (std::filesystem::temp_directory_path() / "kiln-XXXXXX").string();
  if (mkdtemp(name.data()) == nullptr) Fail("create", name);
  path_ = name;
}

TemporaryDirectory::~TemporaryDirectory() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace kiln
