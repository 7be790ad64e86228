#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "model/delivery.h"
#include "storage/live/rule.h"

namespace kiln::storage {

// What one rule takes from one write, as columns.
struct RuleEvents {
  StringList group_keys;         // Label keys.
  std::vector<uint32_t> groups;  // Positions in those.
  std::vector<int64_t> times_ms;
  std::vector<double> values;
  std::vector<uint32_t> message_ends;  // For each message of the write.
};

// A write as the live windows' log holds it. Binning depends on nothing else, so a replay gives the same bins.
struct LiveRecord {
  int64_t now_ms = 0;
  Deliveries deliveries;  // Without their `events_end`.
  std::vector<RuleEvents> by_rule;

  bool empty() const;
  void AppendTo(std::string& out) const;
  // Throws kCorrupt.
  static LiveRecord Read(ByteReader& reader, size_t rules);
};

struct SplitBatch {
  LiveRecord record;
  std::optional<Batch> raw;          // Set if a rule drops some of the samples: the others.
  std::vector<uint32_t> raw_events;  // The position that each of its events had in the whole batch.
};

// Stale markers are no events, nor are those whose group would pass a limit on labels.
SplitBatch SplitByRules(std::span<const LiveRule> rules, const Batch& batch, const Deliveries& deliveries,
                        int64_t now_ms);

}  // namespace kiln::storage
