#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace kiln::server {

class TlsCredentials;
class TlsSession;

struct Address {
  std::string host = "127.0.0.1";  // A name or a number; an IPv6 number has no brackets.
  uint16_t port = 9490;

  // "host:port", "[::1]:port", or ":port" for every IPv4 interface. Empty if malformed.
  static std::optional<Address> Parse(std::string_view text);
  std::string ToString() const;
  // Whether only this machine could reach a server there. Throws as Socket::Listen does.
  bool IsLoopback() const;
};

// A blocking TCP socket. One thread uses it, but any may call the Shut methods to wake that one.
class Socket {
 public:
  // Both throw kUnavailable, naming the address and the cause.
  static Socket Listen(const Address& address);
  static Socket Connect(const Address& address);

  Socket(Socket&& other) noexcept;
  ~Socket();

  uint16_t LocalPort() const;
  // Empty on failure, which is what ShutDown causes.
  std::optional<Socket> Accept() const;
  // Makes an accepted socket speak TLS. Borrows `credentials`.
  void Secure(TlsCredentials& credentials);

  // For each wait of Receive and Send.
  void SetTimeout(int64_t timeout_ms) const;
  // The number of bytes read, which is 0 once the peer has gone. Empty after a time-out.
  std::optional<size_t> Receive(std::span<char> buffer) const;
  // False if the peer has gone, or has stopped reading.
  bool Send(std::string_view first, std::string_view second = {}) const;

  enum class Peer {
    kPresent,
    kDoneSending,  // And all that it sent has been read. Only an attempt to send can tell whether it still listens.
    kGone,
  };
  // Does not wait, and consumes nothing.
  Peer PeerState() const;

  void ShutReading() const;
  void ShutWriting() const;
  void ShutDown() const;

 private:
  explicit Socket(int descriptor);
  template <typename Attach>
  static Socket Open(const Address& address, std::string_view action, Attach attach);

  int descriptor_;
  std::unique_ptr<TlsSession> tls_;
};

}  // namespace kiln::server
