#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>

#include <map>
#include <vector>

#include "server/compression.h"
#include "server/handlers.h"
#include "server/page_archive.h"

namespace kiln::server {
namespace {

constexpr std::string_view kPageIndex = "index.html";
// The page runs only its own scripts, talks only to its own server, and cannot turn text into markup. Browsers
// themselves set style attributes when text in the editor is typed over.
constexpr std::string_view kPagePolicy =
    "default-src 'none'; script-src 'self'; style-src 'self'; style-src-attr 'unsafe-inline'; img-src 'self' data:; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for "
    "'script'";

struct PageFile {
  std::string_view type;
  std::string_view hash;
  std::string_view plain;
  std::string_view gzipped;
};

// Each is a line of its name, type, hash and two sizes, with tabs between them; its bytes; and those gzipped.
std::map<std::string_view, PageFile> UnpackPage(std::string_view archive) {
  const auto take = [&](size_t size) {
    KILN_CHECK(size <= archive.size());
    return std::exchange(archive, archive.substr(size)).substr(0, size);
  };
  std::map<std::string_view, PageFile> files;
  while (!archive.empty()) {
    const std::vector<std::string_view> head = absl::StrSplit(take(archive.find('\n') + 1), '\t');
    size_t plain = 0;
    size_t gzipped = 0;
    KILN_CHECK(head.size() == 5 && absl::SimpleAtoi(head[3], &plain) && absl::SimpleAtoi(head[4], &gzipped));
    files[head[0]] = {head[1], head[2], take(plain), take(gzipped)};
  }
  return files;
}

Response PageResponse(const Request& request, std::string_view name) {
  static const std::map<std::string_view, PageFile> files = UnpackPage(PageArchive());
  const auto found = files.find(name);
  if (found == files.end()) throw Refusal(404, "the web page has no such file; if Kiln was upgraded, reload the page");
  const PageFile& file = found->second;
  const std::string tag = fmt::format("\"{}\"", file.hash);
  // An asset's name has its hash in it. The tag is weak, since both codings share it.
  Response response = {.headers = {{"ETag", "W/" + tag},
                                   {"Cache-Control", name == kPageIndex ? "no-cache" : "max-age=31536000, immutable"},
                                   {"Vary", "Accept-Encoding"},
                                   {"Content-Security-Policy", std::string(kPagePolicy)},
                                   {"X-Content-Type-Options", "nosniff"},
                                   {"Referrer-Policy", "no-referrer"}}};
  if (absl::StrContains(request.Header("if-none-match"), tag)) {
    response.status = 304;
    return response;
  }
  const bool gzips = AcceptsGzip(request);
  response.content_type = file.type;
  response.body = gzips ? file.gzipped : file.plain;
  if (gzips) response.headers.emplace_back("Content-Encoding", "gzip");
  return response;
}

}  // namespace

Response HandlePage(const Call& call) { return PageResponse(call.request, kPageIndex); }

Response HandlePageAsset(const Call& call) {
  return PageResponse(call.request, fmt::format("assets/{}", call.segment));
}

}  // namespace kiln::server
