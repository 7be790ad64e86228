#pragma once

#include <cstdint>

#include "codec/column.h"

// The codec's inner loops, on the widest vectors that the CPU has. All work on whole groups of 64.
namespace kiln::codec {

inline constexpr int64_t kNotDecimal = INT64_MIN;

// Sets each decimal to value × `power`, or to kNotDecimal if dividing would not give the value's bits back.
// Returns whether all were decimals.
bool ToDecimals(const double* values, int groups, double power, int64_t* decimals);
void FromDecimals(const int64_t* decimals, int groups, double power, double* values);

struct Bounds {
  int64_t min;
  int64_t max;
};
void FindBounds(const int64_t* numbers, int groups, Bounds* bounds);

// Writes the `width` planes of (number - base) >> shift for one group.
void PackGroup(const int64_t* numbers, int64_t base, int shift, int width, uint64_t* planes);
// Gives the codes of one group, base included.
void UnpackGroup(const Group& group, int64_t* codes);

}  // namespace kiln::codec
