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

// Speaks HTTP/1.1 with one client, on the caller's thread. Any thread may call Finish and Abort.
class HttpConnection {
 public:
  // Borrows `limits`, and `all_bodies_bytes`, which counts what all connections hold.
  HttpConnection(Socket socket, const HttpLimits& limits, std::atomic<uint64_t>& all_bodies_bytes);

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
  bool ClientHasLeft(const Stopwatch& handling) const;
  std::optional<size_t> Fill();
  bool Send(const Response& response, bool with_body, std::string_view connection);
  bool SendStream(const Response& response, std::string_view connection);

  Socket socket_;
  const HttpLimits& limits_;
  std::atomic<uint64_t>& all_bodies_bytes_;
  std::vector<char> buffer_;
  size_t begin_ = 0;  // What has been received and not yet parsed lies between these two.
  size_t end_ = 0;
  std::atomic<bool> idle_ = false;
  std::atomic<bool> finishing_ = false;
};

}  // namespace kiln::server
