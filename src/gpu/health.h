#pragma once

#include <atomic>
#include <cstdint>
#include <string_view>

#include "base/log.h"

namespace kiln::gpu {

// Counts and logs the failures of a device. Thread-safe.
class Health {
 public:
  // As Device has them.
  bool is_lost() const { return is_lost_; }
  uint64_t failures() const { return failures_; }

  // A lost device fails every call, and those are not counted.
  void NoteFailure(std::string_view why, bool is_sticky);

 private:
  std::atomic<bool> is_lost_ = false;
  std::atomic<uint64_t> failures_ = 0;
  RareWarning warning_;
};

}  // namespace kiln::gpu
