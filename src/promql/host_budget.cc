#include "promql/host_budget.h"

#include <fmt/format.h>

#include "base/error.h"
#include "base/limits.h"

namespace kiln::promql {

HostBudget::HostBudget(uint64_t bytes_max)
    : budget_(compute::HostBytesMax(bytes_max), compute::MemoryBudget::Place::kRam) {}

void HostBudget::Check(uint64_t bytes, std::string_view what) const {
  if (HasRoomFor(bytes)) return;
  throw Error(
      ErrorKind::kLimitExceeded,
      fmt::format("{} would pass the query's memory budget of {} bytes; select fewer series or less time, or {}", what,
                  budget_.bytes_max(), NoteRefusal(Limit::kQueryMemoryBytes)));
}

void HostBudget::Hold(uint64_t bytes, std::string_view what) {
  Check(bytes, what);
  held_.push_back(budget_.Reserve(bytes));
  held_bytes_ += bytes;
}

}  // namespace kiln::promql
