#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "net/http_options.h"

struct ssl_ctx_st;

namespace kiln::net {

// A new self-signed certificate, in PEM. It serves as its own authority.
struct TestCertificate {
  // `names` is like "DNS:exporter.test" or "IP:127.0.0.1".
  explicit TestCertificate(const std::string& names);

  std::string cert;
  std::string key;
};

// Polls until `condition` holds. False after a minute.
bool Await(const std::function<bool()>& condition);

// An HTTP/1.1 server on 127.0.0.1 that answers as a test tells it to, rightly or not. Thread-safe.
class TestServer {
 public:
  struct Request {
    std::string method;
    std::string target;
    Fields headers;  // Names in lower case.
    std::string body;

    // All its values, between commas.
    std::string Header(std::string_view name) const;
  };
  // Gives the bytes to send. With none, the client is left waiting. The connection is closed after an answer that holds
  // "Connection: close". Called from many threads.
  using Handler = std::function<std::string(const Request&)>;

  struct Tls {
    TestCertificate certificate;
    std::string client_authority;  // If given, a client must show a certificate of it.
    bool is_at_most_tls12 = false;
  };

  explicit TestServer(Handler handler, const std::optional<Tls>& tls = std::nullopt);
  ~TestServer();

  static std::string Answer(int status, std::string_view body, const Fields& headers = {});
  static std::string Gzip(std::string_view bytes);

  const std::string& address() const { return address_; }
  std::string url() const { return (tls_ ? "https://" : "http://") + address_; }
  // Each is listed before it is answered.
  std::vector<Request> requests() const;
  size_t connections() const;

 private:
  void Accept();
  void Serve(int socket);

  const Handler handler_;
  std::shared_ptr<ssl_ctx_st> tls_;
  int listener_ = -1;
  std::string address_;

  mutable std::mutex mutex_;
  std::vector<Request> requests_;
  std::vector<int> sockets_;
  std::vector<std::jthread> threads_;
  std::jthread acceptor_;
};

}  // namespace kiln::net
