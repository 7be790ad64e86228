#pragma once

#include <algorithm>
#include <cstdint>

#include "codec/page.h"
#include "compute/series_walk.h"

namespace kiln::compute {

// The end of `window` that holds the row's newest sample in it. The head's chunks are short, so the five minutes of an
// instant selector span several, and each would cost its cache misses.
inline TimeRange NewestPart(const ScanView& view, uint32_t row, TimeRange window) {
  const SeriesView& series = view.series[row];
  if (series.overlay_chunks > 0 || series.head.empty()) return window;
  const uint64_t* const words = view.partitions[series.partition].head;
  const Run run = series.head;
  int64_t first_ms = run.page_samples > 0 ? codec::PageAsChunk(words, run.page, run.page_samples).first_ms : INT64_MAX;
  if (first_ms > window.max_ms && run.chunks > 0) first_ms = DirectoryAt(words, run.directory)[run.chunks - 1].first_ms;
  return first_ms > window.max_ms ? window : TimeRange{std::max(window.min_ms, first_ms), window.max_ms};
}

}  // namespace kiln::compute
