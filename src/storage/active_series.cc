#include "storage/active_series.h"

#include <algorithm>
#include <cstdlib>

#include "base/time.h"

namespace kiln::storage {
namespace {

constexpr int64_t kActiveMs = kHourMs;
constexpr int64_t kRecountMs = 10 * kSecondMs;
constexpr size_t kCountedPerLock = 1 << 15;  // Writers publish in between.

}  // namespace

uint64_t ActiveSeries::Count(uint64_t indexed) {
  const std::lock_guard lock(mutex_);
  std::shared_ptr<const Version> version;
  {
    const std::shared_lock reading(published_.mutex);
    version = published_.version;
  }
  const int64_t now_ms = env_.NowMs();
  if (version_.lock() != version || std::abs(now_ms - counted_at_ms_) >= kRecountMs) {
    version_ = version;
    Recount(now_ms);
  }
  return indexed - std::min(inactive_, indexed);
}

void ActiveSeries::Recount(int64_t now_ms) {
  counted_at_ms_ = now_ms;
  inactive_ = 0;
  const size_t settled = expected_from_.empty() ? SIZE_MAX : *expected_from_.begin();
  for (size_t id = 0;;) {
    const std::shared_lock reading(published_.mutex);
    const size_t end = std::min({settled, published_.series.size(), id + kCountedPerLock});
    if (id >= end) return;
    for (; id < end; ++id) {
      const auto& [view, times] = published_.series[id];
      if (view.head.empty() && view.overlay_chunks == 0 && times.max_ms < now_ms - kActiveMs) ++inactive_;
    }
  }
}

std::shared_ptr<void> ActiveSeries::Expect(uint32_t first_id) {
  const std::lock_guard lock(mutex_);
  return {nullptr, [this, entry = expected_from_.insert(first_id)](void* /*nothing*/) {
            const std::lock_guard leaving(mutex_);
            expected_from_.erase(entry);
          }};
}

}  // namespace kiln::storage
