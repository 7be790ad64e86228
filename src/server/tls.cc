#include "server/tls.h"

#include <absl/strings/str_cat.h>
#include <fmt/format.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <new>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/log.h"
#include "base/time.h"

namespace kiln::server {
namespace {

template <typename T, auto kFree>
struct OpenSslFree {
  void operator()(T* pointer) const { kFree(pointer); }
};
using Certificate = std::unique_ptr<X509, OpenSslFree<X509, X509_free>>;
using PrivateKey = std::unique_ptr<EVP_PKEY, OpenSslFree<EVP_PKEY, EVP_PKEY_free>>;
using Bio = std::unique_ptr<BIO, OpenSslFree<BIO, BIO_free>>;

constexpr size_t kRecordBytes = SSL3_RT_MAX_PLAIN_LENGTH;
constexpr int64_t kPartingMs = kSecondMs;
// Not 400, for which senders drop their samples.
constexpr std::string_view kAnswerToPlainHttp =
    "HTTP/1.1 426 Upgrade Required\r\nContent-Type: text/plain\r\nContent-Length: 34\r\nConnection: close\r\n\r\n"
    "this server speaks only https://\r\n";

std::string_view ReasonOf(unsigned long error) {
  const char* const reason = ERR_reason_error_string(error);
  return reason != nullptr ? reason : "no reason given";
}

void RequireOf(const access::WatchedFile& file, bool holds, std::string_view otherwise) {
  if (holds) return;
  throw Error(ErrorKind::kBadInput,
              fmt::format("{} {} ({})", file.path().string(), otherwise, ReasonOf(ERR_peek_last_error())));
}

Bio ReaderOf(const access::WatchedFile& file) {
  Bio reader(BIO_new_mem_buf(file.text().data(), static_cast<int>(file.text().size())));
  if (!reader) throw std::bad_alloc();
  ERR_clear_error();
  return reader;
}

// Or OpenSSL would ask on the terminal.
int NoPassphrase(char* /*buffer*/, int /*size*/, int /*is_writing*/, void* /*data*/) { return -1; }

std::vector<Certificate> CertificatesIn(const access::WatchedFile& file) {
  const Bio reader = ReaderOf(file);
  std::vector<Certificate> certificates;
  while (X509* const next = PEM_read_bio_X509(reader.get(), nullptr, NoPassphrase, nullptr)) {
    certificates.emplace_back(next);
  }
  RequireOf(file, ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE, "holds a damaged certificate");
  RequireOf(file, !certificates.empty(), "holds no certificate in PEM form");
  return certificates;
}

int DescriptorOf(BIO* bio) { return *static_cast<const int*>(BIO_get_data(bio)); }

// OpenSSL's own would block, and raise SIGPIPE.
const BIO_METHOD* SocketMethod() {
  static const BIO_METHOD* const method = [] {
    BIO_METHOD* const made = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "kiln socket");
    if (made == nullptr) throw std::bad_alloc();
    BIO_meth_set_read(made, [](BIO* bio, char* bytes, int size) {
      BIO_clear_retry_flags(bio);
      const ssize_t count = TEMP_FAILURE_RETRY(recv(DescriptorOf(bio), bytes, size, MSG_DONTWAIT));
      if (count < 0 && errno == EAGAIN) BIO_set_retry_read(bio);
      return static_cast<int>(count);
    });
    BIO_meth_set_write(made, [](BIO* bio, const char* bytes, int size) {
      BIO_clear_retry_flags(bio);
      const ssize_t count = TEMP_FAILURE_RETRY(send(DescriptorOf(bio), bytes, size, MSG_DONTWAIT | MSG_NOSIGNAL));
      if (count < 0 && errno == EAGAIN) BIO_set_retry_write(bio);
      return static_cast<int>(count);
    });
    BIO_meth_set_ctrl(made, [](BIO*, int command, long, void*) { return command == BIO_CTRL_FLUSH ? 1L : 0L; });
    return made;
  }();
  return method;
}

// False once `timeout_ms` have passed on `waiting`.
bool AwaitSocket(int descriptor, short events, const Stopwatch& waiting, int64_t timeout_ms) {
  const double left_ms = static_cast<double>(timeout_ms) - waiting.Seconds() * kSecondMs;
  pollfd state = {.fd = descriptor, .events = events};
  return left_ms > 0 && poll(&state, 1, static_cast<int>(std::min<double>(left_ms + 1, INT32_MAX))) != 0;
}

}  // namespace

TlsCredentials::TlsCredentials(const TlsFiles& files) : certificates_(files.certificates), key_(files.key) {
  if (!files.client_authorities.empty()) client_authorities_.emplace(files.client_authorities);
  Refresh();
  context_ = Load();
}

bool TlsCredentials::Refresh() {
  const std::array changes = {certificates_.Refresh(), key_.Refresh(),
                              client_authorities_ && client_authorities_->Refresh()};
  return std::ranges::count(changes, true) > 0;
}

std::shared_ptr<SSL_CTX> TlsCredentials::Current() {
  const std::scoped_lock lock(mutex_);
  if (!Refresh()) return context_;
  try {
    context_ = Load();
    LogInfo("reloaded the TLS certificates");
  } catch (const Error& error) {
    LogWarning(fmt::format("the old TLS certificates stay in force: {}", error.what()));
  }
  return context_;
}

std::shared_ptr<SSL_CTX> TlsCredentials::Load() const {
  std::shared_ptr<SSL_CTX> owner(SSL_CTX_new(TLS_server_method()), SSL_CTX_free);
  SSL_CTX* const context = owner.get();
  if (context == nullptr) throw std::bad_alloc();
  KILN_CHECK(SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION) == 1);
  KILN_CHECK(SSL_CTX_set_cipher_list(context, "ECDHE+AESGCM:ECDHE+CHACHA20") == 1);  // Of 1.2; all of 1.3 are good.
  // Clients keep their connections, so sessions are not resumed.
  SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET);
  SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
  SSL_CTX_set_num_tickets(context, 0);

  const std::vector<Certificate> chain = CertificatesIn(certificates_);
  RequireOf(certificates_, SSL_CTX_use_certificate(context, chain.front().get()) == 1, "cannot be used");
  for (const Certificate& intermediate : std::span(chain).subspan(1)) {
    RequireOf(certificates_, SSL_CTX_add1_chain_cert(context, intermediate.get()) == 1, "cannot be used");
  }
  const PrivateKey key(PEM_read_bio_PrivateKey(ReaderOf(key_).get(), nullptr, NoPassphrase, nullptr));
  RequireOf(key_, key != nullptr, "holds no private key in PEM form without a passphrase");
  RequireOf(
      key_,
      X509_check_private_key(chain.front().get(), key.get()) == 1 && SSL_CTX_use_PrivateKey(context, key.get()) == 1,
      "is not the key of the first certificate in " + certificates_.path().string());
  if (X509_cmp_current_time(X509_get0_notAfter(chain.front().get())) < 0) {
    LogWarning(fmt::format("the certificate in {} has expired", certificates_.path().string()));
  }

  if (!client_authorities_) return owner;
  for (const Certificate& authority : CertificatesIn(*client_authorities_)) {
    RequireOf(*client_authorities_,
              X509_STORE_add_cert(SSL_CTX_get_cert_store(context), authority.get()) == 1 &&
                  SSL_CTX_add_client_CA(context, authority.get()) == 1,
              "cannot be used");
  }
  // An intermediate authority can then be trusted without all else that its root signs.
  X509_STORE_set_flags(SSL_CTX_get_cert_store(context), X509_V_FLAG_PARTIAL_CHAIN);
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
  return owner;
}

void TlsSession::Free::operator()(SSL* ssl) const { SSL_free(ssl); }

TlsSession::Outcome TlsSession::Drive(int64_t timeout_ms, const std::function<int()>& step) {
  for (const Stopwatch waiting;;) {
    std::unique_lock lock(mutex_);
    if (is_broken_) return Outcome::kEnded;
    ERR_clear_error();
    const int result = step();
    if (result == 1) return Outcome::kDone;
    const int want = SSL_get_error(ssl_.get(), result);
    if (want != SSL_ERROR_WANT_READ && want != SSL_ERROR_WANT_WRITE) {
      is_broken_ = want != SSL_ERROR_ZERO_RETURN;
      error_ = ERR_peek_error();
      return Outcome::kEnded;
    }
    lock.unlock();
    if (!AwaitSocket(descriptor_, want == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT, waiting, timeout_ms)) {
      return Outcome::kTimedOut;
    }
  }
}

bool TlsSession::IsEstablished() {
  if (ssl_) return is_established_;
  {
    const std::shared_ptr<SSL_CTX> context = credentials_.Current();
    const std::scoped_lock lock(mutex_);
    ssl_.reset(SSL_new(context.get()));
    BIO* const bio = ssl_ ? BIO_new(SocketMethod()) : nullptr;
    if (bio == nullptr) throw std::bad_alloc();
    BIO_set_data(bio, &descriptor_);
    SSL_set_bio(ssl_.get(), bio, bio);
  }
  const Outcome outcome = Drive(std::min(timeout_ms_, kHandshakeMsMax), [this] {
    const int result = SSL_accept(ssl_.get());
    is_established_ = result == 1;
    return result;
  });
  // A probe that only connects has no error.
  if (outcome == Outcome::kEnded && ERR_GET_LIB(error_) == ERR_LIB_SSL) PartAfterFailedHandshake();
  return is_established_;
}

void TlsSession::PartAfterFailedHandshake() {
  static RareWarning warning;
  if (ERR_GET_REASON(error_) == SSL_R_UNEXPECTED_EOF_WHILE_READING) return;
  warning.Log(fmt::format("a TLS handshake failed: {}", ReasonOf(error_)));
  if (ERR_GET_REASON(error_) == SSL_R_HTTP_REQUEST) {
    send(descriptor_, kAnswerToPlainHttp.data(), kAnswerToPlainHttp.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
  }
  // Closing with input unread resets the connection, and the client may then never learn why.
  shutdown(descriptor_, SHUT_WR);
  std::array<char, kRecordBytes> unread;
  for (const Stopwatch parting; AwaitSocket(descriptor_, POLLIN, parting, kPartingMs);) {
    if (recv(descriptor_, unread.data(), unread.size(), MSG_DONTWAIT) <= 0) return;
  }
}

std::optional<size_t> TlsSession::Receive(std::span<char> buffer) {
  if (!IsEstablished()) return 0;
  size_t count = 0;
  const Outcome outcome =
      Drive(timeout_ms_, [&] { return SSL_read_ex(ssl_.get(), buffer.data(), buffer.size(), &count); });
  if (outcome == Outcome::kTimedOut) return std::nullopt;
  return outcome == Outcome::kDone ? count : 0;
}

bool TlsSession::Write(std::string_view bytes) {
  for (size_t count = 0; !bytes.empty(); bytes.remove_prefix(count)) {
    const auto step = [&] {
      return SSL_write_ex(ssl_.get(), bytes.data(), std::min(bytes.size(), kRecordBytes), &count);
    };
    if (Drive(timeout_ms_, step) == Outcome::kDone) continue;
    const std::scoped_lock lock(mutex_);
    is_broken_ = true;  // Half a record may be out.
    return false;
  }
  return true;
}

bool TlsSession::Send(std::string_view first, std::string_view second) {
  if (!IsEstablished()) return false;
  if (first.size() + second.size() <= kRecordBytes) return Write(absl::StrCat(first, second));
  return Write(first) && Write(second);
}

bool TlsSession::HasUnreadBytes() {
  char next = 0;
  size_t count = 0;
  return Drive(0, [&] { return is_established_ ? SSL_peek_ex(ssl_.get(), &next, 1, &count) : 1; }) == Outcome::kDone &&
         count > 0;
}

void TlsSession::SayGoodbye() {
  const std::scoped_lock lock(mutex_);
  if (is_established_ && !is_broken_) SSL_shutdown(ssl_.get());
}

}  // namespace kiln::server
