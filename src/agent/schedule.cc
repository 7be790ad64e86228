#include "agent/schedule.h"

#include <algorithm>
#include <cmath>
#include <ctime>
#include <numeric>

namespace kiln::agent {
namespace {

std::chrono::nanoseconds ThreadCpuTime() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

bool IsCpuClockFine() {
  const std::chrono::nanoseconds first = ThreadCpuTime();
  const std::chrono::nanoseconds second = ThreadCpuTime();
  return first < second && second < ThreadCpuTime();
}

}  // namespace

std::vector<int64_t> PeriodsWithin(double core_share, int64_t interval_ms, std::span<const Demand> demands) {
  const auto in_intervals = [&](double period_ms) {
    const double intervals = std::ceil(std::min<double>(period_ms, kPeriodMsMax) / interval_ms);
    return std::max<int64_t>(static_cast<int64_t>(intervals), 1) * interval_ms;
  };
  std::vector<size_t> order(demands.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t i) {
    return demands[i].cost_ms / in_intervals(demands[i].wanted_period_ms) / demands[i].weight;
  });
  double weight_left = 0;
  for (const Demand& demand : demands) weight_left += demand.weight;

  std::vector<int64_t> periods_ms(demands.size());
  for (const size_t i : order) {
    const Demand& demand = demands[i];
    const double part = core_share * demand.weight / weight_left;
    const double affordable_ms = part > 0 ? demand.cost_ms / part : kPeriodMsMax;
    periods_ms[i] = in_intervals(std::max<double>(demand.wanted_period_ms, affordable_ms));
    core_share -= demand.cost_ms / periods_ms[i];
    weight_left -= demand.weight;
  }
  return periods_ms;
}

std::chrono::nanoseconds WorkClock() {
  static const bool is_fine = IsCpuClockFine();
  return is_fine ? ThreadCpuTime() : std::chrono::steady_clock::now().time_since_epoch();
}

}  // namespace kiln::agent
