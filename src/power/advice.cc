#include "power/advice.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/time.h"

namespace kiln::power {
namespace {

// An H200 that streams through its memory shows DRAM at 0.88 and pipes at 0.03. One that trains shows 0.29 and 0.58.
constexpr double kBusyMin = 0.05;
constexpr double kDramBoundMin = 0.6;
constexpr double kMemoryBusyBoundMin = 0.9;
constexpr double kPipeSlackMax = 0.3;
constexpr double kMemoryBoundTimeMin = 0.9;
constexpr double kComputeBoundTimeMin = 0.5;

constexpr double kClockShareMin = 0.75;  // The cache slows with the cores, and must still keep up with the memory.
constexpr double kBlindClockShare = 0.85;
constexpr double kPipeShareAimedAt = 0.35;
constexpr double kCoresShareOfPower = 0.4;
constexpr double kCapHeadroom = 1.1;
constexpr double kCapStepWatts = 10;

constexpr double kRatioMax = 1.05;  // Counters overshoot a little.
constexpr double kWattsMax = 5000;
constexpr double kMhzMax = 10'000;

constexpr auto kInputs = std::to_array<Input>({
    {"DCGM_FI_PROF_GR_ENGINE_ACTIVE", &Stretch::busy, kRatioMax},
    {"DCGM_FI_DEV_GPU_UTIL", &Stretch::busy, 100, 0.01},
    {"DCGM_FI_DEV_MEM_COPY_UTIL", &Stretch::memory_busy, 100, 0.01},
    {"DCGM_FI_PROF_DRAM_ACTIVE", &Stretch::dram, kRatioMax},
    {"DCGM_FI_PROF_PIPE_TENSOR_ACTIVE", &Stretch::tensor, kRatioMax},
    {"DCGM_FI_PROF_PIPE_FP16_ACTIVE", &Stretch::fp16, kRatioMax},
    {"DCGM_FI_PROF_PIPE_FP32_ACTIVE", &Stretch::fp32, kRatioMax},
    {"DCGM_FI_PROF_PIPE_FP64_ACTIVE", &Stretch::fp64, kRatioMax},
    {"DCGM_FI_DEV_POWER_USAGE", &Stretch::watts, kWattsMax},
    {"DCGM_FI_DEV_POWER_USAGE", &Stretch::peak_watts, kWattsMax, 1, true},
    {"DCGM_FI_DEV_POWER_MGMT_LIMIT", &Stretch::limit_watts, kWattsMax, 1, true},
    {"DCGM_FI_DEV_SM_CLOCK", &Stretch::mhz, kMhzMax},
    {"DCGM_FI_DEV_SM_CLOCK", &Stretch::top_mhz, kMhzMax, 1, true},
    {"DCGM_FI_DEV_MAX_SM_CLOCK", &Stretch::top_mhz, kMhzMax, 1, true},
});

std::optional<double> Highest(const History& history, std::optional<double> Stretch::* field) {
  std::optional<double> highest;
  for (const Stretch& stretch : history.stretches) highest = std::max(highest, stretch.*field);
  return highest > 0 ? highest : std::nullopt;
}

// The few above it are taken for the edges of other work.
double NearlyHighest(std::vector<double> values) {
  std::ranges::sort(values);
  return values[(values.size() - 1) * 95 / 100];
}

// Against that at the top clock. The cores' voltage falls with their clock.
double PowerShareAt(double clock_share) {
  return 1 - kCoresShareOfPower + kCoresShareOfPower * clock_share * clock_share;
}

// The busy part of a history. Pipes and peaks are reckoned for the top clock, so that following advice does not change
// it.
struct Workload {
  double busy_ms = 0;
  double memory_bound_ms = 0;
  double compute_bound_ms = 0;
  bool knows_memory = false;
  // Of the memory-bound stretches.
  std::vector<double> pipes;
  std::vector<double> peak_watts;
  double watts_sum = 0;
  double top_watts_sum = 0;
  size_t watts_count = 0;
};

Workload Summarize(const History& history, std::optional<double> top_mhz) {
  Workload work;
  for (const Stretch& stretch : history.stretches) {
    if (stretch.busy < kBusyMin) continue;
    const double busy = *stretch.busy;
    const double busy_ms = busy * history.stretch_ms;
    const double clock_share = top_mhz && stretch.mhz > 0 ? std::min(*stretch.mhz / *top_mhz, 1.0) : 1;
    std::optional<double> pipe = std::max({stretch.tensor, stretch.fp16, stretch.fp32, stretch.fp64});
    if (pipe) *pipe *= clock_share / busy;

    work.busy_ms += busy_ms;
    work.knows_memory |= stretch.dram || stretch.memory_busy;
    if (pipe > kPipeSlackMax) {
      work.compute_bound_ms += busy_ms;
    } else if (stretch.dram ? stretch.dram >= kDramBoundMin * busy
                            : stretch.memory_busy >= kMemoryBusyBoundMin * busy) {
      work.memory_bound_ms += busy_ms;
      if (pipe) work.pipes.push_back(*pipe);
      if (stretch.peak_watts > 0) work.peak_watts.push_back(*stretch.peak_watts / PowerShareAt(clock_share));
      if (stretch.watts) {
        work.watts_sum += *stretch.watts;
        work.top_watts_sum += *stretch.watts / PowerShareAt(clock_share);
        ++work.watts_count;
      }
    }
  }
  return work;
}

std::optional<unsigned> ChooseClock(const Workload& work, const Bounds& bounds, double top_mhz) {
  const double share =
      work.pipes.empty() ? kBlindClockShare : std::max(kClockShareMin, NearlyHighest(work.pipes) / kPipeShareAimedAt);
  double mhz = std::ceil(std::max(share * top_mhz, bounds.min_mhz));
  if (!bounds.clocks_mhz.empty()) {
    const auto next = std::ranges::lower_bound(bounds.clocks_mhz, mhz);
    mhz = next == bounds.clocks_mhz.end() ? top_mhz : *next;
  }
  return mhz < std::min(top_mhz, bounds.max_mhz) ? std::optional<unsigned>(mhz) : std::nullopt;
}

std::optional<unsigned> ChooseCap(const Workload& work, double clock_share, double min_watts,
                                  std::optional<double> max_watts) {
  if (work.peak_watts.empty()) return std::nullopt;
  const double needed = NearlyHighest(work.peak_watts) * PowerShareAt(clock_share) * kCapHeadroom;
  const double watts = std::max(std::ceil(needed / kCapStepWatts) * kCapStepWatts, std::ceil(min_watts));
  return watts < max_watts.value_or(kWattsMax) ? std::optional<unsigned>(watts) : std::nullopt;
}

std::string WholeSeconds(double time_ms) {
  return FormatDuration(static_cast<int64_t>(time_ms / kSecondMs) * kSecondMs);
}

}  // namespace

void Input::Set(Stretch& stretch, double value) const {
  if (value >= 0 && value <= most) stretch.*field = value * scale;
}

std::span<const Input> Inputs() { return kInputs; }

std::string_view NameOf(Verdict verdict) {
  constexpr std::array kNames = {"too_little_history", "memory_bound", "compute_bound", "mixed"};
  return kNames[static_cast<size_t>(verdict)];
}

Advice Advise(const History& history, const Bounds& bounds, int64_t busy_ms_min) {
  const std::optional<double> top_mhz = bounds.top_mhz ? bounds.top_mhz : Highest(history, &Stretch::top_mhz);
  const Workload work = Summarize(history, top_mhz);
  if (!std::ranges::any_of(history.stretches, [](const Stretch& stretch) { return stretch.busy.has_value(); })) {
    return {.reason = "the history has no utilization of the whole card"};
  }
  if (work.busy_ms == 0 || work.busy_ms < busy_ms_min) {
    return {.reason = fmt::format("it was busy for {}, and advice needs {}", WholeSeconds(work.busy_ms),
                                  FormatDuration(busy_ms_min))};
  }
  const auto share_of_time = [&](double time_ms) {
    return fmt::format("{}% of its {} of work", std::floor(100 * time_ms / work.busy_ms), WholeSeconds(work.busy_ms));
  };
  if (work.compute_bound_ms >= kComputeBoundTimeMin * work.busy_ms) {
    return {Verdict::kComputeBound,
            fmt::format("arithmetic set the pace in {}, which a lower clock or cap would slow down",
                        share_of_time(work.compute_bound_ms))};
  }
  if (!work.knows_memory) return {.reason = "the history does not tell how busy its memory was"};
  if (work.memory_bound_ms < kMemoryBoundTimeMin * work.busy_ms) {
    return {Verdict::kMixed, fmt::format("memory set the pace in only {}, and a lower clock may slow the rest down",
                                         share_of_time(work.memory_bound_ms))};
  }

  Advice advice = {Verdict::kMemoryBound,
                   fmt::format("memory set the pace in {}", share_of_time(work.memory_bound_ms))};
  advice.reason += work.pipes.empty()
                       ? "; the history has no activity of the pipes, so the step is a small one"
                       : fmt::format(", with the busiest pipe at {:.0f}%", 100 * NearlyHighest(work.pipes));
  if (top_mhz) advice.target.mhz = ChooseClock(work, bounds, *top_mhz);
  if (!advice.target.mhz) {
    advice.reason += top_mhz ? "; but no lower clock is within the bounds" : "; but the history has no clock";
    return advice;
  }
  const double clock_share = *advice.target.mhz / *top_mhz;
  advice.target.watts = ChooseCap(work, clock_share, bounds.min_watts,
                                  bounds.max_watts ? bounds.max_watts : Highest(history, &Stretch::limit_watts));
  if (work.watts_count > 0) {
    advice.saved_watts =
        std::max(work.watts_sum - work.top_watts_sum * PowerShareAt(clock_share), 0.0) / work.watts_count;
  }
  return advice;
}

}  // namespace kiln::power
