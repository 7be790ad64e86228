#pragma once

#include <condition_variable>
#include <cstddef>
#include <mutex>

namespace kiln::server {

// A lock that several may hold at once, for std::scoped_lock. libstdc++'s semaphore can miss a wake-up.
class Slots {
 public:
  explicit Slots(size_t count) : free_(count) {}

  void lock() {
    std::unique_lock lock(mutex_);
    freed_.wait(lock, [this] { return free_ > 0; });
    --free_;
  }
  void unlock() {
    const std::scoped_lock lock(mutex_);
    ++free_;
    freed_.notify_one();
  }

 private:
  std::mutex mutex_;
  std::condition_variable freed_;
  size_t free_;
};

}  // namespace kiln::server
