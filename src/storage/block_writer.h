#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <vector>

#include "base/env.h"
#include "base/thread_pool.h"
#include "index/series_index.h"
#include "model/sample.h"

namespace kiln::storage {

// What goes into one block.
struct BlockPlan {
  uint32_t partition = 0;
  int64_t window = 0;
  std::vector<uint32_t> series;  // In any order, and perhaps more than once.
  // Replaces its second argument with the samples of a series, which ascend and lie in the window. Thread-safe.
  std::function<void(uint32_t series, Samples&)> read;
};

// Writes and syncs the file, a few series at a time, which it encodes on up to `threads` of the pool's. Returns false,
// and makes no file, if there are no samples.
bool WriteBlock(Env& env, const std::filesystem::path& path, const index::SeriesIndex& index, const BlockPlan& plan,
                ThreadPool& pool, size_t threads);

}  // namespace kiln::storage
