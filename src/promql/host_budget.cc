#include "promql/host_budget.h"

#include <fmt/format.h>

#include "base/env.h"
#include "base/error.h"

namespace kiln::promql {
namespace {

// Leaves room for the answer's JSON, which is about twice the size of its samples.
uint64_t DefaultBytes() {
  static const uint64_t bytes = UsableMemoryBytes() / 8;
  return bytes;
}

}  // namespace

HostBudget::HostBudget(uint64_t bytes_max) : bytes_max_(bytes_max != 0 ? bytes_max : DefaultBytes()) {}

void HostBudget::Check(uint64_t bytes, std::string_view what) const {
  if (bytes <= bytes_max_) return;
  throw Error(ErrorKind::kLimitExceeded,
              fmt::format("{} would pass the query's memory budget of {} bytes; select fewer series or less time, or "
                          "raise --query-memory",
                          what, bytes_max_));
}

}  // namespace kiln::promql
