#pragma once

#include <absl/functional/function_ref.h>

#include <cstdint>
#include <optional>

#include "base/time.h"
#include "compute/backend.h"
#include "compute/scan_input.h"
#include "storage/options.h"
#include "tuning/crossover.h"

namespace kiln::storage {

// Asks the store's tuner, if it has one, where one query is to run and how to launch its scans, and tells it how long
// they took. The query ends when this is destroyed. Not thread-safe.
class TunedQuery {
 public:
  // Borrows `options`.
  explicit TunedQuery(const Options& options) : options_(options) {}
  TunedQuery(const TunedQuery&) = delete;
  TunedQuery& operator=(const TunedQuery&) = delete;
  ~TunedQuery();

  // At most once, before any scan.
  bool ChoosesGpu(const tuning::Crossover::Query& query);
  // `scan` runs a spec over `rows` series on `backend`, and adds to `counts`.
  compute::Matrix Scan(const compute::Backend& backend, size_t rows, compute::ScanSpec spec,
                       const compute::ScanCounts& counts,
                       absl::FunctionRef<compute::Matrix(const compute::ScanSpec&)> scan);

 private:
  const Options& options_;
  std::optional<tuning::Crossover::Query> query_;  // If it is being measured.
  tuning::Crossover::Outcome outcome_;
  Stopwatch stopwatch_;
};

}  // namespace kiln::storage
