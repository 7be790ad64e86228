#include "server/http_server.h"

#include <fmt/format.h>

#include <chrono>
#include <utility>

#include "base/log.h"
#include "server/errors.h"

namespace kiln::server {
namespace {

// This many connections beyond the limit are told why they are refused; further ones are just closed.
constexpr size_t kRefusalsAtOnceMax = 64;
constexpr std::chrono::milliseconds kAcceptRetryDelay(20);

}  // namespace

HttpServer::HttpServer(const Address& address, Handler handler, const HttpLimits& limits, WriteScreen* screen,
                       TlsCredentials* tls)
    : handler_(std::move(handler)),
      limits_(limits),
      screen_(screen),
      tls_(tls),
      listener_(Socket::Listen(address)),
      address_{address.host, listener_.LocalPort()},
      acceptor_([this] { AcceptClients(); }) {}

void HttpServer::Stop() {
  if (stopping_.exchange(true)) return;
  listener_.ShutDown();
  acceptor_.join();

  std::unique_lock lock(mutex_);
  const auto all_left = [this] { return clients_.empty(); };
  for (Client& client : clients_) client.connection.Finish();
  client_left_.wait_for(lock, std::chrono::milliseconds(limits_.stop_grace_ms), all_left);
  for (Client& client : clients_) client.connection.Abort();
  client_left_.wait(lock, all_left);
  last_to_leave_ = {};
}

void HttpServer::AcceptClients() {
  while (!stopping_) {
    try {
      if (std::optional<Socket> socket = listener_.Accept()) {
        if (tls_ != nullptr) socket->Secure(*tls_);
        Admit(std::move(*socket));
      } else if (!stopping_) {
        std::this_thread::sleep_for(kAcceptRetryDelay);  // Out of descriptors, until a client leaves.
      }
    } catch (const std::exception& error) {
      LogWarning(fmt::format("dropped a new connection: {}", error.what()));
    }
  }
}

void HttpServer::Admit(Socket socket) {
  const std::scoped_lock lock(mutex_);
  const bool is_one_too_many = clients_.size() >= limits_.connections_max && !MakeRoom();
  if (is_one_too_many && clients_.size() >= limits_.connections_max + kRefusalsAtOnceMax) {
    NoteRefusal(Limit::kConnections);
    return;
  }
  std::list<Client> admitted;
  admitted.emplace_back(std::move(socket), *this);
  admitted.front().thread = std::jthread(&HttpServer::Attend, this, admitted.begin(), is_one_too_many);
  clients_.splice(clients_.end(), admitted);
}

bool HttpServer::MakeRoom() {
  HttpConnection* slowest = nullptr;
  HttpConnection::Clock::time_point earliest = HttpConnection::Clock::now();
  for (Client& client : clients_) {
    if (const auto from = client.connection.dispensable_from(); from <= earliest) {
      earliest = from;
      slowest = &client.connection;
    }
  }
  if (slowest == nullptr || !slowest->MakeWay(earliest)) return false;
  NoteRefusal(Limit::kConnections);
  return true;
}

void HttpServer::Attend(std::list<Client>::iterator client, bool is_one_too_many) {
  try {
    if (is_one_too_many) {
      client->connection.Refuse(
          ErrorResponse(503, fmt::format("{} connections are open already; try again{}", limits_.connections_max,
                                         limits_.OrFlag(Limit::kConnections))));
    } else {
      client->connection.Serve(handler_);
    }
  } catch (const std::exception& error) {
    LogWarning(fmt::format("dropped a connection: {}", error.what()));
  }
  std::jthread earlier;  // Joined after the lock is released.
  const std::scoped_lock lock(mutex_);
  earlier = std::exchange(last_to_leave_, std::move(client->thread));
  clients_.erase(client);
  client_left_.notify_all();
}

}  // namespace kiln::server
