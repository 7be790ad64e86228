#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string_view>

#include "access/watched_file.h"

struct ssl_ctx_st;
struct ssl_st;

namespace kiln::server {

// All in PEM form.
struct TlsFiles {
  std::filesystem::path certificates;  // The server's own, and then any intermediate ones.
  std::filesystem::path key;
  std::filesystem::path client_authorities;  // If given, a client must show a certificate that one of them signed.
};

// A server's certificate, as its files hold it at the moment. Thread-safe.
class TlsCredentials {
 public:
  // Throws kBadInput or kUnavailable, naming the file and the cause.
  explicit TlsCredentials(const TlsFiles& files);

  // If the files have changed into ones that will not do, as between the two steps of a renewal, the last good ones
  // stay, with a warning.
  std::shared_ptr<ssl_ctx_st> Current();

 private:
  bool Refresh();
  std::shared_ptr<ssl_ctx_st> Load() const;

  std::mutex mutex_;
  access::WatchedFile certificates_;
  access::WatchedFile key_;
  std::optional<access::WatchedFile> client_authorities_;
  std::shared_ptr<ssl_ctx_st> context_;
};

// The server's side of one connection. Receive and Send are as Socket's, and the first of them shakes hands. One thread
// calls those two, and any the others.
class TlsSession {
 public:
  static constexpr int64_t kHandshakeMsMax = 10'000;

  // Borrows both.
  TlsSession(TlsCredentials& credentials, int descriptor) : credentials_(credentials), descriptor_(descriptor) {}

  // For each Receive, and each record of a Send. It can shorten the handshake's limit too.
  void SetTimeout(int64_t timeout_ms) { timeout_ms_ = timeout_ms; }
  std::optional<size_t> Receive(std::span<char> buffer);
  bool Send(std::string_view first, std::string_view second);

  // Neither waits.
  bool HasUnreadBytes();
  void SayGoodbye();

 private:
  enum class Outcome { kDone, kTimedOut, kEnded };
  struct Free {
    void operator()(ssl_st* ssl) const;
  };

  bool IsEstablished();
  void PartAfterFailedHandshake();
  // Repeats `step`, which returns 1 when it is done, as the socket becomes ready.
  Outcome Drive(int64_t timeout_ms, const std::function<int()>& step);
  bool Write(std::string_view bytes);

  TlsCredentials& credentials_;
  int descriptor_;
  int64_t timeout_ms_ = INT32_MAX;
  std::mutex mutex_;  // Never held while waiting.
  std::unique_ptr<ssl_st, Free> ssl_;
  bool is_established_ = false;
  bool is_broken_ = false;
  unsigned long error_ = 0;  // OpenSSL's, for what broke it.
};

}  // namespace kiln::server
