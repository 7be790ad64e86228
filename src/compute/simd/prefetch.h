#pragma once

#include <cstdint>

#include "compute/operations.h"
#include "compute/scan_input.h"

namespace kiln::compute {

// A series has a few kilobytes in each block, and long windows read only its directory and the chunks that their edges
// cut. Walking it would wait for one cache and TLB miss after another, so this starts all of those loads at once.
void PrefetchRow(const ScanView& view, uint32_t row, const Windows& windows);

// For a row that will soon be scanned: the ends of its head's directory and of its open page.
void PrefetchHead(const ScanView& view, uint32_t row);

}  // namespace kiln::compute
