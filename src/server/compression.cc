#include "server/compression.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <memory>

#include "base/error.h"

namespace kiln::server {
namespace {

constexpr size_t kCompressedBytesMin = 1024;  // Less fits one packet as it is.
constexpr size_t kPieceBytes = 64 << 10;

std::string Gzipped(std::string_view bytes) {
  constexpr int kGzipWrapper = 16;
  constexpr int kMemoryLevel = 8;
  z_stream zlib = {};
  KILN_CHECK(deflateInit2(&zlib, Z_BEST_SPEED, Z_DEFLATED, MAX_WBITS + kGzipWrapper, kMemoryLevel,
                          Z_DEFAULT_STRATEGY) == Z_OK);
  const std::unique_ptr<z_stream, decltype(&deflateEnd)> owner(&zlib, deflateEnd);
  std::string out;
  std::array<char, kPieceBytes> piece;
  for (int status = Z_OK; status != Z_STREAM_END;) {
    if (zlib.avail_in == 0) {
      zlib.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(bytes.data()));
      zlib.avail_in = std::min(bytes.size(), kPieceBytes);
      bytes.remove_prefix(zlib.avail_in);
    }
    zlib.next_out = reinterpret_cast<Bytef*>(piece.data());
    zlib.avail_out = piece.size();
    status = deflate(&zlib, bytes.empty() ? Z_FINISH : Z_NO_FLUSH);
    KILN_CHECK(status == Z_OK || status == Z_STREAM_END);
    out.append(piece.data(), piece.size() - zlib.avail_out);
  }
  return out;
}

}  // namespace

// A coding that is named, with any weight above 0, overrides `*`.
bool AcceptsGzip(const Request& request) {
  bool accepts_any = false;
  for (const auto& [name, value] : request.headers) {
    if (name != "accept-encoding") continue;
    const std::string list = absl::AsciiStrToLower(value);
    for (const std::string_view item : absl::StrSplit(list, ',')) {
      const std::pair<std::string_view, std::string_view> parts = absl::StrSplit(item, ';');
      const std::string_view coding = absl::StripAsciiWhitespace(parts.first);
      double weight = 1;
      const bool is_refused =
          absl::SimpleAtod(absl::StripPrefix(absl::StripAsciiWhitespace(parts.second), "q="), &weight) && weight <= 0;
      if (coding == "gzip" || coding == "x-gzip") return !is_refused;
      if (coding == "*") accepts_any = !is_refused;
    }
  }
  return accepts_any;
}

void CompressIfAccepted(const Request& request, Response& response) {
  if (response.body.size() < kCompressedBytesMin || FindField(response.headers, "Vary")) return;
  response.headers.emplace_back("Vary", "Accept-Encoding");
  if (!AcceptsGzip(request)) return;
  response.body = Gzipped(response.body);
  response.headers.emplace_back("Content-Encoding", "gzip");
}

}  // namespace kiln::server
