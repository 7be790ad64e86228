#include "promql/host_budget.h"

#include <fmt/format.h>

#include "base/env.h"
#include "base/error.h"
#include "base/limits.h"

namespace kiln::promql {
namespace {

uint64_t DefaultBytes() {
  static const uint64_t bytes = UsableMemoryBytes() / 8;
  return bytes;
}

}  // namespace

HostBudget::HostBudget(uint64_t bytes_max)
    : budget_(bytes_max != 0 ? bytes_max : DefaultBytes(), compute::MemoryBudget::Place::kRam) {}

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
