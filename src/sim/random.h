#pragma once

#include <cstdint>

namespace kiln::sim {

// 64 random bits for each `counter` of a `stream`, in any order: the SplitMix64 generator.
constexpr uint64_t Draw(uint64_t stream, uint64_t counter) {
  uint64_t bits = stream + (counter + 1) * 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

// From `low` to `high`, both included, by the upper half of `bits`. The two are less than 2^32 apart.
constexpr int64_t Uniform(uint64_t bits, int64_t low, int64_t high) {
  return low + static_cast<int64_t>(((bits >> 32) * static_cast<uint64_t>(high - low + 1)) >> 32);
}

// Within `reach` of zero and likelier near it, by the upper half of `bits`.
constexpr int64_t Triangular(uint64_t bits, int64_t reach) {
  return ((static_cast<int64_t>(bits >> 48) - static_cast<int64_t>((bits >> 32) & 0xffff)) * reach) / 0x10000;
}

}  // namespace kiln::sim
