#include "base/thread_pool.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <fstream>

#include "base/host_device.h"

namespace kiln {

size_t UsableCores() {
  cpu_set_t allowed;
  size_t cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? static_cast<size_t>(CPU_COUNT(&allowed))
                                                                     : std::thread::hardware_concurrency();
  size_t quota = 0;
  size_t period = 0;
  if (std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period && period > 0) {
    cores = std::min(cores, CeilDiv(quota, period));
  }
  return std::max<size_t>(cores, 1);
}

struct ThreadPool::Loop {
  size_t count;
  const std::function<void(size_t)>* task;
  std::atomic<size_t> next = 0;
  size_t workers = 0;
  std::exception_ptr error;
  std::condition_variable idle;
};

ThreadPool::ThreadPool(size_t threads) {
  const size_t total = threads == 0 ? UsableCores() : threads;
  for (size_t i = 1; i < total; ++i) workers_.emplace_back([this] { Work(); });
}

ThreadPool::~ThreadPool() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  work_ready_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::ParallelFor(size_t count, const std::function<void(size_t)>& task) {
  if (count <= 1 || workers_.empty()) {
    for (size_t i = 0; i < count; ++i) task(i);
    return;
  }
  Loop loop{.count = count, .task = &task};
  std::unique_lock lock(mutex_);
  loops_.push_back(&loop);
  for (size_t i = 1; i < std::min(count, threads()); ++i) work_ready_.notify_one();
  Drain(loop, lock);
  loop.idle.wait(lock, [&] { return loop.workers == 0; });
  if (loop.error) std::rethrow_exception(loop.error);
}

void ThreadPool::ForEachPiece(size_t count, const std::function<void(size_t begin, size_t end)>& task) {
  ParallelFor(CeilDiv(count, kPieceItems),
              [&](size_t i) { task(i * kPieceItems, std::min(count, (i + 1) * kPieceItems)); });
}

void ThreadPool::Work() {
  std::unique_lock lock(mutex_);
  while (true) {
    work_ready_.wait(lock, [&] { return stopping_ || !loops_.empty(); });
    if (stopping_) return;
    Drain(**std::ranges::min_element(loops_, {}, &Loop::workers), lock);
  }
}

void ThreadPool::Drain(Loop& loop, std::unique_lock<std::mutex>& lock) {
  ++loop.workers;
  lock.unlock();
  std::exception_ptr error;
  try {
    for (size_t i = loop.next++; i < loop.count; i = loop.next++) (*loop.task)(i);
  } catch (...) {
    error = std::current_exception();
    loop.next = loop.count;
  }
  lock.lock();
  if (!loop.error) loop.error = std::move(error);
  std::erase(loops_, &loop);
  if (--loop.workers == 0) loop.idle.notify_one();
}

}  // namespace kiln
