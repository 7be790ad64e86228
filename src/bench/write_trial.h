#pragma once

#include <atomic>
#include <cstdint>
#include <future>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "bench/child_server.h"
#include "bench/event_body.h"

// What the suites of the write path share.
namespace kiln::bench {

// A fresh server, and the account of what it has acknowledged.
class WriteTrial {
 public:
  // Borrows `options`. No event will be older than `first_ms`.
  WriteTrial(const Options& options, size_t fields, int64_t first_ms);

  ChildServer& server() { return *server_; }
  uint64_t events() const { return events_; }
  int64_t newest_ms() const { return newest_ms_; }

  // Posts a body whose times begin at `first_ms`. False if it is refused with 503 and Retry-After; any other failure
  // throws. Thread-safe.
  bool Offer(server::HttpClient& client, const EventBody& body, int64_t first_ms);
  // Kills the server and starts it again. Throws kInternal unless it then holds exactly the acknowledged events.
  void CheckAfterCrash();

 private:
  void Start();

  const Options& options_;
  size_t fields_;
  int64_t first_ms_;
  TemporaryDirectory directory_;
  std::unique_ptr<ChildServer> server_;

  std::mutex mutex_;  // For changing these.
  std::atomic<uint64_t> events_ = 0;
  std::atomic<int64_t> newest_ms_;
  uint64_t sum_ = 0;
};

// Asks a dashboard's queries about the newest events, up to ten times a second, on a thread of its own.
class QueryLoad {
 public:
  // Borrows `trial`, which must have acknowledged some events.
  explicit QueryLoad(WriteTrial& trial);
  ~QueryLoad() { stopping_ = true; }

  // The seconds that each took. Throws if one failed.
  std::vector<double> Stop();

 private:
  std::atomic<bool> stopping_ = false;
  std::future<std::vector<double>> asking_;
};

// Adds the figures NAME_p50_ms, NAME_p99_ms and NAME_max_ms, unless `seconds` is empty.
void AddLatencies(std::string_view name, std::vector<double> seconds, Row& row);

// Of large appends, each synced, to a file where the servers keep their data.
double SyncedBytesPerSecond(double seconds);

}  // namespace kiln::bench
