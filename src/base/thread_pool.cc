#include "base/thread_pool.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <fstream>

#include "base/host_device.h"
#include "base/time.h"

namespace kiln {
namespace {

// Takes the lock once `is_ready`, without sleeping. False if that takes longer than a few wakings would.
template <typename IsReady>
bool SpinForLock(std::unique_lock<std::mutex>& lock, IsReady&& is_ready) {
  constexpr double kSecondsMax = 200e-6;
  for (const Stopwatch spinning; spinning.Seconds() < kSecondsMax; __builtin_ia32_pause()) {
    if (is_ready() && lock.try_lock()) return true;
  }
  return false;
}

// Lets go of the lock until `is_ready`, or for a moment.
template <typename IsReady>
void Linger(std::unique_lock<std::mutex>& lock, IsReady&& is_ready) {
  if (is_ready()) return;
  lock.unlock();
  if (!SpinForLock(lock, is_ready)) lock.lock();
}

}  // namespace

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
  bool is_brief = false;
  std::atomic<size_t> next = 0;
  std::atomic<size_t> workers = 0;  // Changes only under the lock.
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
  Loop loop{.count = count, .task = &task};
  Run(loop);
}

void ThreadPool::ForEachPiece(size_t count, const std::function<void(size_t begin, size_t end)>& task) {
  const std::function<void(size_t)> piece = [&](size_t i) {
    task(i * kPieceItems, std::min(count, (i + 1) * kPieceItems));
  };
  Loop loop{.count = CeilDiv(count, kPieceItems), .task = &piece, .is_brief = true};
  Run(loop);
}

void ThreadPool::Run(Loop& loop) {
  if (loop.count <= 1 || workers_.empty()) {
    for (size_t i = 0; i < loop.count; ++i) (*loop.task)(i);
    return;
  }
  std::unique_lock lock(mutex_);
  loops_.push_back(&loop);
  ++loops_begun_;
  const size_t awake = 1 + (loops_.size() == 1 ? lingering_ : 0);
  for (size_t i = awake; i < std::min(loop.count, threads()); ++i) work_ready_.notify_one();
  Drain(loop, lock);
  if (loop.is_brief) Linger(lock, [&] { return loop.workers == 0; });
  loop.idle.wait(lock, [&] { return loop.workers == 0; });
  if (loop.error) std::rethrow_exception(loop.error);
}

void ThreadPool::Work() {
  std::unique_lock lock(mutex_);
  while (true) {
    work_ready_.wait(lock, [&] { return stopping_ || !loops_.empty(); });
    if (stopping_) return;
    Loop& loop = **std::ranges::min_element(loops_, {}, [](const Loop* one) { return one->workers.load(); });
    const bool is_brief = loop.is_brief;
    Drain(loop, lock);
    if (!is_brief || !loops_.empty()) continue;
    ++lingering_;
    Linger(lock, [this, seen = loops_begun_.load()] { return loops_begun_ != seen; });
    --lingering_;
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
  if (!loop.is_brief || !SpinForLock(lock, [] { return true; })) lock.lock();
  if (!loop.error) loop.error = std::move(error);
  std::erase(loops_, &loop);
  if (--loop.workers == 0) loop.idle.notify_one();
}

}  // namespace kiln
