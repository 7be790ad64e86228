#pragma once

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace kiln {

// The cores that this process may use, by its affinity mask and its cgroup's quota.
size_t UsableCores();

// So many items of a few nanoseconds each are worth waking a thread for.
inline constexpr size_t kPieceItems = 8 << 10;

// Runs loops on several cores. Thread-safe, and loops may nest.
class ThreadPool {
 public:
  // `threads` counts the caller of ParallelFor; 0 means UsableCores().
  explicit ThreadPool(size_t threads);
  ~ThreadPool();

  size_t threads() const { return workers_.size() + 1; }

  // Calls `task(i)` for each i below `count`, and returns when all have ended. The caller works too, so a loop is never
  // stuck behind another. If a task throws, those not yet begun are dropped and the first exception is rethrown.
  void ParallelFor(size_t count, const std::function<void(size_t)>& task);
  // The same for the ranges that cut [0, count) at the multiples of kPieceItems. Such a loop lasts about as long as it
  // takes to wake a thread, and another mostly follows, so its threads spin for a moment before they sleep.
  void ForEachPiece(size_t count, const std::function<void(size_t begin, size_t end)>& task);

 private:
  struct Loop;
  void Run(Loop& loop);
  void Work();
  void Drain(Loop& loop, std::unique_lock<std::mutex>& lock);

  std::mutex mutex_;
  std::condition_variable work_ready_;
  std::vector<Loop*> loops_;  // Those with tasks not yet begun.
  std::atomic<uint64_t> loops_begun_ = 0;
  size_t lingering_ = 0;  // Workers that will see a new loop without being woken.
  bool stopping_ = false;
  std::vector<std::thread> workers_;
};

}  // namespace kiln
