#include "base/thread_pool.h"

#include <gtest/gtest.h>

#include <atomic>
#include <latch>
#include <stdexcept>

namespace kiln {
namespace {

TEST(ThreadPoolTest, RunsEachTaskOnceInNestedLoopsOfManyCallers) {
  for (const size_t threads : {1, 2, 5}) {
    ThreadPool pool(threads);
    constexpr size_t kCallers = 3;
    constexpr size_t kSide = 40;
    std::vector<std::atomic<int>> runs(kSide * kSide);
    std::vector<std::jthread> callers(kCallers);
    for (std::jthread& caller : callers) {
      caller = std::jthread([&] {
        pool.ParallelFor(kSide, [&](size_t i) { pool.ParallelFor(i, [&](size_t j) { ++runs[i * kSide + j]; }); });
      });
    }
    callers.clear();
    for (size_t at = 0; at < runs.size(); ++at) ASSERT_EQ(runs[at], at % kSide < at / kSide ? kCallers : 0) << at;
  }
}

TEST(ThreadPoolTest, UsesAllThreadsAndALoopIsNotStuckBehindAnother) {
  ThreadPool pool(4);
  std::latch all_busy(5);
  std::latch released(1);
  const std::jthread other([&] {
    pool.ParallelFor(4, [&](size_t /*task*/) {
      all_busy.count_down();
      released.wait();
    });
  });
  all_busy.arrive_and_wait();
  std::atomic<size_t> sum = 0;
  pool.ParallelFor(10, [&](size_t task) { sum += task; });
  released.count_down();
  EXPECT_EQ(sum, 45);
}

TEST(ThreadPoolTest, PiecesCoverEachItemOnceAndLeaveEveryThreadForTheNextLoop) {
  ThreadPool pool(4);
  for (size_t round = 0; round < 100; ++round) {
    std::vector<uint8_t> runs(round * kPieceItems / 10);
    pool.ForEachPiece(runs.size(), [&](size_t begin, size_t end) {
      EXPECT_EQ(begin % kPieceItems, 0);
      for (size_t i = begin; i < end; ++i) ++runs[i];
    });
    std::latch all_busy(4);
    pool.ParallelFor(4, [&](size_t /*task*/) { all_busy.arrive_and_wait(); });
    ASSERT_EQ(runs, std::vector<uint8_t>(runs.size(), 1));
  }
}

TEST(ThreadPoolTest, RethrowsFromANestedLoopOnceNoTaskIsRunning) {
  ThreadPool pool(4);
  for (size_t failing = 0; failing < 200; ++failing) {
    std::atomic<int> running = 0;
    const auto inner = [&](size_t task) {
      if (task == failing) throw std::range_error("failed");
      ++running;
      std::this_thread::yield();
      --running;
    };
    // This loop would never end if its remaining tasks were not dropped.
    ASSERT_THROW(pool.ParallelFor(SIZE_MAX / 2, [&](size_t /*task*/) { pool.ParallelFor(200, inner); }),
                 std::range_error);
    ASSERT_EQ(running, 0);
  }
}

}  // namespace
}  // namespace kiln
