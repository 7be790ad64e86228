#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <cstdint>
#include <memory>
#include <utility>

namespace kiln {

// A list that only grows and whose elements never move, so that any thread may read them while one thread adds more.
template <typename T>
class StableVector {
 public:
  uint32_t size() const { return size_.load(std::memory_order_acquire); }
  const T& operator[](uint32_t index) const {
    const int level = LevelOf(index);
    return levels_[level][index - FirstOf(level)];
  }

  // Returns its index.
  uint32_t Add(T element) {
    const uint32_t index = size_.load(std::memory_order_relaxed);
    const int level = LevelOf(index);
    if (!levels_[level]) levels_[level] = std::make_unique_for_overwrite<T[]>(size_t{1} << level);
    levels_[level][index - FirstOf(level)] = std::move(element);
    size_.store(index + 1, std::memory_order_release);
    return index;
  }

 private:
  static int LevelOf(uint32_t index) { return static_cast<int>(std::bit_width(index + 1)) - 1; }
  static uint32_t FirstOf(int level) { return (uint32_t{1} << level) - 1; }

  std::array<std::unique_ptr<T[]>, 32> levels_;  // Level n holds 2^n elements.
  std::atomic<uint32_t> size_ = 0;
};

}  // namespace kiln
