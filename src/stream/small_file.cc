#include "stream/small_file.h"

#include <fmt/format.h>

#include "base/error.h"
#include "ingest/byte_stream.h"
#include "ingest/text_reader.h"

namespace kiln::stream {

std::string ReadSmallFile(const std::filesystem::path& path) {
  constexpr size_t kBytesMax = 1 << 20;
  const ingest::Input input = ingest::InputFile::Open(path).input();
  ingest::TextReader reader(input);
  const std::string_view text = reader.Peek(kBytesMax + 1);
  if (text.size() > kBytesMax) {
    throw Error(ErrorKind::kBadInput, fmt::format("{} is larger than {} MiB", path.string(), kBytesMax >> 20));
  }
  return std::string(text);
}

}  // namespace kiln::stream
