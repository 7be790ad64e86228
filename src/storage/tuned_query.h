#pragma once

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
  // As Backend::Scan.
  compute::Matrix Scan(compute::Backend& backend, const compute::ScanInput& input, compute::ScanSpec spec,
                       compute::ScanCounts& counts);

 private:
  const Options& options_;
  std::optional<tuning::Crossover::Query> query_;  // If it is being measured.
  tuning::Crossover::Outcome outcome_;
  Stopwatch stopwatch_;
};

}  // namespace kiln::storage
