#pragma once

#include <cmath>
#include <cstdint>

#include "base/host_device.h"
#include "compute/operations.h"

namespace kiln::compute {

// One field of a time in the Gregorian calendar. std::chrono has no years beyond 32,767, and does not run on a GPU.
KILN_HOST_DEVICE inline int64_t CalendarField(CellFunction field, double epoch_seconds) {
  constexpr int64_t kDaySeconds = 86'400;
  constexpr int64_t kEraDays = 146'097;            // 400 years.
  constexpr int64_t kMarchOfYear0Days = -719'468;  // From 1970.

  // What fits no integer, such as NaN, is the second 2^63 to Prometheus.
  const bool fits = std::fabs(epoch_seconds) < 0x1p63;
  const int64_t seconds = fits ? static_cast<int64_t>(epoch_seconds) : INT64_MAX;
  const int64_t days = FloorDiv(seconds, kDaySeconds);
  const int64_t of_day = (seconds % kDaySeconds + kDaySeconds) % kDaySeconds;
  if (field == CellFunction::kMinute) return of_day / 60 % 60;
  if (field == CellFunction::kHour) return of_day / 3600;
  if (field == CellFunction::kDayOfWeek) return (days % 7 + 11) % 7;

  // With years that start in March, a leap day is the last of its year, and the months' lengths repeat in fives.
  const int64_t era = FloorDiv(days - kMarchOfYear0Days, kEraDays);
  const auto of_era = static_cast<int>(days - kMarchOfYear0Days - era * kEraDays);
  const int year_of_era = (of_era - of_era / 1460 + of_era / 36'524 - of_era / 146'096) / 365;
  const int since_march = of_era - (365 * year_of_era + year_of_era / 4 - year_of_era / 100);
  const int month_since_march = (5 * since_march + 2) / 153;
  const int month_start = (153 * month_since_march + 2) / 5;
  const bool is_next_year = month_since_march >= 10;
  const int year = year_of_era + (is_next_year ? 1 : 0);
  const int leap_day = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0) ? 1 : 0;
  switch (field) {
    case CellFunction::kDayOfMonth:
      return since_march - month_start + 1;
    case CellFunction::kDayOfYear:
      return is_next_year ? since_march - 305 : since_march + 60 + leap_day;
    case CellFunction::kDaysInMonth:
      return month_since_march == 11 ? 28 + leap_day : (153 * month_since_march + 155) / 5 - month_start;
    case CellFunction::kMonth:
      return (month_since_march + 2) % 12 + 1;
    default:
      return era * 400 + year;
  }
}

}  // namespace kiln::compute
