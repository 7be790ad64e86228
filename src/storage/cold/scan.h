#pragma once

#include <cstdint>

#include "base/interrupt.h"
#include "base/thread_pool.h"
#include "compute/backend.h"
#include "compute/scan_input.h"
#include "storage/cold/reader.h"
#include "storage/cold/selection.h"

namespace kiln::storage {

// Reads rows that have samples both in Parquet and in blocks or the head. Where both have one at the same time, the one
// in Parquet came first and stays. It borrows what it is made of.
struct ColdScan {
  ColdReader& reader;
  ThreadPool& pool;
  const Interrupt& interrupt;
  const ColdSelection& cold;  // Its series are the first rows.
  compute::ScanInput native;  // All rows, in RAM. The blocks that will be read are verified.

  // Takes as many rows at a time as its share of RAM holds, and waits while other scans have that.
  compute::Matrix Scan(compute::Backend& cpu, const compute::ScanSpec& spec, compute::ScanCounts& counts) const;
  // Replaces `samples` with those of one row in `range`.
  void ReadSamples(uint32_t row, TimeRange range, Samples& samples, compute::ScanCounts& counts) const;
};

}  // namespace kiln::storage
