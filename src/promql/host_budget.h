#pragma once

#include <cstdint>
#include <string_view>

namespace kiln::promql {

// Bounds what a query holds in RAM beside its matrices, which the back end bounds.
class HostBudget {
 public:
  // 0 takes a share of the RAM.
  explicit HostBudget(uint64_t bytes_max);

  // Throws kLimitExceeded if `what` needs more than the budget.
  void Check(uint64_t bytes, std::string_view what) const;

 private:
  uint64_t bytes_max_;
};

}  // namespace kiln::promql
