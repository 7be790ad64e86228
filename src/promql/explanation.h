#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "compute/source.h"

namespace kiln::promql {

// A stage of a query, or an operation of its plan, as it ran.
struct PlanPart {
  struct Scan {
    compute::ScanCost cost;
    std::optional<double> ceiling_bytes_per_second;
  };

  uint32_t depth = 0;
  std::string operation;
  std::string_view backend;
  double seconds = 0;  // Without those of the parts under it, except in the root.
  // Of its seconds, those spent waiting for the GPU's kernels, and for copies to or from it.
  double kernel_seconds = 0;
  double copy_seconds = 0;
  std::optional<uint64_t> series;  // Those with a value in its result, if that has series.
  std::vector<Scan> scans;         // One for each back end that read stored samples.
};

// A tree: the root is the whole query, and each part is followed by those under it.
using Explanation = std::vector<PlanPart>;

// As the API's `plan`.
std::string ExplanationJson(const Explanation& explanation);

}  // namespace kiln::promql
