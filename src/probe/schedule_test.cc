#include "probe/schedule.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>

#include "base/time.h"

namespace kiln::probe {
namespace {

constexpr int64_t kMorningMs = 1'798'189'500'000;

TEST(ProbeSchedule, AFleetThatRestartsEveryHourIsProbedOnceADayAndEvenly) {
  constexpr int kCards = 480;
  std::array<int, kCards> by_card = {};
  std::array<int, 24> by_hour = {};
  for (int hour = 0; hour < 24; ++hour) {
    Schedule schedule(kDayMs, 0);
    for (int64_t minute = 0; minute <= 60; minute += 5) {
      const int64_t now_ms = kMorningMs + hour * kHourMs + minute * kMinuteMs;
      for (int card = 0; card < kCards; ++card) {
        const std::string uuid = "GPU-" + std::to_string(card);
        if (!schedule.IsDue(uuid, true, now_ms)) continue;
        schedule.Done(uuid, now_ms);
        ++by_card[card];
        ++by_hour[hour];
      }
    }
  }
  EXPECT_EQ(std::ranges::count(by_card, 1), kCards);
  EXPECT_LT(std::ranges::max(by_hour), 2 * kCards / 24);
}

TEST(ProbeSchedule, ABusyCardKeepsOneTurnUntilItHasRested) {
  Schedule schedule(kDayMs, 5 * kMinuteMs);
  const auto is_due = [&](bool is_idle, int64_t minute) {
    return schedule.IsDue("GPU-a", is_idle, kMorningMs + minute * kMinuteMs);
  };
  EXPECT_FALSE(is_due(false, 0));
  EXPECT_FALSE(is_due(false, 9000));
  EXPECT_FALSE(is_due(true, 9001));
  EXPECT_FALSE(is_due(false, 9005));
  EXPECT_FALSE(is_due(true, 9006));
  EXPECT_FALSE(is_due(true, 9010));
  EXPECT_TRUE(is_due(true, 9011));
  schedule.Postpone("GPU-a");
  EXPECT_FALSE(is_due(true, 9012));
  EXPECT_TRUE(is_due(true, 9017));
  schedule.Done("GPU-a", kMorningMs + 9017 * kMinuteMs);
  EXPECT_FALSE(is_due(true, 9017));
  EXPECT_FALSE(is_due(true, 9023));
}

}  // namespace
}  // namespace kiln::probe
