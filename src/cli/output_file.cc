#include "cli/output_file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <random>
#include <system_error>
#include <utility>

#include "base/env.h"
#include "base/error.h"

namespace kiln::cli {

OutputFile::OutputFile(std::filesystem::path path) : path_(std::move(path)) {
  struct stat existing = {};
  const bool exists = stat(path_.c_str(), &existing) == 0;
  Require(exists || errno == ENOENT);
  if (exists && !S_ISREG(existing.st_mode)) {
    descriptor_ = open(path_.c_str(), O_WRONLY | O_CLOEXEC);
  } else {
    // A symbolic link stays, and a file that was private stays so.
    path_ = exists ? std::filesystem::canonical(path_) : std::filesystem::absolute(path_);
    const mode_t mode = exists ? existing.st_mode & 0666 : 0666;
    partial_ = path_.parent_path() / fmt::format("kiln-{:08x}.partial", std::random_device()());
    descriptor_ = open(path_.parent_path().c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
    has_partial_name_ = descriptor_ < 0;
    if (has_partial_name_) descriptor_ = open(partial_.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, mode);
  }
  Require(descriptor_ >= 0);
}

OutputFile::~OutputFile() {
  close(descriptor_);
  if (has_partial_name_) unlink(partial_.c_str());
}

void OutputFile::Append(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor_, bytes.data(), bytes.size());
    Require(written >= 0 || errno == EINTR);
    if (written > 0) bytes.remove_prefix(written);
  }
}

void OutputFile::Commit() {
  if (partial_.empty()) return;
  Require(fsync(descriptor_) == 0);
  if (!has_partial_name_) {
    const std::string unnamed = fmt::format("/proc/self/fd/{}", descriptor_);
    Require(linkat(AT_FDCWD, unnamed.c_str(), AT_FDCWD, partial_.c_str(), AT_SYMLINK_FOLLOW) == 0);
    has_partial_name_ = true;
  }
  Env::System().Rename(partial_, path_);
  has_partial_name_ = false;
  Env::System().SyncDirectory(path_.parent_path());
}

void OutputFile::Require(bool succeeded) const {
  if (succeeded) return;
  const std::string cause = std::generic_category().message(errno);
  throw Error(ErrorKind::kUnavailable, fmt::format("cannot write {}: {}", path_.string(), cause));
}

}  // namespace kiln::cli
