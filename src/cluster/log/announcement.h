#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "cluster/log/membership.h"

// The entries of a cluster's compacted topic; see docs/format/cluster-log.md.
namespace kiln::cluster {

// How keys start.
inline constexpr std::string_view kNodeKey = "node/";
inline constexpr std::string_view kCallKey = "call/";
inline constexpr std::string_view kLiveRuleKey = "live/";
inline constexpr std::string_view kValueKey = "value/";

// All that a node says, which replaces what it said before.
struct Announcement {
  NodeFacts facts;
  uint64_t process = 0;  // Random.
  int64_t birth = 0;     // The offset past the first announcement of the process; in that one, 0.
  int64_t session_ms = 0;
  int64_t position = 0;  // How far it had read the topic.
  bool has_stopped = false;
  std::vector<uint32_t> assigned;
  std::map<uint32_t, int64_t> epochs;  // Of the partitions that it serves.
};

std::string EncodeAnnouncement(const Announcement& announcement);
std::string EncodeValue(std::string_view value);

// Both throw kCorrupt, or storage::NewerFormat.
Announcement DecodeAnnouncement(std::string_view bytes);
std::string_view DecodeValue(std::string_view bytes);

}  // namespace kiln::cluster
