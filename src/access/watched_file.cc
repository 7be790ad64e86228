#include "access/watched_file.h"

#include <sys/stat.h>

#include <cerrno>
#include <cstdlib>
#include <ctime>

#include "base/error.h"
#include "net/read_file.h"

namespace kiln::access {
namespace {

// A file's times are coarse, so one that changed this recently can change again and keep them.
constexpr time_t kUnsettledSeconds = 2;

}  // namespace

bool WatchedFile::Refresh() {
  struct stat status = {};
  const bool is_found = stat(path_.c_str(), &status) == 0;
  const bool is_absent = !is_found && (errno == ENOENT || errno == ENOTDIR);
  if (is_absent && is_absent_) return false;
  is_absent_ = is_absent;
  const Stamp stamp = {static_cast<int64_t>(status.st_dev), static_cast<int64_t>(status.st_ino), status.st_size,
                       status.st_ctim.tv_sec, status.st_ctim.tv_nsec};
  const bool is_spent_pipe = S_ISFIFO(status.st_mode) && text_;
  if (stamp == stamp_ || is_spent_pipe) return false;

  stamp_.reset();
  const bool is_settled = is_found && std::abs(std::time(nullptr) - status.st_ctim.tv_sec) > kUnsettledSeconds;
  try {
    std::string text = net::ReadFile(path_, kBytesMax);
    is_absent_ = false;
    if (is_settled) stamp_ = stamp;
    failure_.clear();
    return std::exchange(text_, std::move(text)) != text_;
  } catch (const Error& error) {
    text_.reset();
    return std::exchange(failure_, error.what()) != error.what();
  }
}

const std::string& WatchedFile::text() const {
  if (!text_) throw Error(ErrorKind::kUnavailable, failure_);
  return *text_;
}

}  // namespace kiln::access
