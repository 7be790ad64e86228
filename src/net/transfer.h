#pragma once

#include <curl/curl.h>

#include <array>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>

#include "net/http_message.h"

namespace kiln::net {

// Once, before any other use of libcurl. Thread-safe.
void InitialiseCurl();

// One request and its answer, on a libcurl handle. It applies the options for TLS and proxies; credentials and
// redirects are left to its user. Run by itself, it keeps its connection from one request to the next. Not thread-safe.
class Transfer {
 public:
  Transfer();
  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;

  // `body` stands in for `request.body`, and is borrowed until the transfer ends. Throws if the URL or a header is
  // malformed, or a certificate cannot be read.
  void Prepare(const Request& request, std::optional<std::string_view> body);
  // Runs it on this thread.
  Reply Perform() { return Finish(curl_easy_perform(handle())); }
  // The same, but if the status is 200, the body goes to `output` as it comes. What that throws is passed on.
  Reply Perform(std::function<void(std::string_view bytes)> output);

  // For a multi handle to run.
  CURL* handle() const { return handle_.get(); }
  Reply Finish(CURLcode result);

 private:
  using Lines = std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)>;

  template <typename T>
  void Set(CURLoption option, T value);
  void SetTls(const TlsOptions& tls);
  void SetProxy(const ProxyOptions& proxy, bool is_https, bool is_loopback);
  static void Append(Lines& lines, const std::string& line);
  static void AppendHeaders(Lines& lines, const Fields& headers);
  static size_t Receive(char* bytes, size_t one, size_t count, void* transfer) noexcept;

  std::string body_;
  std::function<void(std::string_view bytes)> output_;
  std::exception_ptr output_failure_;
  uint64_t body_bytes_max_ = 0;
  bool body_is_too_large_ = false;
  std::array<char, CURL_ERROR_SIZE> error_ = {};
  Lines headers_{nullptr, curl_slist_free_all};
  Lines proxy_headers_{nullptr, curl_slist_free_all};
  Lines connect_to_{nullptr, curl_slist_free_all};
  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> handle_{nullptr, curl_easy_cleanup};
};

}  // namespace kiln::net
