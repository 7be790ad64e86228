#include "compute/panes.h"

#include <algorithm>

namespace kiln::compute {

PanePlan::PanePlan(const Windows& windows) : spans(windows.steps) {
  panes.reserve(windows.steps);
  uint32_t opened = 0;
  uint32_t closed = 0;
  int64_t from_ms = 0;
  // Each turn takes the next edge: the first millisecond of a window, or the one after its last.
  while (closed < windows.steps) {
    const int64_t close_ms = windows.End(closed) + 1;
    const int64_t open_ms = opened < windows.steps ? windows[opened].min_ms : INT64_MAX;
    const int64_t edge_ms = std::min(open_ms, close_ms);
    if (opened > closed) panes.push_back({from_ms, edge_ms - 1});
    from_ms = edge_ms;
    if (edge_ms == close_ms) spans[closed++].end = static_cast<uint32_t>(panes.size());
    if (edge_ms == open_ms) spans[opened++].first = static_cast<uint32_t>(panes.size());
  }
  for (uint32_t step = 0; step < windows.steps; ++step) {
    if (sweeps.empty() || spans[step].first > sweeps.back().pivot) sweeps.push_back({step, step, spans[step].end});
    ++sweeps.back().end_step;
  }
}

}  // namespace kiln::compute
