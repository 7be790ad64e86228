#include "net/transfer.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <new>
#include <utility>

#include "base/env.h"
#include "base/error.h"
#include "net/url.h"

namespace kiln::net {
namespace {

constexpr long kConnectTimeoutMs = 10'000;  // For a request with no time limit of its own.
constexpr long kIdleSecondsMax = 300;       // Longer than the usual scrape intervals.

std::string Variable(const std::string& name) {
  for (const std::string& spelling : {name, absl::AsciiStrToLower(name)}) {
    if (const char* value = std::getenv(spelling.c_str()); value != nullptr && *value != '\0') return value;
  }
  return "";
}

long VersionBounds(const TlsOptions& tls) {
  constexpr std::array<long, 5> kLeast = {CURL_SSLVERSION_TLSv1_2, CURL_SSLVERSION_TLSv1_0, CURL_SSLVERSION_TLSv1_1,
                                          CURL_SSLVERSION_TLSv1_2, CURL_SSLVERSION_TLSv1_3};
  constexpr std::array<long, 5> kMost = {CURL_SSLVERSION_MAX_DEFAULT, CURL_SSLVERSION_MAX_TLSv1_0,
                                         CURL_SSLVERSION_MAX_TLSv1_1, CURL_SSLVERSION_MAX_TLSv1_2,
                                         CURL_SSLVERSION_MAX_TLSv1_3};
  return kLeast[static_cast<size_t>(tls.min_version)] | kMost[static_cast<size_t>(tls.max_version)];
}

}  // namespace

void InitialiseCurl() {
  static const CURLcode initialised = curl_global_init(CURL_GLOBAL_DEFAULT);
  KILN_CHECK(initialised == CURLE_OK);
}

Transfer::Transfer() {
  InitialiseCurl();
  handle_.reset(curl_easy_init());
  if (!handle_) throw std::bad_alloc();
}

template <typename T>
void Transfer::Set(CURLoption option, T value) {
  if (const CURLcode result = curl_easy_setopt(handle(), option, value); result != CURLE_OK) {
    throw Error(ErrorKind::kBadInput,
                fmt::format("cannot set {}: {}", curl_easy_option_by_id(option)->name, curl_easy_strerror(result)));
  }
}

void Transfer::Append(Lines& lines, const std::string& line) {
  curl_slist* const longer = curl_slist_append(lines.get(), line.c_str());
  if (longer == nullptr) throw std::bad_alloc();
  if (!lines) lines.reset(longer);
}

void Transfer::AppendHeaders(Lines& lines, const Fields& headers) {
  for (const auto& [name, value] : headers) {
    const std::string line = fmt::format("{}: {}", name, value);
    if (std::ranges::any_of(line, [](char c) { return absl::ascii_iscntrl(c) && c != '\t'; })) {
      throw Error(ErrorKind::kBadInput,
                  fmt::format("header {} holds a line break or another control character", absl::CHexEscape(name)));
    }
    Append(lines, line);
  }
}

void Transfer::Prepare(const Request& request, std::optional<std::string_view> body) {
  static const HttpOptions kDefaults;
  const HttpOptions& options = request.options ? *request.options : kDefaults;
  std::optional<Url> url = Url::Parse(request.url);
  if (!url || !url->IsHttp()) throw Error(ErrorKind::kBadInput, "not an http or https URL");

  curl_easy_reset(handle());
  for (Lines* lines : {&headers_, &proxy_headers_, &connect_to_}) lines->reset();
  body_.clear();
  body_bytes_max_ = request.reply_bytes_max;
  body_is_too_large_ = false;
  error_[0] = '\0';

  Set(CURLOPT_URL, request.url.c_str());
  Set(CURLOPT_PROTOCOLS_STR, "http,https");
  Set(CURLOPT_ERRORBUFFER, error_.data());
  Set(CURLOPT_NOSIGNAL, 1L);
  Set(CURLOPT_TIMEOUT_MS, static_cast<long>(request.timeout_ms));
  if (request.timeout_ms == 0) Set(CURLOPT_CONNECTTIMEOUT_MS, kConnectTimeoutMs);
  Set(CURLOPT_TCP_KEEPALIVE, 1L);
  Set(CURLOPT_MAXAGE_CONN, kIdleSecondsMax);
  Set(CURLOPT_USERAGENT, "kiln");
  Set(CURLOPT_WRITEFUNCTION, Receive);
  Set(CURLOPT_WRITEDATA, this);
  if (!options.enable_http2) Set(CURLOPT_HTTP_VERSION, static_cast<long>(CURL_HTTP_VERSION_1_1));
  if (request.accept_gzip) Set(CURLOPT_ACCEPT_ENCODING, "gzip");
  if (body) {
    Set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(body->size()));
    Set(CURLOPT_POSTFIELDS, body->empty() ? "" : body->data());
  }
  AppendHeaders(headers_, request.headers);

  const bool is_https = url->scheme == "https";
  SetProxy(options.proxy, is_https, url->IsLoopback());
  if (is_https) SetTls(options.tls);
  if (const std::string& name = options.tls.server_name; is_https && !name.empty()) {
    // libcurl checks the certificate against the URL, so the name goes there, and the connection is diverted.
    Append(connect_to_, fmt::format("::{}:", url->host));
    Append(headers_, "Host: " + url->Authority());
    url->host = absl::StrContains(name, ':') ? fmt::format("[{}]", name) : name;
    Set(CURLOPT_URL, url->Text().c_str());
    Set(CURLOPT_CONNECT_TO, connect_to_.get());
  }
  Set(CURLOPT_HTTPHEADER, headers_.get());
}

void Transfer::SetTls(const TlsOptions& tls) {
  const auto set_pem = [&](CURLoption option, const Secret& secret, std::string_view what) {
    std::string pem = secret.Read() + '\n';
    if (!absl::StrContains(pem, "-----BEGIN ")) {
      throw Error(ErrorKind::kBadInput, fmt::format("the TLS {} is not in PEM form", what));
    }
    curl_blob blob{.data = pem.data(), .len = pem.size(), .flags = CURL_BLOB_COPY};
    Set(option, &blob);
  };
  if (!tls.ca.empty()) {
    set_pem(CURLOPT_CAINFO_BLOB, tls.ca, "CA");
    Set(CURLOPT_CAINFO, static_cast<const char*>(nullptr));
    Set(CURLOPT_CAPATH, static_cast<const char*>(nullptr));
  } else if (const char* certificates = SystemCertificates()) {
    Set(CURLOPT_CAINFO, certificates);
  }
  if (!tls.cert.empty()) set_pem(CURLOPT_SSLCERT_BLOB, tls.cert, "certificate");
  if (!tls.key.empty()) {
    set_pem(CURLOPT_SSLKEY_BLOB, tls.key, "key");
    Set(CURLOPT_KEYPASSWD, "");  // Or OpenSSL would ask on the terminal for that of an encrypted key.
  }
  if (tls.insecure_skip_verify) {
    Set(CURLOPT_SSL_VERIFYPEER, 0L);
    Set(CURLOPT_SSL_VERIFYHOST, 0L);
  }
  Set(CURLOPT_SSLVERSION, VersionBounds(tls));
}

// Both options are always set, since libcurl would otherwise go by the environment.
void Transfer::SetProxy(const ProxyOptions& proxy, bool is_https, bool is_loopback) {
  std::string url = proxy.from_environment ? Variable(is_https ? "HTTPS_PROXY" : "HTTP_PROXY") : proxy.url;
  if (is_loopback && (proxy.from_environment || !proxy.no_proxy.empty())) url.clear();
  Set(CURLOPT_PROXY, url.c_str());
  Set(CURLOPT_NOPROXY, (proxy.from_environment ? Variable("NO_PROXY") : proxy.no_proxy).c_str());
  if (url.empty()) return;
  if (const char* certificates = SystemCertificates()) Set(CURLOPT_PROXY_CAINFO, certificates);
  if (is_https) {
    AppendHeaders(proxy_headers_, proxy.connect_headers);
    Set(CURLOPT_PROXYHEADER, proxy_headers_.get());
  }
}

size_t Transfer::Receive(char* bytes, size_t /*one*/, size_t count, void* transfer) noexcept {
  auto& self = *static_cast<Transfer*>(transfer);
  if (long status = 0;
      self.output_ && curl_easy_getinfo(self.handle(), CURLINFO_RESPONSE_CODE, &status) == CURLE_OK && status == 200) {
    try {
      self.output_({bytes, count});
      return count;
    } catch (...) {
      self.output_failure_ = std::current_exception();
      return CURL_WRITEFUNC_ERROR;
    }
  }
  self.body_is_too_large_ = count > self.body_bytes_max_ - self.body_.size();
  if (self.body_is_too_large_) return CURL_WRITEFUNC_ERROR;
  try {
    self.body_.append(bytes, count);
    return count;
  } catch (const std::bad_alloc&) {
    return CURL_WRITEFUNC_ERROR;
  }
}

Reply Transfer::Perform(std::function<void(std::string_view bytes)> output) {
  output_ = std::move(output);
  const CURLcode result = curl_easy_perform(handle());
  output_ = nullptr;
  if (output_failure_) std::rethrow_exception(std::exchange(output_failure_, nullptr));
  return Finish(result);
}

Reply Transfer::Finish(CURLcode result) {
  if (body_is_too_large_) {
    return {.error = fmt::format("body size limit exceeded: the answer is larger than {} bytes", body_bytes_max_)};
  }
  if (result != CURLE_OK) return {.error = error_[0] != '\0' ? error_.data() : curl_easy_strerror(result)};
  long status = 0;
  const char* content_type = nullptr;
  curl_easy_getinfo(handle(), CURLINFO_RESPONSE_CODE, &status);
  curl_easy_getinfo(handle(), CURLINFO_CONTENT_TYPE, &content_type);
  Reply reply{.status = static_cast<int>(status),
              .content_type = content_type != nullptr ? content_type : "",
              .body = std::move(body_)};
  for (curl_header* header = nullptr; (header = curl_easy_nextheader(handle(), CURLH_HEADER, -1, header)) != nullptr;) {
    reply.headers.emplace_back(absl::AsciiStrToLower(header->name), header->value);
  }
  return reply;
}

}  // namespace kiln::net
