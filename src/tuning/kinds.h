#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <unordered_map>
#include <utility>
#include <vector>

// What is learned of some work holds only for work like it, so work is sorted into kinds.
namespace kiln::tuning {

// A hash of what decides the cost of some work.
class Kind {
 public:
  Kind() = default;
  explicit Kind(uint64_t hash) : hash_(hash) {}

  Kind& Add(uint64_t fact) {
    hash_ = (std::rotl(hash_, 27) ^ fact) * 0x9e3779b97f4a7c15 + 1;
    return *this;
  }
  // Sizes that share their two leading bits count as one.
  Kind& AddSize(uint64_t size) {
    const int dropped_bits = std::max(static_cast<int>(std::bit_width(size)) - 2, 0);
    return Add(size >> dropped_bits << dropped_bits);
  }

  uint64_t hash() const { return hash_; }

 private:
  uint64_t hash_ = 1;
};

// Keeps an entry for each of the kinds that were used last. Not thread-safe.
template <typename Entry>
class KindTable {
 public:
  static constexpr size_t kKindsMax = 1024;

  // `make()` gives the entry of a new kind.
  template <typename Make>
  Entry& Use(Kind kind, Make&& make) {
    auto found = slots_.find(kind.hash());
    if (found == slots_.end()) {
      if (slots_.size() == kKindsMax) ForgetHalf();
      found = slots_.emplace(kind.hash(), Slot{make()}).first;
    }
    found->second.used_at = ++uses_;
    return found->second.entry;
  }

  // Null if it has been forgotten.
  Entry* Find(Kind kind) {
    const auto found = slots_.find(kind.hash());
    return found == slots_.end() ? nullptr : &found->second.entry;
  }

  // The latest first.
  std::vector<const Entry*> Latest(size_t count) const {
    std::vector<const Entry*> entries;
    for (const Slot* slot : ByLastUse()) {
      if (entries.size() < count) entries.push_back(&slot->entry);
    }
    return entries;
  }

 private:
  struct Slot {
    Entry entry;
    uint64_t used_at = 0;
  };

  std::vector<const Slot*> ByLastUse() const {
    std::vector<const Slot*> sorted;
    sorted.reserve(slots_.size());
    for (const auto& [hash, slot] : slots_) sorted.push_back(&slot);
    std::ranges::sort(sorted, std::greater(), &Slot::used_at);
    return sorted;
  }

  void ForgetHalf() {
    const uint64_t last_forgotten = ByLastUse()[kKindsMax / 2]->used_at;
    std::erase_if(slots_, [&](const auto& slot) { return slot.second.used_at <= last_forgotten; });
  }

  std::unordered_map<uint64_t, Slot> slots_;
  uint64_t uses_ = 0;
};

}  // namespace kiln::tuning
