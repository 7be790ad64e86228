#pragma once

#include <csignal>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/env.h"
#include "base/process.h"
#include "bench/bench.h"
#include "promql/engine.h"
#include "server/http_client.h"

namespace kiln::bench {

// Throws kUnavailable, naming `what`, unless the reply's status is 2xx. Returns its body.
std::string RequireSuccess(server::HttpClient::Reply reply, std::string_view what);
// The same for the answer to a query.
std::string AskServer(server::HttpClient& client, const promql::Query& query);

// A server, run as a child on 127.0.0.1. Not thread-safe.
class ChildServer {
 public:
  // Both return once the server is ready, and throw kUnavailable with its log if it does not get there.
  // Without a `folder` it has an empty one of its own.
  static ChildServer Kiln(const Options& options, std::string_view device, const std::filesystem::path& folder = {},
                          const std::vector<std::string>& flags = {});
  static std::unique_ptr<ChildServer> NewKiln(const Options& options, std::string_view device,
                                              const std::filesystem::path& folder = {},
                                              const std::vector<std::string>& flags = {});
  static ChildServer VictoriaMetrics(const Options& options);

  uint16_t port() const { return port_; }
  pid_t pid() const { return process_.pid(); }
  std::string url() const;
  server::HttpClient& client() { return client_; }
  const std::filesystem::path& directory() const { return folder_; }

  std::string Query(const promql::Query& query) { return AskServer(client_, query); }
  std::string Log() const { return process_.Errors(); }
  // From Kiln's /metrics; `name` has the labels too, as they stand there.
  uint64_t OwnMetric(std::string_view name);
  // Used by all of its threads so far.
  double CpuSeconds() const;
  // Waits, for a minute at most, until its background work has died down.
  void AwaitQuiet() const;
  // Waits for it to end. Its folder stays.
  void Stop(int signal = SIGTERM);

 private:
  // `arguments` get two more: `data_flag` joined to the folder, and `listen_flag` to the address.
  ChildServer(std::vector<std::string> arguments, const std::string& data_flag, const std::string& listen_flag,
              const std::filesystem::path& folder = {});
  bool Ready();

  TemporaryDirectory directory_;
  std::filesystem::path folder_;
  uint16_t port_ = FreeLoopbackPort();
  ChildProcess process_;
  server::HttpClient client_;
};

}  // namespace kiln::bench
