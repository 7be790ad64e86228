#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "compute/scan_input.h"
#include "model/sample.h"

namespace kiln::storage {

// Appends a directory and the payloads of its chunks to `words`, whose first word has the offset `words_before`.
// There is a sample, and their times strictly ascend.
compute::Run AppendRun(std::span<const int64_t> times_ms, std::span<const double> values, uint32_t words_before,
                       std::vector<uint64_t>& words);

// Samples of one series as chunks in memory of their own, which a scan can read as a segment. Immutable.
class PackedRun {
 public:
  // As AppendRun.
  PackedRun(std::span<const int64_t> times_ms, std::span<const double> values);

  const uint64_t* words() const { return words_.data(); }
  TimeRange times() const { return times_; }
  uint64_t bytes() const { return sizeof(*this) + words_.size() * sizeof(uint64_t); }
  // Has this run for `series`, and nothing else.
  compute::RunLookup LookupFor(uint32_t series) const;
  // Appends the samples in `range`.
  void Unpack(TimeRange range, Samples& samples) const;

 private:
  compute::Run run_;
  TimeRange times_;
  std::vector<uint64_t> words_;
};

}  // namespace kiln::storage
