#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <list>
#include <mutex>
#include <thread>

#include "server/http_connection.h"
#include "server/http_limits.h"
#include "server/socket.h"

namespace kiln::server {

// Each connection has a thread of its own. So a request costs one read and one write, with no hand-over between
// threads; and writers that wait for the disk share its syncs, without keeping a query from running.
class HttpServer {
 public:
  // Serves from now on. Borrows `screen` and `tls`, which may be null. Throws kUnavailable if it cannot listen.
  HttpServer(const Address& address, Handler handler, const HttpLimits& limits = {}, WriteScreen* screen = nullptr,
             TlsCredentials* tls = nullptr);
  ~HttpServer() { Stop(); }

  // With the real port, if 0 was asked for.
  const Address& address() const { return address_; }

  // Takes no more requests, and returns once those in progress have been answered.
  void Stop();

 private:
  struct Client {
    Client(Socket socket, HttpServer& server)
        : connection(std::move(socket), server.limits_, server.load_, server.screen_) {}
    HttpConnection connection;
    std::jthread thread;
  };

  void AcceptClients();
  void Admit(Socket socket);
  // Ends the connection that has been dispensable longest, if any is. Needs the lock.
  bool MakeRoom();
  void Attend(std::list<Client>::iterator client, bool is_one_too_many);

  const Handler handler_;
  const HttpLimits limits_;
  WriteScreen* const screen_;
  TlsCredentials* const tls_;
  const Socket listener_;
  Address address_;
  HttpLoad load_;
  std::atomic<bool> stopping_ = false;

  std::mutex mutex_;
  std::condition_variable client_left_;
  std::list<Client> clients_;
  std::jthread last_to_leave_;  // A thread cannot join itself, so each is joined by the next to end.
  std::jthread acceptor_;
};

}  // namespace kiln::server
