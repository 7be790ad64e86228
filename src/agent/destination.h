#pragma once

#include <memory>
#include <stop_token>
#include <string>

#include "net/http_options.h"
#include "net/url.h"

namespace kiln::stream {
struct KafkaOptions;
}

namespace kiln::agent {

// Where the bodies of remote write requests go. Not thread-safe.
class Destination {
 public:
  enum class Outcome {
    kTaken,
    kAway,     // It would take no body now, and may later.
    kFailed,   // It failed within, which may be for this body alone.
    kRefused,  // It will never take this body, or more of it than it has.
  };
  struct Answer {
    Outcome outcome = Outcome::kTaken;
    std::string cause;
  };

  virtual ~Destination() = default;

  // Shows no secret.
  virtual std::string name() const = 0;
  // Waits for the answer, for some seconds at most, and not beyond a stop.
  virtual Answer Send(const std::string& body, const std::stop_token& stop) = 0;
};

// `url` is a Kiln's, or else ends in the path of a receiver of remote write, /write or /push.
std::unique_ptr<Destination> OpenHttpDestination(net::Url url, net::HttpOptions http);

// Writes to the one topic of `options`. Messages of one `key` stay in order. Throws kBadInput if a setting is wrong.
std::unique_ptr<Destination> OpenKafkaDestination(const stream::KafkaOptions& options, std::string key);

}  // namespace kiln::agent
