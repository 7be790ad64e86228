#include "cluster/log/directory.h"

#include <algorithm>
#include <utility>

#include "base/time.h"

namespace kiln::cluster {

NodeStatus::State Directory::Heard::state() const {
  if (announcement.has_stopped) return NodeStatus::State::kStopped;
  return silence_ms > 2 * announcement.session_ms ? NodeStatus::State::kSilent : NodeStatus::State::kAlive;
}

void Directory::Apply(std::string_view key, const LogEntry& entry) {
  if (key.starts_with(kNodeKey) && entry.bytes.empty()) {
    nodes_.erase(std::string(key.substr(kNodeKey.size())));
  } else if (key.starts_with(kNodeKey)) {
    Hear(DecodeAnnouncement(entry.bytes), entry.time_ms);
  } else if (key.starts_with(kLiveRuleKey)) {
    live_rule_names_.emplace(key.substr(kLiveRuleKey.size()));
  } else if (key.starts_with(kValueKey) && entry.bytes.empty()) {
    values_.erase(std::string(key.substr(kValueKey.size())));
  } else if (key.starts_with(kValueKey)) {
    values_.insert_or_assign(std::string(key.substr(kValueKey.size())), DecodeValue(entry.bytes));
  }
}

void Directory::Hear(Announcement announcement, int64_t time_ms) {
  if (announcement.process == process_) {
    // A longer pause between two of the reader's own was an outage.
    const int64_t pause_ms_max = own_time_ms_ ? 2 * announcement.session_ms / kAnnouncementsPerSession : INT64_MAX;
    for (auto& [id, heard] : nodes_) {
      const int64_t since_ms = std::max(heard.time_ms, own_time_ms_.value_or(heard.time_ms));
      heard.silence_ms += std::clamp<int64_t>(time_ms - since_ms, 0, pause_ms_max);
    }
    own_time_ms_ = time_ms;
    std::erase_if(nodes_, [](const auto& node) { return node.second.silence_ms > kDayMs; });
  }
  Heard& heard = nodes_[announcement.facts.id];
  heard = {std::move(announcement), time_ms};
}

const Announcement* Directory::Find(std::string_view node) const {
  const auto found = nodes_.find(node);
  return found == nodes_.end() ? nullptr : &found->second.announcement;
}

bool Directory::HasRival(const NodeFacts& self, uint32_t partition, int64_t epoch) const {
  return std::ranges::any_of(nodes_, [&](const auto& node) {
    const Announcement& other = node.second.announcement;
    const auto claim = other.epochs.find(partition);
    return claim != other.epochs.end() && claim->second >= epoch && other.facts.replica_set == self.replica_set &&
           other.facts.id != self.id;
  });
}

std::vector<std::vector<Owner>> Directory::Owners() const {
  std::vector<std::vector<Owner>> owners(partitions_);
  for (const auto& [id, heard] : nodes_) {
    if (heard.state() != NodeStatus::State::kAlive) continue;
    const NodeFacts& facts = heard.announcement.facts;
    for (const auto& [partition, epoch] : heard.announcement.epochs) {
      if (partition >= partitions_) break;
      std::vector<Owner>& known = owners[partition];
      auto place = std::ranges::lower_bound(known, facts.replica_set, {}, &Owner::replica_set);
      if (place == known.end() || place->replica_set != facts.replica_set) place = known.insert(place, {.epoch = -1});
      if (epoch > place->epoch) *place = {id, facts.replica_set, facts.url, epoch};
    }
  }
  return owners;
}

std::vector<NodeStatus> Directory::Nodes() const {
  std::vector<NodeStatus> nodes;
  nodes.reserve(nodes_.size());
  for (const auto& [id, heard] : nodes_) {
    NodeStatus status = {heard.announcement.facts, heard.state(), heard.time_ms};
    if (status.state == NodeStatus::State::kAlive) {
      status.assigned = heard.announcement.assigned;
      for (const auto& [partition, epoch] : heard.announcement.epochs) status.served.push_back(partition);
    }
    nodes.push_back(std::move(status));
  }
  return nodes;
}

std::optional<std::string> Directory::ValueOf(std::string_view key) const {
  const auto found = values_.find(key);
  return found == values_.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace kiln::cluster
