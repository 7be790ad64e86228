#pragma once

#include <cstdint>
#include <type_traits>
#include <vector>

#include "base/host_device.h"
#include "compute/operations.h"

namespace kiln::compute {

// A window as the panes [first, end).
struct PaneSpan {
  uint32_t first;
  uint32_t end;
};

// Neighbouring windows that all reach the start of the pane `pivot`. Each is a suffix of the panes before the pivot and
// a prefix of those from it on, so two running merges serve them all, and nothing is ever subtracted.
struct Sweep {
  uint32_t first_step;
  uint32_t end_step;
  uint32_t pivot;
};

// Time cut at every window's edges, so that overlapping windows read each sample once.
struct PanePlan {
  explicit PanePlan(const Windows& windows);

  std::vector<TimeRange> panes;  // Ascending and disjoint; at most two for each step.
  std::vector<PaneSpan> spans;   // By step.
  std::vector<Sweep> sweeps;
};

// Calls `emit(step, state)` for each window of `sweep`. `panes` holds one series' states; `suffixes` is scratch, by
// step.
template <typename States, typename Emit>
KILN_HOST_DEVICE void RunSweep(Sweep sweep, const PaneSpan* spans, WindowFunction function, States panes,
                               States suffixes, Emit&& emit) {
  using State = std::remove_cvref_t<decltype(panes[0])>;
  State suffix;
  for (uint32_t step = sweep.end_step, pane = sweep.pivot; step-- > sweep.first_step;) {
    while (pane > spans[step].first) {
      State longer = panes[--pane];
      longer.Merge(function, suffix);
      suffix = longer;
    }
    suffixes[step] = suffix;
  }
  State prefix;
  for (uint32_t step = sweep.first_step, pane = sweep.pivot; step < sweep.end_step; ++step) {
    while (pane < spans[step].end) prefix.Merge(function, panes[pane++]);
    State whole = suffixes[step];
    whole.Merge(function, prefix);
    emit(step, whole);
  }
}

}  // namespace kiln::compute
