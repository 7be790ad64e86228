#pragma once

#include <absl/cleanup/cleanup.h>

#include <cstdint>
#include <shared_mutex>
#include <string_view>

#include "base/interrupt.h"
#include "base/shared_mutex.h"
#include "model/matcher.h"

namespace kiln::index {

// Runs matchers for a reader that holds a lock. A regex can take a step for each of its instructions and each byte, so
// whenever that may add up to some milliseconds, the query can end, and writers can have the lock. Not thread-safe.
class MatchPacer {
 public:
  // Borrows both.
  MatchPacer(std::shared_lock<SharedMutex>& lock, const Interrupt& interrupt) : lock_(lock), interrupt_(interrupt) {}

  // What the lock guards may grow during the call, so `value` must be text that never moves.
  bool Matches(const Matcher& matcher, std::string_view value) {
    steps_ += (value.size() + 1) * static_cast<uint64_t>(matcher.RegexInstructions());
    if (steps_ < kStepsUnderLockMax) return matcher.Matches(value);
    steps_ = 0;
    lock_.unlock();
    const absl::Cleanup relock = [this] { lock_.lock(); };
    interrupt_.Check();
    return matcher.Matches(value);
  }

 private:
  static constexpr uint64_t kStepsUnderLockMax = 1 << 20;

  std::shared_lock<SharedMutex>& lock_;
  const Interrupt& interrupt_;
  uint64_t steps_ = 0;
};

}  // namespace kiln::index
