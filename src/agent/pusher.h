#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "agent/destination.h"
#include "agent/spool.h"
#include "base/time.h"
#include "model/batch.h"

namespace kiln::agent {

struct PusherOptions {
  // Samples are gathered for this long, or longer for a slow destination. Those not taken by the next time are spooled.
  int64_t flush_ms = kSecondMs;
  int64_t pause_ms_max = 4 * kSecondMs;  // Between attempts.
  // After an outage, new samples wait behind the spool for this long, since samples in order are the cheapest to store.
  // Then they go first.
  int64_t catch_up_ms = 5 * kSecondMs;
  int64_t stop_ms = 3 * kSecondMs;
};

// Sends samples as remote write, and spools what cannot be sent yet. A request may arrive twice. Thread-safe.
class Pusher : public Sink {
 public:
  struct Totals {
    uint64_t sent_samples = 0;
    uint64_t refused_samples = 0;
  };

  // Borrows `destination` and `spool`.
  Pusher(Destination& destination, Spool& spool, PusherOptions options = {});
  ~Pusher() override { Stop(); }

  // Waits for neither the network nor the disk. Throws kUnavailable if far too much is waiting for the disk.
  void Write(const Batch& batch) override;
  // Sends for `stop_ms` at most, and spools the rest. True if nothing is left. For one thread, after the
  // last Write.
  bool Stop();

  Totals totals() const;

 private:
  using Lock = std::unique_lock<std::mutex>;

  void Flush(Lock& lock);
  void SpoolLiveParcels(Lock& lock);
  void SendAll(const std::stop_token& stop);
  bool SendOne(Lock& lock, const std::stop_token& stop);
  bool HasWork() const { return !live_.empty() || spool_has_parcels_; }

  Destination& destination_;
  Spool& spool_;
  const PusherOptions options_;
  RareWarning away_warning_;
  RareWarning refusal_warning_;

  mutable std::mutex mutex_;
  std::condition_variable_any changed_;
  Batch gathered_;
  std::deque<std::shared_ptr<const Parcel>> live_;  // They go before the spool, and stay here until they are taken.
  bool spool_has_parcels_ = false;
  std::optional<Stopwatch> answering_;  // Since the first success after a failure.
  bool has_failed_ = false;             // At the last attempt.
  int64_t answer_ms_ = 0;               // How long the last success took.
  bool is_stopping_ = false;
  bool has_given_up_ = false;
  Totals totals_;

  std::jthread sender_;
  std::jthread flusher_;
};

}  // namespace kiln::agent
