#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "agent/pusher.h"
#include "agent/series.h"
#include "cli/command.h"
#include "server/http_server.h"
#include "stream/kafka.h"

namespace kiln::cli {

std::vector<Flag> OutletFlags();
// One for each machine and destination: a home folder may be shared, and samples must go where they were meant to.
std::filesystem::path DefaultSpoolFor(const std::string& destination);

// What those flags ask for, checked.
struct OutletOptions {
  // Throws UsageError.
  explicit OutletOptions(const Arguments& arguments);

  std::optional<net::Url> url;
  net::HttpOptions http;
  std::optional<stream::KafkaOptions> kafka;
  std::optional<std::filesystem::path> spool;
  uint64_t spool_bytes = 0;
  std::optional<server::Address> listen;
};

// Where the agent's samples go: to a server or to Kafka through a spool, and to its own /metrics. Thread-safe.
class AgentOutlet : public Sink {
 public:
  // `labels` go on the agent's own series. Throws UsageError, or kUnavailable for a port or a folder.
  AgentOutlet(const OutletOptions& options, agent::LabelMap labels);

  void Write(const Batch& batch) override;
  // Writes the agent's own series.
  void Report(int64_t time_ms);
  // After the last Write. False if samples could be neither sent nor kept.
  bool Stop();

 private:
  void OpenSpool(const OutletOptions& options);
  server::Response Handle(const server::Request& request) const;

  const agent::LabelMap labels_;
  std::unique_ptr<agent::Destination> destination_;
  std::optional<agent::Spool> spool_;
  std::optional<agent::Pusher> pusher_;
  std::optional<agent::LatestValues> latest_;
  std::optional<server::HttpServer> http_;
};

}  // namespace kiln::cli
