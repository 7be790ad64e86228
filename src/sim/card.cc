#include "sim/card.h"

#include <algorithm>

#include "base/host_device.h"
#include "base/time.h"
#include "sim/random.h"

namespace kiln::sim {
namespace {

constexpr int kMemoryMib = 143'155;
constexpr int kClockMhz = 1980;
constexpr int kClockStepMhz = 15;

}  // namespace

Card::Card(uint64_t seed, const Schedule& schedule, int64_t offset_ms, int64_t interval_ms, int64_t boot_ms)
    : seed_(seed),
      schedule_(schedule),
      offset_ms_(offset_ms),
      interval_ms_(interval_ms),
      boot_ms_(boot_ms),
      idle_mw_(Uniform(seed, 76'000, 88'000)),
      mw_per_percent_(Uniform(seed << 16, 5'700, 6'050)) {}

void Card::Read(Metric metric, int64_t first_tick, std::span<double> values) const {
  for (Schedule::Cursor cursor(schedule_, offset_ms_ + first_tick * interval_ms_); !values.empty(); cursor.Next()) {
    const int64_t left_ms = cursor.end_ms() - (offset_ms_ + first_tick * interval_ms_);
    if (left_ms <= 0) continue;
    const size_t count = std::min<size_t>(values.size(), CeilDiv(left_ms, interval_ms_));
    ReadPhase(metric, cursor, first_tick, values.first(count));
    values = values.subspan(count);
    first_tick += static_cast<int64_t>(count);
  }
}

double Card::EnergyMj(const Schedule::Cursor& cursor, int64_t schedule_ms) const {
  return (static_cast<double>(idle_mw_) * static_cast<double>(schedule_ms) +
          static_cast<double>(mw_per_percent_) * cursor.WorkUntil(schedule_ms)) /
         1000;
}

void Card::ReadPhase(Metric metric, const Schedule::Cursor& cursor, int64_t first_tick,
                     std::span<double> values) const {
  const Phase& phase = cursor.phase();
  const bool busy = phase.mean_utilization > 0;
  // All metrics share a tick's random bits, so that power and the ratios follow utilization.
  const auto fill = [&, seed = seed_](auto reading) {
    for (size_t i = 0; i < values.size(); ++i) {
      const int64_t tick = first_tick + static_cast<int64_t>(i);
      const uint64_t bits = Draw(seed, tick);
      values[i] = static_cast<double>(reading(tick, phase.level + (*phase.spread)[bits & 0xff], bits));
    }
  };
  const auto fill_ratio = [&](int percent, int bits_shift) {
    fill([&](int64_t, int utilization, uint64_t bits) {
      const int64_t millionths = utilization * percent * 100;
      return static_cast<double>(millionths + Triangular(bits << bits_shift, millionths / 16)) / 1e6;
    });
  };
  const int used_mib = phase.memory_mib == 0 ? 0 : phase.memory_mib + 2 * static_cast<int>(seed_ & 0xff);

  switch (metric) {
    case Metric::kUtilization:
      return fill([](int64_t, int utilization, uint64_t) { return utilization; });
    case Metric::kPower:
      return fill([&](int64_t, int utilization, uint64_t bits) {
        const int64_t noise_mw = Triangular(bits, 700 + 150 * utilization);
        return static_cast<double>(idle_mw_ + mw_per_percent_ * utilization + noise_mw) / 1000;
      });
    case Metric::kEnergy: {
      const int64_t booted_ms = offset_ms_ + boot_ms_;
      const double boot_mj = EnergyMj(Schedule::Cursor(schedule_, booted_ms), booted_ms);
      const int64_t begin_ms = cursor.end_ms() - (phase.end_ms - phase.begin_ms);
      const double begin_mj = EnergyMj(cursor, begin_ms) - boot_mj;
      const double watts =
          (static_cast<double>(idle_mw_) + static_cast<double>(mw_per_percent_) * phase.mean_utilization) / 1000;
      // Less than an idle card uses in one tick, so the counter never falls.
      const int64_t noise_mj = std::min(interval_ms_, kSecondMs) * (busy ? 50 : 1);
      return fill([&](int64_t tick, int, uint64_t bits) {
        const auto elapsed_ms = static_cast<double>(offset_ms_ + tick * interval_ms_ - begin_ms);
        return static_cast<int64_t>(begin_mj + watts * elapsed_ms) + Uniform(bits, 0, noise_mj);
      });
    }
    case Metric::kTemperature:
      return fill([&, celsius = 32 + static_cast<int>(seed_ % 9) + phase.level * 3 / 10](int64_t tick, int, uint64_t) {
        return celsius + Uniform(Draw(~seed_, tick >> 3), 0, busy ? 3 : 1);
      });
    case Metric::kMemoryUsed:
      return fill([&](int64_t, int, uint64_t) { return used_mib; });
    case Metric::kMemoryFree:
      return fill([&](int64_t, int, uint64_t) { return kMemoryMib - used_mib; });
    case Metric::kClock:  // Near full load the card meets its power cap.
      return fill([](int64_t, int utilization, uint64_t bits) {
        return kClockMhz - (utilization < 90 ? 0 : kClockStepMhz * Uniform(bits, 20, 36));
      });
    case Metric::kTensor:
      return fill_ratio(phase.tensor_percent, 8);
    case Metric::kDram:
      return fill_ratio(phase.dram_percent, 24);
  }
}

}  // namespace kiln::sim
