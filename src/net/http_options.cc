#include "net/http_options.h"

#include <absl/strings/ascii.h>
#include <absl/strings/strip.h>

#include "net/read_file.h"

namespace kiln::net {

std::string Secret::Read() const {
  constexpr uint64_t kBytesMax = 16 << 20;  // Room for any bundle of certificates.
  if (file.empty()) return text;
  return std::string(absl::StripAsciiWhitespace(absl::StripPrefix(ReadFile(file, kBytesMax), "\xEF\xBB\xBF")));
}

}  // namespace kiln::net
