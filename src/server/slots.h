#pragma once

#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <memory>
#include <mutex>

namespace kiln::server {

// A lock that several may hold at once. libstdc++'s semaphore can miss a wake-up.
class Slots {
  struct Release {
    void operator()(Slots* slots) const {
      const std::scoped_lock lock(slots->mutex_);
      ++slots->free_;
      slots->freed_.notify_one();
    }
  };

 public:
  using Held = std::unique_ptr<Slots, Release>;

  explicit Slots(size_t count) : free_(count) {}

  // While it waits, it now and then calls `check()`, which may throw to give up.
  template <typename Check>
  Held Take(Check check) {
    constexpr std::chrono::milliseconds kCheckInterval(20);
    std::unique_lock lock(mutex_);
    while (!freed_.wait_for(lock, kCheckInterval, [this] { return free_ > 0; })) {
      lock.unlock();
      check();
      lock.lock();
    }
    --free_;
    return Held(this);
  }

 private:
  std::mutex mutex_;
  std::condition_variable freed_;
  size_t free_;
};

}  // namespace kiln::server
