#include "server/http_client.h"

#include <absl/strings/ascii.h>
#include <curl/curl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <new>

#include "base/error.h"

namespace kiln::server {
namespace {

constexpr long kConnectTimeoutSeconds = 10;

void AppendEncoded(std::string& out, std::string_view text) {
  for (const char c : text) {
    if (absl::ascii_isalnum(c) || c == '-' || c == '.' || c == '_' || c == '~') {
      out.push_back(c);
    } else {
      fmt::format_to(std::back_inserter(out), "%{:02X}", static_cast<unsigned char>(c));
    }
  }
}

// libcurl's own default is a path on the machine that built it. Null if there is none.
const char* SystemCertificates() {
  if (const char* chosen = std::getenv("SSL_CERT_FILE"); chosen != nullptr && *chosen != '\0') return chosen;
  for (const char* path : {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                           "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}) {
    if (access(path, R_OK) == 0) return path;
  }
  return nullptr;
}

class Url {
 public:
  explicit Url(const std::string& text)
      : parsed_(curl_url_set(handle_.get(), CURLUPART_URL, text.c_str(), 0) == CURLUE_OK) {}

  // Empty if the URL lacks it, or is malformed.
  std::string Part(CURLUPart part) const {
    char* text = nullptr;
    if (!parsed_ || curl_url_get(handle_.get(), part, &text, 0) != CURLUE_OK) return "";
    return std::unique_ptr<char, decltype(&curl_free)>(text, curl_free).get();
  }

 private:
  std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> handle_{curl_url(), curl_url_cleanup};
  bool parsed_;
};

bool IsLoopback(std::string_view host) {
  return host == "localhost" || host == "[::1]" ||
         (host.starts_with("127.") && host.find_first_not_of("0123456789.") == std::string_view::npos);
}

size_t AppendToBody(char* bytes, size_t /*one*/, size_t count, void* body) noexcept {
  try {
    static_cast<std::string*>(body)->append(bytes, count);
    return count;
  } catch (const std::bad_alloc&) {
    return CURL_WRITEFUNC_ERROR;
  }
}

}  // namespace

std::string EncodeForm(const Fields& fields) {
  std::string form;
  for (const auto& [name, value] : fields) {
    if (!form.empty()) form.push_back('&');
    AppendEncoded(form, name);
    form.push_back('=');
    AppendEncoded(form, value);
  }
  return form;
}

struct HttpClient::Connection {
  template <typename T>
  void Set(CURLoption option, T value) {
    KILN_CHECK(curl_easy_setopt(handle.get(), option, value) == CURLE_OK);
  }

  std::string peer;  // For messages, which must not show a password in the URL.
  std::array<char, CURL_ERROR_SIZE> error = {};
  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> handle{curl_easy_init(), curl_easy_cleanup};
};

HttpClient::HttpClient(std::string_view base_url) : base_url_(base_url) {
  static const CURLcode initialised = curl_global_init(CURL_GLOBAL_DEFAULT);
  KILN_CHECK(initialised == CURLE_OK);
  if (base_url_.find("://") == std::string::npos) base_url_.insert(0, "http://");
  while (base_url_.ends_with('/')) base_url_.pop_back();
  const Url url(base_url_);
  const std::string scheme = url.Part(CURLUPART_SCHEME);
  if ((scheme != "http" && scheme != "https") || base_url_.find_first_of("?#") != std::string::npos) {
    throw Error(ErrorKind::kBadInput,
                fmt::format("'{}' is not a server's URL, such as http://127.0.0.1:9490", base_url));
  }
  const std::string host = url.Part(CURLUPART_HOST);
  const std::string port = url.Part(CURLUPART_PORT);

  connection_ = std::make_unique<Connection>();
  connection_->peer = fmt::format("{}://{}{}{}", scheme, host, port.empty() ? "" : ":", port);
  connection_->Set(CURLOPT_ERRORBUFFER, connection_->error.data());
  connection_->Set(CURLOPT_NOSIGNAL, 1L);
  connection_->Set(CURLOPT_CONNECTTIMEOUT, kConnectTimeoutSeconds);
  connection_->Set(CURLOPT_TCP_KEEPALIVE, 1L);
  connection_->Set(CURLOPT_USERAGENT, "kiln");
  connection_->Set(CURLOPT_WRITEFUNCTION, AppendToBody);
  if (IsLoopback(host)) connection_->Set(CURLOPT_PROXY, "");
  if (const char* certificates = SystemCertificates()) connection_->Set(CURLOPT_CAINFO, certificates);
}

HttpClient::~HttpClient() = default;

HttpClient::Reply HttpClient::Get(std::string_view path, const Fields& parameters) {
  connection_->Set(CURLOPT_HTTPGET, 1L);
  return Perform(parameters.empty() ? std::string(path) : fmt::format("{}?{}", path, EncodeForm(parameters)), {});
}

HttpClient::Reply HttpClient::PostForm(std::string_view path, const Fields& parameters) {
  return Post(path, EncodeForm(parameters));
}

HttpClient::Reply HttpClient::Post(std::string_view target, std::string_view body, const Fields& headers) {
  connection_->Set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(body.size()));
  connection_->Set(CURLOPT_POSTFIELDS, body.empty() ? "" : body.data());
  return Perform(target, headers);
}

HttpClient::Reply HttpClient::Perform(std::string_view target, const Fields& headers) {
  std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> lines(nullptr, curl_slist_free_all);
  for (const auto& [name, value] : headers) {
    lines.reset(curl_slist_append(lines.release(), fmt::format("{}: {}", name, value).c_str()));
  }
  Reply reply;
  connection_->Set(CURLOPT_URL, fmt::format("{}{}", base_url_, target).c_str());
  connection_->Set(CURLOPT_HTTPHEADER, lines.get());
  connection_->Set(CURLOPT_WRITEDATA, &reply.body);
  CURL* const handle = connection_->handle.get();
  if (const CURLcode code = curl_easy_perform(handle); code != CURLE_OK) {
    const char* cause = connection_->error[0] != '\0' ? connection_->error.data() : curl_easy_strerror(code);
    throw Error(ErrorKind::kUnavailable, fmt::format("no answer from {}: {}", connection_->peer, cause));
  }
  long status = 0;
  const char* content_type = nullptr;
  curl_easy_getinfo(handle, CURLINFO_RESPONSE_CODE, &status);
  curl_easy_getinfo(handle, CURLINFO_CONTENT_TYPE, &content_type);
  reply.status = static_cast<int>(status);
  if (content_type != nullptr) reply.content_type = content_type;
  for (curl_header* header = nullptr; (header = curl_easy_nextheader(handle, CURLH_HEADER, -1, header)) != nullptr;) {
    reply.headers.emplace_back(absl::AsciiStrToLower(header->name), header->value);
  }
  return reply;
}

}  // namespace kiln::server
