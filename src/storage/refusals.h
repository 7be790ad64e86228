#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/limits.h"
#include "index/series_index.h"
#include "model/batch.h"
#include "model/partial_write.h"

namespace kiln::storage {

// Gathers the samples of one batch that limits keep out, and puts that into words. Not thread-safe.
class Refusals {
 public:
  // Borrows both.
  Refusals(const Batch& batch, const index::SeriesIndex& index) : batch_(batch), index_(index) {}

  // In the order of the batch.
  void Add(Limit limit, uint32_t event, uint32_t field);
  bool empty() const { return losses_.empty(); }
  // Counts them for the metric too.
  PartialWrite Finish();

 private:
  struct Cause {
    Limit limit;
    uint32_t first_event;
    uint32_t first_field;
    uint64_t samples = 0;
  };

  std::string Explain(uint32_t cause) const;
  std::string LabelsToBlame(uint32_t cause) const;

  const Batch& batch_;
  const index::SeriesIndex& index_;
  std::vector<Cause> causes_;
  std::vector<PartialWrite::Loss> losses_;
};

}  // namespace kiln::storage
