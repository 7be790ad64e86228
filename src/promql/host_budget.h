#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "compute/memory_budget.h"

namespace kiln::promql {

// Bounds what a query holds in RAM beside its matrices, which the back end bounds.
class HostBudget {
 public:
  // 0 takes a share of the RAM.
  explicit HostBudget(uint64_t bytes_max);

  bool HasRoomFor(uint64_t bytes) const { return held_bytes_ + bytes <= budget_.bytes_max(); }
  // Throws kLimitExceeded if `what` needs more than is left.
  void Check(uint64_t bytes, std::string_view what) const;
  // The same, and the bytes stay taken for as long as the budget lives.
  void Hold(uint64_t bytes, std::string_view what);

 private:
  compute::MemoryBudget budget_;
  uint64_t held_bytes_ = 0;
  std::vector<std::shared_ptr<void>> held_;
};

}  // namespace kiln::promql
