#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "model/matcher.h"

namespace kiln::storage {

inline constexpr std::array<std::string_view, 4> kLiveSuffixes = {"_count", "_sum", "_min", "_max"};

// Keeps count, sum, min and max of the samples that are written, by group and bin; see docs/live-windows.md.
struct LiveRule {
  std::string name;  // With each of kLiveSuffixes, it names a series for each group.
  std::vector<Matcher> matchers;
  std::vector<std::string> by;  // Sorted.
  int64_t bin_ms = 0;
  int64_t window_ms = 0;  // A bin takes events until the newest one lies this far past it.
  bool drops_raw = false;
};

// Throws kBadInput, saying what is wrong.
void CheckLiveRule(const LiveRule& rule);

// Counters run from when the store was opened.
struct LiveRuleStatus {
  std::string name;
  uint64_t groups = 0;
  uint64_t binned_total = 0;
  // Events that were not binned.
  uint64_t redelivered_total = 0;
  uint64_t late_total = 0;
  uint64_t early_total = 0;
  uint64_t overflowed_total = 0;  // Their group would have been one too many.
};

}  // namespace kiln::storage
