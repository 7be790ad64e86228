#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <thread>

#include "cluster/log/kafka_clients.h"

namespace kiln::cluster {

// Unlike the steady clock, it runs on while the machine sleeps.
int64_t UptimeMs();

// The rest of a session is for clocks that run apart, and for an act that has just begun.
constexpr int64_t LeaseMsOf(int64_t session_ms) { return session_ms * 3 / 4; }

// A static member of a consumer group that deals out the partitions of the cluster's log. It fetches nothing, and has a
// thread of its own, so nothing that the node does can cost it its place. Thread-safe.
//
// A client learns only late that its group has dropped it. So the member holds a lease: the group takes a commit only
// from a member, and keeps that member for a whole session from then.
class GroupMember {
 public:
  struct Options {
    std::string group;
    std::string node;
    int64_t session_ms = 0;
    // Called on the member's thread whenever one of its answers may have changed. It must be quick.
    std::function<void()> on_change;
  };

  // It joins only at Start.
  GroupMember(KafkaCluster cluster, Options options);
  ~GroupMember();
  void Start();

  // The last that the group was known to give it. They stay while it is out of touch.
  std::set<uint32_t> partitions() const;
  // Set while no other member can have the partition; to a new value each time that it was assigned.
  std::optional<int64_t> TermOf(uint32_t partition) const;
  // Why it is out of touch, or empty.
  std::string trouble() const;

  // Ends its thread within a few seconds, without waiting for that. Unless it leaves, the group keeps its partitions
  // for it for a session.
  void Stop(bool leaves);
  void AwaitStop();

 private:
  void Connect();
  void Run();
  void ServeFor(std::chrono::milliseconds wait);
  void Rebalance(rd_kafka_event_t* event);
  void RenewLease();
  void TakeRenewal(rd_kafka_event_t* event);
  void NoteTrouble(std::string_view cause);
  void JoinAnewIfEnded();
  void Subscribe();
  void Close(bool leaves);

  const KafkaCluster cluster_;
  const Options options_;

  // Only for its thread.
  std::unique_ptr<stream::KafkaClient> client_;
  stream::KafkaQueue queue_;
  int64_t next_renewal_ms_ = INT64_MAX;
  std::optional<int64_t> renewal_sent_ms_;
  int64_t last_term_ = 0;

  mutable std::mutex mutex_;  // Guards the rest.
  std::map<uint32_t, int64_t> terms_;
  std::set<uint32_t> in_doubt_;  // Since the group dropped it.
  int64_t lease_end_ms_ = 0;
  std::string trouble_;
  std::optional<bool> leaves_;  // Set to stop.

  std::thread thread_;
};

}  // namespace kiln::cluster
