#include "net/read_file.h"

#include <fmt/format.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>

#include "base/error.h"

namespace kiln::net {

std::string ReadFile(const std::filesystem::path& path, uint64_t bytes_max) {
  const auto failure = [&](std::string_view cause) {
    return Error(ErrorKind::kUnavailable, fmt::format("cannot read {}: {}", path.string(), cause));
  };
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "rbe"), std::fclose);
  if (!file) throw failure(std::generic_category().message(errno));
  std::string text;
  std::array<char, 16 << 10> buffer;
  while (std::feof(file.get()) == 0) {
    text.append(buffer.data(), std::fread(buffer.data(), 1, buffer.size(), file.get()));
    if (std::ferror(file.get()) != 0) throw failure(std::generic_category().message(errno));
    if (text.size() > bytes_max) throw failure(fmt::format("it is larger than {} MiB", bytes_max >> 20));
  }
  return text;
}

}  // namespace kiln::net
