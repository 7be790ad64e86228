#pragma once

#include <cstdint>

#include "compute/operations.h"
#include "compute/scan_input.h"
#include "storage/cold/selection.h"

namespace kiln::storage {

// About how many bytes of blocks and the head a scan needs: the directory entries of the chunks that its windows reach,
// and those parts of their payloads for which the entries do not answer. Counting in the scan itself would slow it, so
// this walks the directories of a few hundred rows, and scales up. `input` lies in RAM, and its blocks are verified.
uint64_t EstimateScanBytes(const compute::ScanInput& input, compute::WindowFunction function,
                           const compute::Windows& windows);

// The same for the runs of `selected` that reach into `range`, at the cold tier's mean size of a sample.
uint64_t EstimateParquetBytes(const ColdSelection& selected, const ColdVersion& cold, TimeRange range);

}  // namespace kiln::storage
