#include "net/url.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>
#include <curl/curl.h>
#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <memory>

namespace kiln::net {
namespace {

using Handle = std::unique_ptr<CURLU, decltype(&curl_url_cleanup)>;

std::string Part(const Handle& handle, CURLUPart which) {
  char* found = nullptr;
  if (curl_url_get(handle.get(), which, &found, 0) != CURLUE_OK) return "";
  return std::unique_ptr<char, decltype(&curl_free)>(found, curl_free).get();
}

void AppendEncoded(std::string& out, std::string_view text, std::string_view also_plain) {
  for (const char c : text) {
    if (absl::ascii_isalnum(c) || c == '-' || c == '.' || c == '_' || c == '~' ||
        also_plain.find(c) != std::string_view::npos) {
      out.push_back(c);
    } else {
      fmt::format_to(std::back_inserter(out), "%{:02X}", static_cast<unsigned char>(c));
    }
  }
}

void AppendFormText(std::string& out, std::string_view text) {
  const size_t begin = out.size();
  AppendEncoded(out, text, " ");
  std::replace(out.begin() + begin, out.end(), ' ', '+');
}

std::string DecodeFormText(std::string text) {
  std::ranges::replace(text, '+', ' ');
  return DecodePath(text);
}

}  // namespace

std::optional<Url> Url::Parse(std::string_view text) {
  const Handle handle(curl_url(), curl_url_cleanup);
  // libcurl would also take one slash, or three, after the scheme.
  const size_t slashes = text.find("://");
  if (slashes == std::string_view::npos || text.substr(slashes + 3).starts_with('/') ||
      text.find('\0') != std::string_view::npos ||
      curl_url_set(handle.get(), CURLUPART_URL, std::string(text).c_str(), CURLU_NON_SUPPORT_SCHEME) != CURLUE_OK) {
    return std::nullopt;
  }
  Url url{.scheme = Part(handle, CURLUPART_SCHEME),
          .user = DecodePath(Part(handle, CURLUPART_USER)),
          .password = DecodePath(Part(handle, CURLUPART_PASSWORD)),
          .host = Part(handle, CURLUPART_HOST),
          .port = Part(handle, CURLUPART_PORT),
          .path = Part(handle, CURLUPART_PATH),
          .query = Part(handle, CURLUPART_QUERY)};
  if (url.host.empty()) return std::nullopt;
  if (const std::string zone = Part(handle, CURLUPART_ZONEID); !zone.empty())
    url.host.insert(url.host.size() - 1, "%25" + zone);
  return url;
}

std::optional<Url> Url::Resolve(const std::string& location) const {
  const Handle handle(curl_url(), curl_url_cleanup);
  for (const std::string& step : {Text(), location}) {
    constexpr unsigned kFlags = CURLU_NON_SUPPORT_SCHEME | CURLU_ALLOW_SPACE | CURLU_URLENCODE;
    if (curl_url_set(handle.get(), CURLUPART_URL, step.c_str(), kFlags) != CURLUE_OK) return std::nullopt;
  }
  return Parse(Part(handle, CURLUPART_URL));
}

bool Url::IsLoopback() const {
  return host == "localhost" || host == "[::1]" ||
         (host.starts_with("127.") && host.find_first_not_of("0123456789.") == std::string::npos);
}

std::string Url::Authority() const { return port.empty() ? host : fmt::format("{}:{}", host, port); }

std::string Url::Text() const {
  return fmt::format("{}://{}{}{}{}", scheme, Authority(), path, query.empty() ? "" : "?", query);
}

std::string HidePassword(std::string_view url) {
  const size_t slashes = url.find("://");
  const size_t begin = slashes == std::string_view::npos ? 0 : slashes + 3;
  // In a malformed URL, the password may hold what would otherwise end the host.
  const size_t end = Url::Parse(url) ? url.find_first_of("/?#", begin) : url.size();
  const size_t at = url.substr(0, end).rfind('@');
  const size_t colon = url.find(':', begin);
  if (at == std::string_view::npos || colon > at) return std::string(url);
  return fmt::format("{}:xxxxx{}", url.substr(0, colon), url.substr(at));
}

std::string EncodeForm(const Fields& fields) {
  std::string form;
  for (const auto& [name, value] : fields) {
    if (!form.empty()) form.push_back('&');
    AppendFormText(form, name);
    form.push_back('=');
    AppendFormText(form, value);
  }
  return form;
}

Fields DecodeForm(std::string_view form) {
  Fields fields;
  for (const std::string_view field : absl::StrSplit(form, '&', absl::SkipEmpty())) {
    std::pair<std::string, std::string> parts = absl::StrSplit(field, absl::MaxSplits('=', 1));
    fields.emplace_back(DecodeFormText(std::move(parts.first)), DecodeFormText(std::move(parts.second)));
  }
  return fields;
}

std::string EncodePath(std::string_view path) {
  std::string encoded;
  AppendEncoded(encoded, path, "/$&+,:;=@");
  return encoded;
}

std::string DecodePath(std::string_view path) {
  std::string decoded;
  for (size_t i = 0; i < path.size(); ++i) {
    auto byte = static_cast<uint8_t>(path[i]);
    if (byte == '%' && i + 2 < path.size() && absl::ascii_isxdigit(path[i + 1]) && absl::ascii_isxdigit(path[i + 2])) {
      std::from_chars(path.data() + i + 1, path.data() + i + 3, byte, 16);
      i += 2;
    }
    decoded.push_back(static_cast<char>(byte));
  }
  return decoded;
}

}  // namespace kiln::net
