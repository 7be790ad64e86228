#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "base/thread_pool.h"
#include "index/series_index.h"
#include "storage/indexed_batch.h"
#include "storage/log.h"

namespace kiln::storage {

// Shows what the log has for each partition from its position on, many batches at a time, and adds the series to
// `index`. `repair` is as for Log::Replay. Throws kCorrupt.
void ReplayLog(Log& log, std::span<const uint64_t> positions, bool repair, index::SeriesIndex& index, ThreadPool& pool,
               const std::function<void(std::span<const IndexedBatch* const>)>& visit);

}  // namespace kiln::storage
