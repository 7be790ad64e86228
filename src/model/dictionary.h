#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

namespace kiln {

// The distinct values of one label, by code. Code 0 is the empty value, which stands for a missing label.
// It only grows and its strings never move, so any thread may read while one thread adds.
class Dictionary {
 public:
  Dictionary() { Add(""); }

  uint32_t size() const { return size_.load(std::memory_order_acquire); }
  std::string_view operator[](uint32_t code) const {
    const int level = LevelOf(code);
    return levels_[level][code - FirstCodeOf(level)];
  }

  // `value` must be new. Returns its code.
  uint32_t Add(std::string_view value) {
    const uint32_t code = size_.load(std::memory_order_relaxed);
    const int level = LevelOf(code);
    if (!levels_[level]) levels_[level] = std::make_unique<std::string[]>(size_t{1} << level);
    levels_[level][code - FirstCodeOf(level)] = value;
    size_.store(code + 1, std::memory_order_release);
    return code;
  }

 private:
  static int LevelOf(uint32_t code) { return static_cast<int>(std::bit_width(code + 1)) - 1; }
  static uint32_t FirstCodeOf(int level) { return (uint32_t{1} << level) - 1; }

  std::array<std::unique_ptr<std::string[]>, 32> levels_;  // Level n holds 2^n strings.
  std::atomic<uint32_t> size_ = 0;
};

}  // namespace kiln
