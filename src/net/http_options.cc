#include "net/http_options.h"

#include <absl/strings/ascii.h>

#include "net/read_file.h"

namespace kiln::net {

std::string Secret::Read() const {
  constexpr uint64_t kBytesMax = 16 << 20;  // Room for any bundle of certificates.
  return file.empty() ? text : std::string(absl::StripAsciiWhitespace(ReadFile(file, kBytesMax)));
}

}  // namespace kiln::net
