#pragma once

#include <absl/container/flat_hash_map.h>

#include <chrono>
#include <memory>
#include <optional>
#include <span>

#include "stream/source.h"

namespace kiln::stream {

// Chooses which partition to read, so that a backlog is read in the order of time. Live windows close by event time,
// and would take the events of a partition that fell behind the others for late ones. Not thread-safe.
class Leveller {
 public:
  // A partition that is behind and has nothing to show holds the others up for at most `patience`.
  explicit Leveller(std::chrono::milliseconds patience) : patience_(patience) {}

  // The one whose next message is oldest. Null if none has a message, or an older one may be on its way.
  std::shared_ptr<Partition> Choose(std::span<const std::shared_ptr<Partition>> partitions, Clock::time_point now,
                                    int64_t now_ms);

 private:
  struct Head {
    bool is_awaited = false;
    Clock::time_point awaited_since;
    StreamPosition position;
    // No later than when it was first seen, or a message from the future would wait for as long as others come.
    std::optional<int64_t> time_ms;
  };

  const std::chrono::milliseconds patience_;
  absl::flat_hash_map<std::shared_ptr<Partition>, Head> heads_;
};

}  // namespace kiln::stream
