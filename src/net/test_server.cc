#include "net/test_server.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_split.h>
#include <arpa/inet.h>
#include <fmt/format.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <sys/socket.h>
#include <unistd.h>
#include <zlib.h>

#include <array>
#include <csignal>

#include "base/error.h"
#include "base/time.h"

namespace kiln::net {
namespace {

template <typename T, typename Free>
std::unique_ptr<T, Free> Own(T* pointer, Free free) {
  KILN_CHECK(pointer != nullptr);
  return {pointer, free};
}

template <typename Write>
std::string Pem(Write write) {
  const auto memory = Own(BIO_new(BIO_s_mem()), BIO_free);
  KILN_CHECK(write(memory.get()) == 1);
  char* text = nullptr;
  const size_t size = BIO_get_mem_data(memory.get(), &text);
  return {text, size};
}

auto Reading(const std::string& pem) {
  return Own(BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())), BIO_free);
}

auto CertificateIn(const std::string& pem) {
  return Own(PEM_read_bio_X509(Reading(pem).get(), nullptr, nullptr, nullptr), X509_free);
}

std::shared_ptr<SSL_CTX> MakeContext(const TestServer::Tls& tls) {
  std::shared_ptr<SSL_CTX> context = Own(SSL_CTX_new(TLS_server_method()), SSL_CTX_free);
  const auto key =
      Own(PEM_read_bio_PrivateKey(Reading(tls.certificate.key).get(), nullptr, nullptr, nullptr), EVP_PKEY_free);
  KILN_CHECK(SSL_CTX_use_certificate(context.get(), CertificateIn(tls.certificate.cert).get()) == 1);
  KILN_CHECK(SSL_CTX_use_PrivateKey(context.get(), key.get()) == 1);
  SSL_CTX_set_session_id_context(context.get(), reinterpret_cast<const unsigned char*>("test"), 4);
  if (tls.is_at_most_tls12) SSL_CTX_set_max_proto_version(context.get(), TLS1_2_VERSION);
  if (!tls.client_authority.empty()) {
    X509_STORE_add_cert(SSL_CTX_get_cert_store(context.get()), CertificateIn(tls.client_authority).get());
    SSL_CTX_set_verify(context.get(), SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
  }
  return context;
}

std::optional<TestServer::Request> ReadRequest(BIO* stream) {
  std::string bytes;
  const auto read_more = [&] {
    std::array<char, 4096> buffer;
    size_t count = 0;
    if (BIO_read_ex(stream, buffer.data(), buffer.size(), &count) != 1) return false;
    bytes.append(buffer.data(), count);
    return true;
  };
  while (!absl::StrContains(bytes, "\r\n\r\n")) {
    if (!read_more()) return std::nullopt;
  }
  const size_t head = bytes.find("\r\n\r\n");
  const std::vector<std::string> lines = absl::StrSplit(bytes.substr(0, head), "\r\n");
  const std::vector<std::string> words = absl::StrSplit(lines[0], ' ');
  TestServer::Request request{.method = words.at(0), .target = words.at(1)};
  for (size_t i = 1; i < lines.size(); ++i) {
    const std::pair<std::string, std::string> header = absl::StrSplit(lines[i], absl::MaxSplits(": ", 1));
    request.headers.emplace_back(absl::AsciiStrToLower(header.first), header.second);
  }
  while (bytes.size() < head + 4 + std::stoul("0" + request.Header("content-length"))) {
    if (!read_more()) return std::nullopt;
  }
  request.body = bytes.substr(head + 4);
  return request;
}

}  // namespace

TestCertificate::TestCertificate(const std::string& names) {
  const auto pair = Own(EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256"), EVP_PKEY_free);
  const auto x509 = Own(X509_new(), X509_free);
  const auto subject = Own(X509_NAME_new(), X509_NAME_free);
  X509_NAME_add_entry_by_txt(subject.get(), "O", MBSTRING_ASC, reinterpret_cast<const unsigned char*>(names.c_str()),
                             -1, -1, 0);
  X509_set_version(x509.get(), X509_VERSION_3);
  X509_set_subject_name(x509.get(), subject.get());
  X509_set_issuer_name(x509.get(), subject.get());
  X509_set_pubkey(x509.get(), pair.get());
  ASN1_INTEGER_set(X509_get_serialNumber(x509.get()), 1);
  X509_gmtime_adj(X509_getm_notBefore(x509.get()), -3600);
  X509_gmtime_adj(X509_getm_notAfter(x509.get()), 3600);
  const auto extension =
      Own(X509V3_EXT_conf_nid(nullptr, nullptr, NID_subject_alt_name, names.c_str()), X509_EXTENSION_free);
  X509_add_ext(x509.get(), extension.get(), -1);
  KILN_CHECK(X509_sign(x509.get(), pair.get(), EVP_sha256()) > 0);
  cert = Pem([&](BIO* out) { return PEM_write_bio_X509(out, x509.get()); });
  key = Pem([&](BIO* out) { return PEM_write_bio_PrivateKey(out, pair.get(), nullptr, nullptr, 0, nullptr, nullptr); });
}

bool Await(const std::function<bool()>& condition) {
  for (const Stopwatch stopwatch; stopwatch.Seconds() < 60; std::this_thread::sleep_for(std::chrono::milliseconds(5))) {
    if (condition()) return true;
  }
  return false;
}

std::string TestServer::Request::Header(std::string_view name) const {
  std::string values;
  for (const auto& [each, value] : headers) {
    if (each == name) values.append(values.empty() ? "" : ",").append(value);
  }
  return values;
}

TestServer::TestServer(Handler handler, const std::optional<Tls>& tls)
    : handler_(std::move(handler)),
      tls_(tls ? MakeContext(*tls) : nullptr),
      listener_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  KILN_CHECK(bind(listener_, reinterpret_cast<sockaddr*>(&address), size) == 0 && listen(listener_, SOMAXCONN) == 0);
  KILN_CHECK(getsockname(listener_, reinterpret_cast<sockaddr*>(&address), &size) == 0);
  address_ = fmt::format("127.0.0.1:{}", ntohs(address.sin_port));
  acceptor_ = std::jthread([this] { Accept(); });
}

TestServer::~TestServer() {
  shutdown(listener_, SHUT_RDWR);
  acceptor_.join();
  close(listener_);
  for (const int socket : sockets_) shutdown(socket, SHUT_RDWR);
  threads_.clear();
  for (const int socket : sockets_) close(socket);
}

void TestServer::Accept() {
  sigset_t broken_pipe;
  sigemptyset(&broken_pipe);
  sigaddset(&broken_pipe, SIGPIPE);
  pthread_sigmask(SIG_BLOCK, &broken_pipe, nullptr);
  for (int socket = 0; (socket = accept4(listener_, nullptr, nullptr, SOCK_CLOEXEC)) >= 0;) {
    const std::lock_guard lock(mutex_);
    sockets_.push_back(socket);
    threads_.emplace_back([this, socket] { Serve(socket); });
  }
}

void TestServer::Serve(int socket) {
  BIO* const plain = BIO_new_socket(socket, BIO_NOCLOSE);
  const auto stream = Own(tls_ ? BIO_push(BIO_new_ssl(tls_.get(), 0), plain) : plain, BIO_free_all);
  while (const std::optional<Request> request = ReadRequest(stream.get())) {
    {
      const std::lock_guard lock(mutex_);
      requests_.push_back(*request);
    }
    const std::string answer = handler_(*request);
    std::string_view rest = answer;
    for (size_t count = 0; !rest.empty() && BIO_write_ex(stream.get(), rest.data(), rest.size(), &count) == 1;) {
      rest.remove_prefix(count);
    }
    if (absl::StrContains(answer, "Connection: close")) break;
  }
  shutdown(socket, SHUT_WR);
}

std::string TestServer::Answer(int status, std::string_view body, const Fields& headers) {
  std::string answer = fmt::format("HTTP/1.1 {} Test\r\nContent-Length: {}\r\n", status, body.size());
  for (const auto& [name, value] : headers) answer += fmt::format("{}: {}\r\n", name, value);
  return answer.append("\r\n").append(body);
}

std::string TestServer::Gzip(std::string_view bytes) {
  z_stream stream = {};
  KILN_CHECK(deflateInit2(&stream, 1, Z_DEFLATED, MAX_WBITS + 16, 8, Z_DEFAULT_STRATEGY) == Z_OK);
  std::string packed(deflateBound(&stream, bytes.size()), '\0');
  stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(bytes.data()));
  stream.avail_in = bytes.size();
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = packed.size();
  KILN_CHECK(deflate(&stream, Z_FINISH) == Z_STREAM_END);
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  return packed;
}

std::vector<TestServer::Request> TestServer::requests() const {
  const std::lock_guard lock(mutex_);
  return requests_;
}

size_t TestServer::connections() const {
  const std::lock_guard lock(mutex_);
  return sockets_.size();
}

}  // namespace kiln::net
