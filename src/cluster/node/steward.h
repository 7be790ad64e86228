#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>

#include "cluster/log/membership.h"
#include "cluster/node/options.h"
#include "cluster/replica/replicas.h"

namespace kiln::cluster {

// Holds the partitions that its replica set gives a node, and announces each once it has caught up. Thread-safe.
class Steward {
 public:
  // Joins the cluster, but loads nothing before Begin. Borrows `log`. `admit` is as in MembershipOptions. Throws
  // kBadInput if a running node has other live windows.
  Steward(const NodeOptions& options, std::shared_ptr<objects::ObjectStore> shared, Log& log,
          const std::function<void(Membership&)>& admit, const Interrupt& interrupt);
  // Partitions that were not handed over wait for the node for one session.
  ~Steward();

  Membership& membership() const { return *membership_; }
  Replicas& replicas() { return replicas_; }
  const Replicas& replicas() const { return replicas_; }

  void Begin();
  // Empty from when it first serves its whole share, until HandOver.
  std::optional<std::string> WhyNotReady();
  // Publishes its partitions and lets them go. If another replica set serves them all it keeps its place, so that a
  // restart moves nothing; or else it leaves, and its set takes them over at once.
  void HandOver();

 private:
  void RequireAgreement(const Membership& membership, int64_t announced_since_ms) const;
  void Gain(uint32_t partition);
  void Lose(uint32_t partition);
  void Announce(uint32_t partition);
  std::optional<std::string> WhatIsMissing();
  bool IsCoveredByAnotherSet() const;

  const NodeFacts self_;
  const uint32_t partitions_;
  std::atomic<bool> was_ready_ = false;
  std::atomic<bool> is_stopping_ = false;

  std::mutex assignment_mutex_;
  std::set<uint32_t> assigned_;
  bool has_begun_ = false;

  // Each of these two calls the other, so the membership is taken away under this lock before either ends.
  std::mutex announcing_mutex_;
  Replicas replicas_;
  std::unique_ptr<Membership> membership_;
};

}  // namespace kiln::cluster
