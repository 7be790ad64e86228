#include "server/socket.h"

#include <fmt/format.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <memory>
#include <system_error>
#include <utility>

#include "base/error.h"
#include "server/tls.h"

namespace kiln::server {
namespace {

void Enable(int descriptor, int level, int option) {
  const int on = 1;
  setsockopt(descriptor, level, option, &on, sizeof(on));
}

Error SocketFailure(const Address& address, std::string_view action, std::string_view cause) {
  return {ErrorKind::kUnavailable, fmt::format("cannot {} {}: {}", action, address.ToString(), cause)};
}

using Resolved = std::shared_ptr<const addrinfo>;

Resolved Resolve(const Address& address, std::string_view action) {
  const addrinfo hints = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int code = getaddrinfo(address.host.c_str(), std::to_string(address.port).c_str(), &hints, &found)) {
    throw SocketFailure(address, action, gai_strerror(code));
  }
  const std::shared_ptr<addrinfo> owner(found, freeaddrinfo);
  // Of a name's addresses, IPv4 is the one that every client tries.
  const addrinfo* chosen = found;
  while (chosen != nullptr && chosen->ai_family != AF_INET) chosen = chosen->ai_next;
  return {owner, chosen != nullptr ? chosen : found};
}

}  // namespace

bool Address::IsLoopback() const {
  const Resolved chosen = Resolve(*this, "listen on");
  if (chosen->ai_family == AF_INET) {
    return ntohl(reinterpret_cast<const sockaddr_in*>(chosen->ai_addr)->sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
  }
  return IN6_IS_ADDR_LOOPBACK(&reinterpret_cast<const sockaddr_in6*>(chosen->ai_addr)->sin6_addr);
}

std::optional<Address> Address::Parse(std::string_view text) {
  const size_t colon = text.rfind(':');
  if (colon == std::string_view::npos) return std::nullopt;
  std::string_view host = text.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) {
    host = host.substr(1, host.size() - 2);
  } else if (host.find_first_of(":[]/") != std::string_view::npos) {
    return std::nullopt;
  }
  Address address{.host = std::string(host.empty() ? "0.0.0.0" : host)};
  const char* const end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data() + colon + 1, end, address.port);
  if (error != std::errc() || stop != end) return std::nullopt;
  return address;
}

std::string Address::ToString() const {
  return host.find(':') == std::string::npos ? fmt::format("{}:{}", host, port) : fmt::format("[{}]:{}", host, port);
}

template <typename Attach>
Socket Socket::Open(const Address& address, std::string_view action, Attach attach) {
  const Resolved chosen = Resolve(address, action);
  Socket opened(socket(chosen->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (opened.descriptor_ < 0 || !attach(opened.descriptor_, *chosen)) {
    throw SocketFailure(address, action, std::generic_category().message(errno));
  }
  return opened;
}

Socket Socket::Listen(const Address& address) {
  return Open(address, "listen on", [](int descriptor, const addrinfo& info) {
    Enable(descriptor, SOL_SOCKET, SO_REUSEADDR);
    return bind(descriptor, info.ai_addr, info.ai_addrlen) == 0 && listen(descriptor, SOMAXCONN) == 0;
  });
}

Socket Socket::Connect(const Address& address) {
  return Open(address, "connect to", [](int descriptor, const addrinfo& info) {
    Enable(descriptor, IPPROTO_TCP, TCP_NODELAY);
    return connect(descriptor, info.ai_addr, info.ai_addrlen) == 0;
  });
}

Socket::Socket(int descriptor) : descriptor_(descriptor) {}

Socket::Socket(Socket&& other) noexcept
    : descriptor_(std::exchange(other.descriptor_, -1)), tls_(std::move(other.tls_)) {}

Socket::~Socket() {
  if (descriptor_ >= 0) close(descriptor_);
}

uint16_t Socket::LocalPort() const {
  sockaddr_in6 address = {};  // The port lies at the same place for IPv4.
  socklen_t length = sizeof(address);
  KILN_CHECK(getsockname(descriptor_, reinterpret_cast<sockaddr*>(&address), &length) == 0);
  return ntohs(address.sin6_port);
}

std::optional<Socket> Socket::Accept() const {
  const int accepted = TEMP_FAILURE_RETRY(accept4(descriptor_, nullptr, nullptr, SOCK_CLOEXEC));
  if (accepted < 0) return std::nullopt;
  Enable(accepted, IPPROTO_TCP, TCP_NODELAY);
  return Socket(accepted);
}

void Socket::Secure(TlsCredentials& credentials) { tls_ = std::make_unique<TlsSession>(credentials, descriptor_); }

void Socket::SetTimeout(int64_t timeout_ms) const {
  if (tls_) return tls_->SetTimeout(timeout_ms);
  const timeval timeout = {.tv_sec = timeout_ms / 1000, .tv_usec = timeout_ms % 1000 * 1000};
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO}) {
    setsockopt(descriptor_, SOL_SOCKET, option, &timeout, sizeof(timeout));
  }
}

std::optional<size_t> Socket::Receive(std::span<char> buffer) const {
  if (tls_) return tls_->Receive(buffer);
  const ssize_t count = TEMP_FAILURE_RETRY(recv(descriptor_, buffer.data(), buffer.size(), 0));
  if (count >= 0) return count;
  if (errno == EAGAIN) return std::nullopt;
  return 0;
}

bool Socket::Send(std::string_view first, std::string_view second) const {
  if (tls_) return tls_->Send(first, second);
  while (!first.empty() || !second.empty()) {
    std::array<iovec, 2> pieces = {
        {{const_cast<char*>(first.data()), first.size()}, {const_cast<char*>(second.data()), second.size()}}};
    const msghdr message = {.msg_iov = pieces.data(), .msg_iovlen = pieces.size()};
    const ssize_t sent = TEMP_FAILURE_RETRY(sendmsg(descriptor_, &message, MSG_NOSIGNAL));
    if (sent < 0) return false;
    const size_t of_first = std::min<size_t>(sent, first.size());
    first.remove_prefix(of_first);
    second.remove_prefix(sent - of_first);
  }
  return true;
}

Socket::Peer Socket::PeerState() const {
  pollfd state = {.fd = descriptor_, .events = POLLRDHUP};
  if (poll(&state, 1, 0) <= 0) return Peer::kPresent;
  if ((state.revents & (POLLERR | POLLHUP)) != 0) return Peer::kGone;
  if (tls_) return tls_->HasUnreadBytes() ? Peer::kPresent : Peer::kDoneSending;
  char next = 0;
  return recv(descriptor_, &next, 1, MSG_PEEK | MSG_DONTWAIT) == 0 ? Peer::kDoneSending : Peer::kPresent;
}

void Socket::ShutReading() const { shutdown(descriptor_, SHUT_RD); }
void Socket::ShutWriting() const {
  if (tls_) tls_->SayGoodbye();
  shutdown(descriptor_, SHUT_WR);
}
void Socket::ShutDown() const { shutdown(descriptor_, SHUT_RDWR); }

}  // namespace kiln::server
