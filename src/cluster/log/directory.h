#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "cluster/log.h"
#include "cluster/log/announcement.h"

namespace kiln::cluster {

inline constexpr int64_t kAnnouncementsPerSession = 3;

// What one process has read of a cluster's compacted topic. Not thread-safe.
//
// It needs no clock. Silence is measured by the reader's own announcements as they come back, so an outage of the log
// makes nobody look silent.
class Directory {
 public:
  // `process` is the reader's, as in Announcement.
  Directory(uint32_t partitions, uint64_t process) : partitions_(partitions), process_(process) {}

  // In the topic's order. Throws as DecodeAnnouncement does, and changes nothing.
  void Apply(std::string_view key, const LogEntry& entry);

  // The node's last, or null. Valid until the next Apply.
  const Announcement* Find(std::string_view node) const;
  // Whether another node of its set claims the partition with this epoch or a higher one.
  bool HasRival(const NodeFacts& self, uint32_t partition, int64_t epoch) const;

  // As in Membership. Nodes that have been gone for a day are left out.
  std::vector<std::vector<Owner>> Owners() const;
  std::vector<NodeStatus> Nodes() const;
  std::vector<std::string> LiveRuleNames() const { return {live_rule_names_.begin(), live_rule_names_.end()}; }
  std::optional<std::string> ValueOf(std::string_view key) const;

 private:
  struct Heard {
    NodeStatus::State state() const;

    Announcement announcement;
    int64_t time_ms = 0;
    int64_t silence_ms = 0;
  };

  void Hear(Announcement announcement, int64_t time_ms);

  const uint32_t partitions_;
  const uint64_t process_;
  std::optional<int64_t> own_time_ms_;  // Of the reader's last announcement.
  std::map<std::string, Heard, std::less<>> nodes_;
  std::set<std::string, std::less<>> live_rule_names_;
  std::map<std::string, std::string, std::less<>> values_;
};

}  // namespace kiln::cluster
