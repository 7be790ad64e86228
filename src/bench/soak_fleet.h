#pragma once

#include <cstddef>
#include <cstdint>
#include <random>
#include <string>

#include "bench/answer.h"
#include "promql/engine.h"

namespace kiln::bench {

// Pods that come and go, whose every sample follows from a formula, so that any answer about them can be checked while
// they are being written. Each writer has its own slots, and sends all of them once in each tick. A slot always holds
// one pod.
struct SoakFleet {
  static constexpr size_t kWriters = 4;
  static constexpr size_t kMetrics = 4;

  struct Question {
    promql::Query query;
    Answer expected;
  };

  size_t slots = 0;  // Of each writer.
  int64_t start_ms = 0;
  int64_t tick_ms = 0;
  int64_t pod_ticks = 0;  // How long a pod lives.

  // As JSON events.
  std::string Body(size_t writer, int64_t tick) const;
  // The pods that a writer has had in its first `ticks`.
  uint64_t Pods(int64_t ticks) const;

  // What a dashboard or a person might ask of a writer's first `ticks`: mostly about the newest, at times about any.
  Question RandomQuestion(size_t writer, int64_t ticks, std::mt19937_64& random) const;
  // A function, sum_over_time or count_over_time, summed over the writer's pods for `windows` windows of `window_ticks`
  // each, the last of which ends with `last_tick`.
  Question Totals(size_t writer, size_t metric, bool counts, int64_t last_tick, int64_t window_ticks,
                  int64_t windows) const;
  // Every sample of the pod that is in `slot` at `last_tick`, up to then.
  Question LifeOfPod(size_t writer, size_t metric, size_t slot, int64_t last_tick) const;
};

}  // namespace kiln::bench
