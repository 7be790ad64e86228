#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <utility>

namespace kiln::access {

// The text of a file that may be rewritten, replaced or removed at any time. Not thread-safe.
class WatchedFile {
 public:
  static constexpr uint64_t kBytesMax = 64 << 20;

  explicit WatchedFile(std::filesystem::path path) : path_(std::move(path)) {}

  // Says whether the text or the failure has changed, as the first call always does. If not, it usually costs one stat.
  bool Refresh();

  const std::filesystem::path& path() const { return path_; }
  bool is_absent() const { return is_absent_; }
  // Throws kUnavailable if it could not be read.
  const std::string& text() const;

 private:
  using Stamp = std::array<int64_t, 5>;

  std::filesystem::path path_;
  std::optional<Stamp> stamp_;  // Of the file that `text_` is known to be of.
  std::optional<std::string> text_;
  std::string failure_;
  bool is_absent_ = false;
};

}  // namespace kiln::access
