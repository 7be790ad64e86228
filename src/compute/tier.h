#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace kiln::compute {

// Where a sample lies: not yet in a block; in a block copied to HBM; in one kept in RAM; only on disk.
enum class Tier : uint8_t { kHead, kHot, kWarm, kCold };

inline constexpr size_t kTiers = 4;
inline constexpr std::array<std::string_view, kTiers> kTierNames = {"head", "hot", "warm", "cold"};

}  // namespace kiln::compute
