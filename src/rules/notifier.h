#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "config/config.h"
#include "net/http_loop.h"
#include "rules/alerts.h"
#include "rules/sender.h"
#include "scrape/discovery.h"

namespace kiln::rules {

// Delivers alerts to every Alertmanager of a configuration, to each at its own pace. Thread-safe.
class Notifier {
 public:
  struct Counts {
    std::map<std::string, Sender::Counts> by_url;
    uint64_t dropped = 0;
  };

  explicit Notifier(std::string user_agent = "kiln", const SenderOptions& options = {});
  // Tries once more to deliver what is waiting, for at most `drain_ms`.
  ~Notifier();

  // Takes over `alerting` and the external labels. An Alertmanager whose URL stays keeps its queue.
  void Apply(const config::Config& config);
  // Only queues them.
  void Send(std::span<const Notification> notifications);

  // The `data` of /api/v1/alertmanagers.
  std::string AlertmanagersJson();
  Counts counts();

 private:
  // One item of `alertmanagers`, and what was discovered for it.
  struct Set {
    config::AlertmanagerConfig config;
    std::shared_ptr<scrape::Discovery> discovery;
    std::vector<config::LabelSet> targets;
    std::vector<std::unique_ptr<Sender>> senders;
    std::vector<std::string> dropped_urls;
  };
  using SpareSenders = std::multimap<std::string, std::unique_ptr<Sender>>;

  // Gives `set` a sender for each of its targets, from `spare` if that has one.
  void Connect(Set& set, SpareSenders& spare);
  void FollowDiscovery();

  const std::string user_agent_;
  const SenderOptions options_;
  net::HttpLoop loop_;
  std::atomic<uint64_t> dropped_ = 0;

  std::mutex mutex_;
  LabelSet external_labels_;
  std::vector<config::RelabelRule> relabel_rules_;
  std::vector<Set> sets_;
};

// For `--alertmanager`: a URL, which may have a user, a password and a path prefix, or HOST:PORT. Throws kBadInput.
config::AlertmanagerConfig AlertmanagerOfUrl(std::string_view text);

}  // namespace kiln::rules
