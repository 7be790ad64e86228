#pragma once

#include <sys/types.h>

#include <atomic>
#include <cstdint>
#include <functional>
#include <thread>

namespace kiln::bench {

// This process's resident memory that no file backs, so blocks, which are mapped, do not count.
int64_t AnonymousBytes();
int64_t AnonymousBytesOf(pid_t process);
// The rest of it: the pages of blocks, and of the program and its libraries.
int64_t MappedBytes();

// Follows the growth of a quantity from when it was made, by looking every 10 ms on a thread of its own.
class PeakWatch {
 public:
  explicit PeakWatch(std::function<int64_t()> measure);

  int64_t Growth() const { return measure_() - baseline_; }
  int64_t PeakGrowth() const;

 private:
  std::function<int64_t()> measure_;
  int64_t baseline_;
  std::atomic<int64_t> peak_ = 0;
  std::jthread poller_;
};

}  // namespace kiln::bench
