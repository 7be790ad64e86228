#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "base/time.h"
#include "server/client_pace.h"
#include "server/http_limits.h"
#include "server/http_message.h"
#include "server/socket.h"

namespace kiln::server {

// Called from many threads at once. It gets HEAD requests too, and the body of its answer to one is left out.
using Handler = std::function<Response(const Request&)>;

// What all connections hold together.
struct HttpLoad {
  std::atomic<uint64_t> bodies_bytes = 0;
  std::atomic<uint64_t> write_bodies_bytes = 0;
  std::atomic<size_t> writers = 0;  // Connections whose latest request is a write.
};

// Speaks HTTP/1.1 with one client, on the caller's thread. Any thread may call Finish, Abort and MakeWay.
class HttpConnection {
 public:
  // Borrows all but the socket. Without a `screen`, no request counts as a write.
  HttpConnection(Socket socket, const HttpLimits& limits, HttpLoad& load, WriteScreen* screen);
  ~HttpConnection() { SetWriter(false); }

  // Answers requests until the connection ends.
  void Serve(const Handler& handler);
  // Sends `response` whatever the client is sending, and ends the connection.
  void Refuse(const Response& response);

  // Ends the connection once the request in progress, if any, is answered.
  void Finish();
  void Abort() { socket_.ShutDown(); }

  using Clock = std::chrono::steady_clock;
  // From when on it has waited so long for its client that a full server may end it. Far ahead while it does not wait.
  Clock::time_point dispensable_from() const { return dispensable_from_; }
  // Ends it, unless dispensable_from() is no longer `seen`.
  bool MakeWay(Clock::time_point seen);

 private:
  class Parser;
  bool AwaitRequest();
  bool AwaitInput();
  void AwaitMoreOfRequest(bool has_head);
  void ReadRequest(Parser& parser);
  void Screen(Parser& parser);
  // Returns how many writers there are.
  size_t SetWriter(bool is_writer);
  bool ClientHasLeft(const Stopwatch& handling) const;
  std::optional<size_t> Fill(Clock::time_point dispensable_from);
  Clock::time_point DispensableByLag() const;
  bool Transmit(std::string_view first, std::string_view second = {});
  bool Send(const Response& response, bool with_body, std::string_view connection);
  bool SendStream(const Response& response, std::string_view connection);

  Socket socket_;
  const HttpLimits& limits_;
  HttpLoad& load_;
  WriteScreen* screen_;
  bool is_writer_ = false;
  std::vector<char> buffer_;
  size_t begin_ = 0;  // What has been received and not yet parsed lies between these two.
  size_t end_ = 0;
  ClientPace pace_;
  Clock::time_point awaiting_head_since_;
  std::atomic<Clock::time_point> dispensable_from_ = Clock::time_point::max();
  std::atomic<bool> idle_ = false;
  std::atomic<bool> finishing_ = false;
};

}  // namespace kiln::server
