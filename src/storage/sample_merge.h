#pragma once

#include <cstdint>

#include "compute/scan_input.h"
#include "model/sample.h"

namespace kiln::storage {

// Replaces `samples` with those of one row in `range`, decoded.
void ReadSamples(const compute::ScanView& view, uint32_t row, TimeRange range, Samples& samples,
                 compute::ScanCounts* counts = nullptr);

// What became of samples that were offered for storing.
struct MergeCounts {
  uint64_t added = 0;
  uint64_t repeated = 0;
  uint64_t conflicting = 0;  // Among the repeated.

  void Add(const MergeCounts& other) {
    added += other.added;
    repeated += other.repeated;
    conflicting += other.conflicting;
  }
};

// Adds `offered`, whose times ascend but may repeat, to `stored`. At each time the first value stays.
MergeCounts MergeInto(Samples& stored, const Samples& offered);

// Takes out of `offered` the samples at times that `stored` has. Both strictly ascend.
MergeCounts DropRepeats(const Samples& stored, Samples& offered);

void EraseRange(Samples& samples, TimeRange range);

// Sorts by time, keeping the order of samples with equal times.
void SortByTime(Samples& samples);

}  // namespace kiln::storage
