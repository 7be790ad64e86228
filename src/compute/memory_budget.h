#pragma once

#include <atomic>
#include <cstdint>
#include <cstring>
#include <memory>

namespace kiln::compute {

// The bytes that one query may hold. Thread-safe.
class MemoryBudget {
 public:
  // All queries' budgets in RAM also share half of the machine's, so that together they cannot exhaust it.
  // A query that passes its default share of a device may still fit in RAM, so that throws gpu::DeviceError.
  enum class Place { kRam, kDevice, kShareOfDevice };

  MemoryBudget(uint64_t bytes_max, Place place) : bytes_max_(bytes_max), place_(place) {}

  uint64_t bytes_max() const { return bytes_max_; }

  // Charges `bytes` until the result is dropped, which may be after the budget is. Throws kLimitExceeded if they pass
  // this budget, or if other queries leave no room for them.
  std::shared_ptr<void> Reserve(uint64_t bytes) { return NewCharge(bytes); }

  // The same for `count` elements, which `allocate(bytes)` provides. Null if there are none.
  template <typename T, typename Allocate>
  std::shared_ptr<T> Charge(uint64_t count, Allocate&& allocate) {
    const std::shared_ptr<Charged> charge = NewCharge(count * sizeof(T));
    if (count > 0) charge->memory = allocate(count * sizeof(T));
    return {charge, static_cast<T*>(charge->memory.get())};
  }

 private:
  using Counter = std::shared_ptr<std::atomic<uint64_t>>;

  struct Charged {
    Charged(Counter of_query, Counter of_all, uint64_t size);
    Charged(const Charged&) = delete;
    Charged& operator=(const Charged&) = delete;
    ~Charged();

    Counter held;
    Counter held_by_all;  // May be null.
    uint64_t bytes;
    std::shared_ptr<void> memory;
  };

  std::shared_ptr<Charged> NewCharge(uint64_t bytes);

  uint64_t bytes_max_;
  Place place_;
  Counter held_ = std::make_shared<std::atomic<uint64_t>>(0);
};

// What a query may hold in RAM beside its matrices, given its limit, which is 0 by default.
uint64_t HostBytesMax(uint64_t memory_bytes_max);

// Uninitialised RAM, for MemoryBudget::Charge.
inline std::shared_ptr<void> AllocateRam(uint64_t bytes) {
  return {::operator new(bytes), [](void* memory) { ::operator delete(memory); }};
}

inline std::shared_ptr<void> CopyToRam(const void* from, uint64_t bytes) {
  auto copy = AllocateRam(bytes);
  std::memcpy(copy.get(), from, bytes);
  return copy;
}

}  // namespace kiln::compute
