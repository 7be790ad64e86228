#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "base/time.h"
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

// Speaks HTTP/1.1 with one client, on the caller's thread. Any thread may call Finish and Abort.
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

 private:
  class Parser;
  bool AwaitRequest();
  void ReadRequest(Parser& parser);
  void Screen(Parser& parser);
  // Returns how many writers there are.
  size_t SetWriter(bool is_writer);
  bool ClientHasLeft(const Stopwatch& handling) const;
  std::optional<size_t> Fill();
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
  std::atomic<bool> idle_ = false;
  std::atomic<bool> finishing_ = false;
};

}  // namespace kiln::server
