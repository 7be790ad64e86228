#pragma once

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <cstdint>
#include <optional>

#include "base/error.h"

namespace kiln::scrape {

// How many targets supply each series, by a hash of its name and labels. The store takes samples in any order, so a
// stale marker from one target would hide those of its successor; hence only the last one to let go writes it.
// Not thread-safe.
class LiveSeries {
 public:
  void Hold(uint64_t series) { ++holds_[series].count; }

  // If it was the last hold, the time for the marker: the latest at which a holder has let go.
  std::optional<int64_t> Release(uint64_t series, int64_t time_ms) {
    const auto holds = holds_.find(series);
    KILN_CHECK(holds != holds_.end());
    const int64_t end_ms = holds->second.end_ms = std::max(holds->second.end_ms, time_ms);
    if (--holds->second.count > 0) return std::nullopt;
    holds_.erase(holds);
    return end_ms;
  }

 private:
  struct Holds {
    uint32_t count = 0;
    int64_t end_ms = INT64_MIN;
  };
  absl::flat_hash_map<uint64_t, Holds> holds_;
};

}  // namespace kiln::scrape
