#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace kiln::server {

// Names and values, in order; a name may repeat.
using Fields = std::vector<std::pair<std::string, std::string>>;

// The first value of that name.
inline std::optional<std::string_view> FindField(const Fields& fields, std::string_view name) {
  for (const auto& [field_name, value] : fields) {
    if (field_name == name) return value;
  }
  return std::nullopt;
}

inline constexpr std::string_view kJsonType = "application/json";
inline constexpr std::string_view kTextType = "text/plain; charset=utf-8";

struct Request {
  std::string method;
  std::string path;   // Still percent-encoded, as is `query`.
  std::string query;  // What follows the `?`.
  Fields headers;     // Names in lower case.
  std::string body;
  // Whether the client has left, for one thread at a time while the request is handled. May be empty.
  std::function<bool()> is_abandoned;

  // Empty if absent. `name` is in lower case.
  std::string_view Header(std::string_view name) const { return FindField(headers, name).value_or(""); }
};

// Takes a body piece by piece.
using BodyOutput = std::function<void(std::string_view bytes)>;

struct Response {
  int status = 200;
  std::string content_type;
  std::string body;
  Fields headers;                // Beyond those that frame the message.
  std::shared_ptr<void> charge;  // Counts the body against the memory that queries share, until it has been sent.
  // If set, it makes the body, and is called at most once, while the request lives. If it throws before any output,
  // the failure is the answer; if later, the connection is cut, so that the client can tell.
  std::function<void(const BodyOutput&)> stream;
};

// Lets a server turn a stranger or a write away before it reads the body. `head` is the request without that.
// Thread-safe.
class WriteScreen {
 public:
  virtual ~WriteScreen() = default;
  // The answer, if the sender may not make this request.
  virtual std::optional<Response> Deny(const Request& head) = 0;
  virtual bool IsWrite(const Request& head) const = 0;
  virtual bool IsOverloaded() const = 0;
  // The 503 for a write.
  virtual Response TurnAway(const Request& head, std::string_view cause) = 0;
};

}  // namespace kiln::server
