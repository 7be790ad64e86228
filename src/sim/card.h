#pragma once

#include <cstdint>
#include <span>

#include "sim/metric.h"
#include "sim/schedule.h"

namespace kiln::sim {

// What the sensors of one simulated H200 read. Tick n is the scrape due at n times the interval.
class Card {
 public:
  // Borrows `schedule`, in which the card stands at `offset_ms` at time 0. Its energy counter is 0 at `boot_ms`.
  Card(uint64_t seed, const Schedule& schedule, int64_t offset_ms, int64_t interval_ms, int64_t boot_ms);

  // The readings of consecutive ticks.
  void Read(Metric metric, int64_t first_tick, std::span<double> values) const;

 private:
  void ReadPhase(Metric metric, const Schedule::Cursor& cursor, int64_t first_tick, std::span<double> values) const;
  double EnergyMj(const Schedule::Cursor& cursor, int64_t schedule_ms) const;

  uint64_t seed_;
  const Schedule& schedule_;
  int64_t offset_ms_;
  int64_t interval_ms_;
  int64_t boot_ms_;
  int64_t idle_mw_;
  int64_t mw_per_percent_;
};

}  // namespace kiln::sim
