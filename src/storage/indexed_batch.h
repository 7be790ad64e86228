#pragma once

#include <cstdint>
#include <vector>

#include "index/series_index.h"
#include "model/batch.h"

namespace kiln::storage {

// A batch whose text has been replaced by the index's numbers. Every event has a field.
struct IndexedBatch {
  // Throws kBadInput for a time beyond kTimeMsMax.
  static IndexedBatch From(const Batch& batch, index::SeriesIndex& index, uint32_t partitions);
  // The same, but it adds nothing to the index: what that lacks is numbered index::kNotIndexed.
  static IndexedBatch Find(const Batch& batch, const index::SeriesIndex& index, uint32_t partitions);

  void EndEvent(uint32_t partition, int64_t time_ms) {
    event_partitions.push_back(static_cast<uint8_t>(partition));
    event_times_ms.push_back(time_ms);
    event_ends.push_back(static_cast<uint32_t>(field_keys.size()));
  }

  std::vector<uint8_t> event_partitions;
  std::vector<int64_t> event_times_ms;
  std::vector<uint32_t> event_ends;
  std::vector<index::SeriesKey> field_keys;
  std::vector<uint32_t> field_series;
  std::vector<double> field_values;
};

// Throws kBadInput if `time_ms` is beyond kTimeMsMax.
void CheckSampleTime(int64_t time_ms);

}  // namespace kiln::storage
