#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "base/interrupt.h"
#include "cluster/log/membership.h"
#include "net/http_loop.h"

namespace kiln::cluster {

// What nodes tell each other about themselves, by topic. Thread-safe.
class Reports {
 public:
  struct Reply {
    NodeStatus node;
    std::string report;  // Empty if the node has none on that topic.
    std::string error;   // Why it could not be asked.
  };

  // Borrows `membership`.
  Reports(std::string node, const Membership& membership, std::shared_ptr<const net::HttpOptions> http)
      : node_(std::move(node)), membership_(membership), http_(std::move(http)) {}

  // `make` is called for each request. An empty one takes the topic back, and waits for the calls that have begun.
  void Offer(const std::string& topic, std::function<std::string()> make);
  std::string Own(std::string_view topic);
  // A reply for each announced node, this one too. It asks those that are alive, and waits a few seconds at most.
  std::vector<Reply> AskAll(std::string_view topic, const Interrupt& interrupt);

 private:
  const std::string node_;
  const Membership& membership_;
  const std::shared_ptr<const net::HttpOptions> http_;
  std::mutex mutex_;
  std::map<std::string, std::function<std::string()>, std::less<>> makers_;
  net::HttpLoop loop_;
};

}  // namespace kiln::cluster
