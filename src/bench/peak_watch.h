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

// What RLIMIT_DATA counts: all private memory that the process could write to.
int64_t DataBytesOf(pid_t process);
// The most that it has had resident since it started, or since ForgetPeakBytesOf, which returns what it has now.
int64_t PeakBytesOf(pid_t process);
int64_t ForgetPeakBytesOf(pid_t process);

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
