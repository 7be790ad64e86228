#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <map>
#include <mutex>
#include <random>
#include <set>
#include <string>
#include <thread>

#include "base/interrupt.h"
#include "cluster/query/federation.h"
#include "net/http_loop.h"

namespace kiln::cluster {

// The way to other nodes, by their URLs. A request may rightly take minutes, so a node counts as gone only when it also
// leaves the renewals of its sessions unanswered. Thread-safe.
class Peers {
 public:
  // Borrows `options`.
  explicit Peers(const FederationOptions& options);

  // A new session's id, which is renewed until it is released. That closes it.
  uint64_t Lease(const std::string& url);
  void Release(const std::string& url, uint64_t session);

  // Needs a lease. Throws kUnavailable if there is no answer, or the node has been silent for `patience_ms`.
  std::string Call(const std::string& url, std::string body, int64_t patience_ms, const Interrupt& interrupt);

  // A node that has failed a query is a suspect for a few seconds, and for as long as it is silent.
  void Suspect(const std::string& url);
  bool IsSuspect(const std::string& url) const;

  void CountPartialRead() { ++partial_reads_; }
  FederationCounts counts() const;

 private:
  using Clock = std::chrono::steady_clock;

  struct Peer {
    std::set<uint64_t> sessions;
    Clock::time_point heard;
    Clock::time_point suspected;
    Clock::time_point cleared;
    bool is_being_asked = false;
  };

  net::Request RequestTo(const std::string& url, std::string body, int64_t timeout_ms);
  void KeepRenewing(const std::stop_token& stop);
  void NoteRenewal(const std::string& url, bool is_answered);

  const FederationOptions& options_;
  std::atomic<uint64_t> requests_ = 0;
  std::atomic<uint64_t> sent_bytes_ = 0;
  std::atomic<uint64_t> received_bytes_ = 0;
  std::atomic<uint64_t> failovers_ = 0;
  std::atomic<uint64_t> partial_reads_ = 0;

  mutable std::mutex mutex_;  // Guards these two.
  std::map<std::string, Peer> peers_;
  std::mt19937_64 ids_;

  std::condition_variable_any stopped_;
  net::HttpLoop loop_;  // After all that its callbacks use.
  std::jthread renewer_;
};

}  // namespace kiln::cluster
