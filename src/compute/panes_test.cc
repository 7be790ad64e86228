#include "compute/panes.h"

#include <gtest/gtest.h>

#include <numeric>

namespace kiln::compute {
namespace {

// Every small mix of windows that overlap, touch and leave gaps.
template <typename Check>
void ForEachPlan(Check&& check) {
  for (const uint32_t steps : {1, 2, 3, 25}) {
    for (int64_t step_ms = 1; step_ms <= 6; ++step_ms) {
      for (int64_t range_ms = 1; range_ms <= 31; ++range_ms) {
        SCOPED_TRACE(::testing::Message() << steps << " steps of " << step_ms << ", range " << range_ms);
        const Windows windows = {-7, step_ms, range_ms, steps};
        check(windows, PanePlan(windows));
      }
    }
  }
}

std::vector<int64_t> TimesIn(TimeRange range) {
  std::vector<int64_t> times(range.max_ms - range.min_ms + 1);
  std::iota(times.begin(), times.end(), range.min_ms);
  return times;
}

// Merging keeps order and repeats, so any slip shows.
struct Times {
  std::vector<int64_t> times;

  void Merge(WindowFunction /*function*/, const Times& later) {
    times.insert(times.end(), later.times.begin(), later.times.end());
  }
};

TEST(PanePlanTest, PanesAreFewAscendingAndDisjoint) {
  ForEachPlan([](const Windows& windows, const PanePlan& plan) {
    EXPECT_LE(plan.panes.size(), 2 * windows.steps);
    int64_t previous_ms = INT64_MIN;
    for (const TimeRange pane : plan.panes) {
      EXPECT_LT(previous_ms, pane.min_ms);
      EXPECT_FALSE(pane.empty());
      previous_ms = pane.max_ms;
    }
  });
}

TEST(PanePlanTest, SweepsGiveEachWindowItsTimesOnceAndInOrder) {
  ForEachPlan([](const Windows& windows, const PanePlan& plan) {
    std::vector<Times> panes;
    panes.reserve(plan.panes.size());
    for (const TimeRange pane : plan.panes) panes.push_back({TimesIn(pane)});
    std::vector<Times> suffixes(windows.steps);
    uint32_t next_step = 0;
    for (const Sweep sweep : plan.sweeps) {
      RunSweep(sweep, plan.spans.data(), WindowFunction::kSum, panes.data(), suffixes.data(),
               [&](uint32_t step, const Times& state) {
                 EXPECT_EQ(step, next_step++);
                 EXPECT_EQ(state.times, TimesIn(windows[step]));
               });
    }
    EXPECT_EQ(next_step, windows.steps);
  });
}

TEST(PanePlanTest, SweepsReadEachPaneAtMostTwice) {
  ForEachPlan([](const Windows& /*windows*/, const PanePlan& plan) {
    size_t reads = 0;
    for (const Sweep sweep : plan.sweeps) {
      reads += plan.spans[sweep.end_step - 1].end - plan.spans[sweep.first_step].first;
    }
    EXPECT_LE(reads, 2 * plan.panes.size());
  });
}

}  // namespace
}  // namespace kiln::compute
