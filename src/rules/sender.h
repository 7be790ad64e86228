#pragma once

#include <absl/container/flat_hash_map.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <stop_token>
#include <string>
#include <thread>
#include <vector>

#include "net/http_loop.h"

namespace kiln::rules {

struct SenderOptions {
  size_t queued_alerts_max = 10'000;
  size_t queued_bytes_max = 64 << 20;
  size_t batch_alerts_max = 256;
  int64_t backoff_ms_min = 100;
  int64_t backoff_ms_max = 5000;
  int64_t drain_ms = 5000;  // At shutdown.
};

// Posts alerts to one Alertmanager in order, on a thread of its own, until it takes or refuses them. Thread-safe.
class Sender {
 public:
  struct Item {
    std::string subject;  // An item replaces a waiting one with the same subject.
    std::string json;
  };
  // Of alerts. One counts as sent or as an error each time it is posted.
  struct Counts {
    uint64_t sent = 0;
    uint64_t errors = 0;
    uint64_t queued = 0;
  };

  // Borrows `loop`, and `dropped`, to which it adds the alerts that it gives up.
  Sender(net::HttpLoop& loop, std::string url, const SenderOptions& options, std::atomic<uint64_t>& dropped);
  // Drops what is waiting.
  ~Sender();

  const std::string& url() const { return url_; }
  // All but the URL and the body of the requests that follow.
  void SetRequest(net::Request request);
  // If the queue is full, the oldest are dropped.
  void Add(std::vector<Item> items);
  Counts counts() const;

  // From now on it does not pause, and ends at the first failure.
  void BeginDrain();
  void AwaitDrain(std::chrono::steady_clock::time_point deadline);

 private:
  using Queue = std::map<uint64_t, Item>;  // By arrival.

  void Work(const std::stop_token& stop);
  // Posts the oldest. Returns why they must be tried again, if they must.
  std::string PostBatch(std::unique_lock<std::mutex>& lock, const std::stop_token& stop);
  void Erase(Queue::iterator item);
  void CountDrops(size_t count, std::string_view why);

  net::HttpLoop& loop_;
  const std::string url_;
  const SenderOptions options_;
  std::atomic<uint64_t>& dropped_;

  mutable std::mutex mutex_;
  std::condition_variable_any changed_;
  net::Request request_;
  Queue queue_;                                               // With those being posted.
  absl::flat_hash_map<std::string_view, uint64_t> arrivals_;  // By subject.
  uint64_t next_arrival_ = 0;
  size_t queued_bytes_ = 0;
  Counts counts_;
  bool draining_ = false;
  bool gave_up_ = false;
  std::jthread thread_;
};

}  // namespace kiln::rules
