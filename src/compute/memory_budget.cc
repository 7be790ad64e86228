#include "compute/memory_budget.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/env.h"
#include "base/error.h"
#include "base/limits.h"
#include "gpu/device.h"

namespace kiln::compute {

MemoryBudget::Charged::Charged(Counter of_query, Counter of_all, uint64_t size)
    : held(std::move(of_query)), held_by_all(std::move(of_all)), bytes(size) {
  *held += bytes;
  if (held_by_all) *held_by_all += bytes;
}

MemoryBudget::Charged::~Charged() {
  *held -= bytes;
  if (held_by_all) *held_by_all -= bytes;
}

std::shared_ptr<MemoryBudget::Charged> MemoryBudget::NewCharge(uint64_t bytes) {
  // A small query is answered however full the others have made the RAM.
  constexpr uint64_t kAlwaysGrantedBytes = 16 << 20;
  static const Counter kInRam = std::make_shared<std::atomic<uint64_t>>(0);
  static const uint64_t kRamBytesMax = UsableMemoryBytes() / 2;

  // What is refused outright must not count against the others even for a moment.
  const bool is_shared = place_ == Place::kRam && bytes <= bytes_max_;
  auto charge = std::make_shared<Charged>(held_, is_shared ? kInRam : nullptr, bytes);
  const uint64_t held = *held_;
  if (held > bytes_max_ && place_ == Place::kShareOfDevice) {
    throw gpu::DeviceError(
        fmt::format("query needs at least {} bytes of the GPU's memory, and its share is {}", held, bytes_max_));
  }
  if (held > bytes_max_) {
    throw Error(ErrorKind::kLimitExceeded,
                fmt::format("query needs at least {} bytes of memory, limit is {}; select fewer series, use a longer "
                            "step or {}",
                            held, bytes_max_, NoteRefusal(Limit::kQueryMemoryBytes)));
  }
  // A query has two budgets in RAM, and alone it may fill both.
  if (is_shared && held > kAlwaysGrantedBytes && *kInRam / 2 > std::max(kRamBytesMax / 2, bytes_max_)) {
    NoteRefusal(Limit::kQueryMemoryBytes);
    throw Error(ErrorKind::kLimitExceeded,
                "the queries now running would together need over half of the RAM; try again, or lower --query-memory "
                "or --query.max-concurrency");
  }
  return charge;
}

uint64_t HostBytesMax(uint64_t memory_bytes_max) {
  static const uint64_t kDefaultBytes = UsableMemoryBytes() / 8;
  return memory_bytes_max == 0 ? kDefaultBytes : memory_bytes_max;
}

}  // namespace kiln::compute
