#pragma once

#include <functional>
#include <mutex>
#include <optional>
#include <stop_token>
#include <thread>
#include <vector>

#include "config/config.h"
#include "net/http_loop.h"

namespace kiln::scrape {

// Follows the targets that static, file and HTTP discovery name. A source that fails is logged, and keeps its last
// targets. Thread-safe.
class Discovery {
 public:
  // Static targets and those of files are known on return. `on_change` is called from another thread after each later
  // change, until the destructor returns. Borrows `loop`.
  Discovery(net::HttpLoop& loop, config::DiscoveryConfig config, std::function<void()> on_change = [] {});
  ~Discovery();

  struct Snapshot {
    // Before relabelling: each has `__address__`, its group's labels, and `__meta_filepath` or `__meta_url`.
    std::vector<config::LabelSet> targets;
    bool is_complete = true;  // False until each HTTP source has answered or failed once.
  };
  Snapshot Targets() const;

  const config::DiscoveryConfig& config() const { return config_; }

 private:
  class FileWatch;
  using Groups = std::vector<config::TargetGroup>;

  void FollowFiles(std::vector<FileWatch>& watches, const std::stop_token& stop);
  void FollowUrl(const config::HttpDiscovery& discovery, size_t source, const std::stop_token& stop);
  void Publish(size_t source, Groups groups);

  net::HttpLoop& loop_;
  const config::DiscoveryConfig config_;
  const std::function<void()> on_change_;

  mutable std::mutex mutex_;
  std::vector<std::optional<Groups>> sources_;
  std::vector<std::jthread> threads_;
};

}  // namespace kiln::scrape
