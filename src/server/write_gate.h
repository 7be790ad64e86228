#pragma once

#include <algorithm>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <list>
#include <mutex>
#include <vector>

#include "base/limits.h"
#include "base/thread_pool.h"
#include "base/time.h"
#include "model/matcher.h"

namespace kiln::server {

struct WriteLimits {
  // Large writes that are being decoded or stored. Half of them wait for the disk while the others have the cores.
  size_t at_once_max = std::max<size_t>(2 * UsableCores(), 8);
  // The server is overloaded while a write has been waiting this long for its turn.
  int64_t overload_wait_ms = LimitMsOf(Limit::kWriteWaitMs);
  int64_t wait_ms_max = 10 * LimitMsOf(Limit::kWriteWaitMs);
  // The metrics to leave out as the wait grows, the least important first.
  std::vector<Matcher> shed;
};

// Lets writes work in the order of their arrival, and only so many at once. That bounds the decoded batches, the log's
// queue, the writers that wait for a seal, and their share of the cores. How long the first in line has waited is the
// measure of pressure, whatever its cause. Thread-safe.
class WriteGate {
 public:
  // A write's time at work.
  class Turn {
   public:
    // Waits for it. Throws Refusal if that takes too long.
    Turn(WriteGate& gate, size_t body_bytes);
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn();

    // How many of the limits' patterns this write is to shed.
    size_t patterns_to_shed() const { return patterns_to_shed_; }

   private:
    WriteGate& gate_;
    size_t shares_;
    size_t patterns_to_shed_ = 0;
  };

  struct Line {
    size_t working = 0;
    size_t waiting = 0;
    double longest_wait_seconds = 0;
  };

  // Borrows `limits`.
  explicit WriteGate(const WriteLimits& limits);

  Line line() const;
  bool IsOverloaded() const;

 private:
  struct Waiter {
    Stopwatch waited;
    std::condition_variable may_go;
  };

  void WakeFirst();

  const WriteLimits& limits_;
  mutable std::mutex mutex_;
  std::list<Waiter> waiters_;
  size_t free_shares_;
  size_t working_ = 0;
};

}  // namespace kiln::server
