#include "storage/live/rule.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "base/time.h"
#include "model/labels.h"

namespace kiln::storage {

void CheckLiveRule(const LiveRule& rule) {
  constexpr int64_t kWindowBinsMax = 8000;
  const auto require = [](bool holds, std::string_view otherwise) {
    if (!holds) throw Error(ErrorKind::kBadInput, std::string(otherwise));
  };
  CheckMetricName(rule.name);
  require(rule.bin_ms > 0, "bin must be above zero");
  require(rule.window_ms >= rule.bin_ms && rule.window_ms <= kDayMs, "window must be from one bin to 1d");
  require(rule.window_ms / rule.bin_ms <= kWindowBinsMax, fmt::format("window may be at most {} bins", kWindowBinsMax));
  require(std::ranges::adjacent_find(rule.by, std::greater_equal()) == rule.by.end(), "by lists a label twice");
  for (const std::string& name : rule.by) {
    require(!name.empty() && name != kMetricNameLabel,
            "by cannot list __name__ or an empty name; write a rule for each metric");
  }
}

}  // namespace kiln::storage
