#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>

#include "base/limits.h"
#include "storage/active_series.h"
#include "storage/indexed_batch.h"

namespace kiln::storage {

// Holds writes to the limits on series and on times. A series that the index has is never refused, and costs nothing
// here. What is refused leaves no trace in the index. Thread-safe.
class Admission {
 public:
  // Borrows both.
  Admission(Env& env, const Published& published) : env_(env), active_(env, published) {}

  // Calls `commit` with the samples that may be stored, if there are any, and then throws PartialWrite if there are
  // others. Throws kBadInput as IndexedBatch::From does.
  void Write(const Batch& batch, index::SeriesIndex& index, uint32_t partitions,
             const std::function<void(const IndexedBatch&)>& commit);

  // `indexed` is the number of series in the index.
  uint64_t CountActive(uint64_t indexed) { return active_.Count(indexed); }

 private:
  class Newcomers;
  struct Room {
    uint64_t series;
    Limit limit;  // That further ones pass.
  };

  // The result is to be held until the admitted series are committed.
  std::shared_ptr<void> Admit(Newcomers& newcomers, index::SeriesIndex& index);
  Room RoomFor(uint64_t wanted, const index::SeriesIndex& index);

  Env& env_;
  ActiveSeries active_;

  std::mutex adding_;  // Guards the rest, and is held while new series enter the index.
  // The allowance for new series: each uses one up, and a minute gives the whole of it back.
  double allowance_used_ = 0;
  int64_t allowance_at_ms_ = 0;
};

}  // namespace kiln::storage
