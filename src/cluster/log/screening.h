#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "model/batch.h"
#include "model/partial_write.h"

namespace kiln::cluster {

struct ScreeningTerms {
  size_t series_bytes_max = 0;  // For a metric's name and a label key together.
  // If set, the process's limits on labels and on the future hold too.
  std::optional<int64_t> now_ms;
};

// What is left of a batch that has lost samples. It has all of the events, even those with no field left.
struct ScreenedBatch {
  Batch kept;
  PartialWrite refusal;
};

// Nothing if every sample may go to the log. Throws kBadInput if none may: for a time out of range, or a malformed
// name.
std::optional<ScreenedBatch> ScreenBatch(const Batch& batch, const ScreeningTerms& terms);

}  // namespace kiln::cluster
