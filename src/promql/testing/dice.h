#pragma once

#include <cstdint>
#include <initializer_list>
#include <random>

namespace kiln::promql {

// Seeded choices.
class Dice {
 public:
  explicit Dice(uint64_t seed) : random_(seed) {}

  // Both ends are included.
  int64_t Between(int64_t least, int64_t most) { return least + static_cast<int64_t>(random_() % (most - least + 1)); }
  bool OneIn(int64_t chances) { return Between(1, chances) == 1; }
  // From [0, 1), with all 53 bits random.
  double Fraction() { return static_cast<double>(random_() >> 11) * 0x1p-53; }

  template <typename T>
  T Pick(std::initializer_list<T> choices) {
    return choices.begin()[random_() % choices.size()];
  }

 private:
  std::mt19937_64 random_;
};

}  // namespace kiln::promql
