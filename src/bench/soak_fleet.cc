#include "bench/soak_fleet.h"

#include <fmt/format.h>

#include <algorithm>

namespace kiln::bench {
namespace {

// Whole numbers, so that sums are exact.
int64_t SoakValue(size_t writer, size_t slot, size_t metric, int64_t tick) {
  return static_cast<int64_t>((writer * 31 + slot * 7 + (metric + 1) * tick * (slot % 5 + 1)) % 101) + 1;
}

// The slots' pods end at different times.
int64_t PodIn(const SoakFleet& fleet, size_t slot, int64_t tick) {
  return (tick + static_cast<int64_t>(slot) * fleet.pod_ticks / static_cast<int64_t>(fleet.slots)) / fleet.pod_ticks;
}

}  // namespace

std::string SoakFleet::Body(size_t writer, int64_t tick) const {
  std::string body;
  for (size_t slot = 0; slot < slots; ++slot) {
    body += fmt::format(R"({{"ts":{},"writer":"w{}","pod":"p{}-{}")", start_ms + tick * tick_ms, writer, slot,
                        PodIn(*this, slot, tick));
    for (size_t metric = 0; metric < kMetrics; ++metric) {
      body += fmt::format(R"(,"soak_{}":{})", metric, SoakValue(writer, slot, metric, tick));
    }
    body += "}\n";
  }
  return body;
}

uint64_t SoakFleet::Pods(int64_t ticks) const {
  uint64_t pods = 0;
  for (size_t slot = 0; slot < slots && ticks > 0; ++slot) pods += PodIn(*this, slot, ticks - 1) + 1;
  return pods;
}

SoakFleet::Question SoakFleet::RandomQuestion(size_t writer, int64_t ticks, std::mt19937_64& random) const {
  const size_t metric = random() % kMetrics;
  const int64_t last_tick = random() % 5 == 0 ? static_cast<int64_t>(random() % ticks) : ticks - 1;
  switch (random() % 3) {
    case 0:
      return LifeOfPod(writer, metric, random() % slots, last_tick);
    case 1:
      return Totals(writer, metric, /*counts=*/false, last_tick, /*window_ticks=*/5, /*windows=*/1);
    default:
      return Totals(writer, metric, /*counts=*/random() % 2 == 0, last_tick, /*window_ticks=*/10, /*windows=*/30);
  }
}

SoakFleet::Question SoakFleet::Totals(size_t writer, size_t metric, bool counts, int64_t last_tick,
                                      int64_t window_ticks, int64_t windows) const {
  const int64_t first_end = last_tick - (windows - 1) * window_ticks;
  Question question = {{.text = fmt::format(R"(sum({}_over_time(soak_{}{{writer="w{}"}}[{}ms])))",
                                            counts ? "count" : "sum", metric, writer, window_ticks * tick_ms),
                        .start_ms = start_ms + first_end * tick_ms,
                        .end_ms = start_ms + last_tick * tick_ms,
                        .step_ms = window_ticks * tick_ms}};
  for (int64_t end = first_end; end <= last_tick; end += window_ticks) {
    int64_t total = 0;
    for (int64_t tick = std::max<int64_t>(end - window_ticks + 1, 0); tick <= end; ++tick) {
      for (size_t slot = 0; slot < slots; ++slot) total += counts ? 1 : SoakValue(writer, slot, metric, tick);
    }
    if (end >= 0) question.expected["{}"].Add(start_ms + end * tick_ms, static_cast<double>(total));
  }
  return question;
}

SoakFleet::Question SoakFleet::LifeOfPod(size_t writer, size_t metric, size_t slot, int64_t last_tick) const {
  const int64_t pod = PodIn(*this, slot, last_tick);
  const std::string series = fmt::format(R"(soak_{}{{pod="p{}-{}", writer="w{}"}})", metric, slot, pod, writer);
  const int64_t end_ms = start_ms + last_tick * tick_ms;
  Question question = {
      {.text = fmt::format("{}[{}ms]", series, pod_ticks * tick_ms), .start_ms = end_ms, .end_ms = end_ms}};
  for (int64_t tick = std::max<int64_t>(last_tick - pod_ticks, 0); tick <= last_tick; ++tick) {
    if (PodIn(*this, slot, tick) != pod) continue;
    question.expected[series].Add(start_ms + tick * tick_ms,
                                  static_cast<double>(SoakValue(writer, slot, metric, tick)));
  }
  return question;
}

}  // namespace kiln::bench
