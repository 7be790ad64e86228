#pragma once

#include <filesystem>
#include <string_view>

namespace kiln::cli {

// A file that gets its name, and replaces any other of that name, only when it is whole. Until then it has no name, so
// nothing is left of it however the process ends; on a file system that cannot do that, its name ends in `.partial`.
// A pipe or a device is written to directly. A failure throws kUnavailable.
class OutputFile {
 public:
  explicit OutputFile(std::filesystem::path path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  void Append(std::string_view bytes);
  // Durably.
  void Commit();

 private:
  void Require(bool succeeded) const;

  std::filesystem::path path_;
  std::filesystem::path partial_;  // Empty for a pipe or a device.
  bool has_partial_name_ = false;
  int descriptor_ = -1;
};

}  // namespace kiln::cli
