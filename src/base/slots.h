#pragma once

#include <absl/cleanup/cleanup.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <memory>
#include <mutex>

namespace kiln {

// A lock that several may hold at once. libstdc++'s semaphore can miss a wake-up.
class Slots {
  struct Release {
    void operator()(Slots* slots) const {
      const std::scoped_lock lock(slots->mutex_);
      slots->free_ += count;
      slots->freed_.notify_all();
    }
    size_t count;
  };

 public:
  using Held = std::unique_ptr<Slots, Release>;

  explicit Slots(size_t count) : count_(count), free_(count) {}

  struct Line {
    size_t held = 0;
    size_t waiting = 0;
  };
  Line line() const {
    const std::scoped_lock lock(mutex_);
    return {count_ - free_, waiting_};
  }

  size_t count() const { return count_; }

  // Takes `count` slots, or all if there are fewer. While it waits, it now and then calls `check()`, which may throw to
  // give up.
  template <typename Check>
  Held Take(Check check, size_t count = 1) {
    constexpr std::chrono::milliseconds kCheckInterval(20);
    count = std::min(count, std::max<size_t>(count_, 1));
    ++waiting_;
    const absl::Cleanup leave = [this] { --waiting_; };
    std::unique_lock lock(mutex_);
    while (!freed_.wait_for(lock, kCheckInterval, [&] { return free_ >= count; })) {
      lock.unlock();
      check();
      lock.lock();
    }
    free_ -= count;
    return {this, Release{count}};
  }

 private:
  const size_t count_;
  std::atomic<size_t> waiting_ = 0;
  mutable std::mutex mutex_;
  std::condition_variable freed_;
  size_t free_;
};

}  // namespace kiln
