#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>

#include "base/error.h"

namespace kiln::compute {

// The bytes that one query may hold in matrices and scratch. Thread-safe.
class MemoryBudget {
 public:
  explicit MemoryBudget(uint64_t bytes_max) : bytes_max_(bytes_max) {}

  uint64_t bytes_max() const { return bytes_max_; }

  // Charges `count` elements until the pointer from `allocate(bytes)` is dropped, which may be after the budget is.
  template <typename T, typename Allocate>
  std::shared_ptr<T> Charge(uint64_t count, Allocate&& allocate) {
    const uint64_t bytes = count * sizeof(T);
    const auto charge = std::make_shared<Charged>(held_, bytes);
    if (const uint64_t held = held_->load(); held > bytes_max_) {
      throw Error(ErrorKind::kLimitExceeded, "query needs at least " + std::to_string(held) +
                                                 " bytes of memory, limit is " + std::to_string(bytes_max_) +
                                                 "; select fewer series, use a longer step or raise --query-memory");
    }
    if (bytes > 0) charge->memory = allocate(bytes);
    return {charge, static_cast<T*>(charge->memory.get())};
  }

 private:
  using Counter = std::shared_ptr<std::atomic<uint64_t>>;

  struct Charged {
    Charged(Counter counter, uint64_t size) : held(std::move(counter)), bytes(size) { *held += bytes; }
    Charged(const Charged&) = delete;
    Charged& operator=(const Charged&) = delete;
    ~Charged() { *held -= bytes; }

    Counter held;
    uint64_t bytes;
    std::shared_ptr<void> memory;
  };

  uint64_t bytes_max_;
  Counter held_ = std::make_shared<std::atomic<uint64_t>>(0);
};

// Uninitialised RAM, for MemoryBudget::Charge.
inline std::shared_ptr<void> AllocateRam(uint64_t bytes) {
  return {::operator new(bytes), [](void* memory) { ::operator delete(memory); }};
}

}  // namespace kiln::compute
