#pragma once

#include <optional>
#include <string_view>

namespace kiln::catalogue {

// The factor 10^decimal * 2^binary.
struct Scale {
  int decimal = 0;
  int binary = 0;

  // Moves the decimal point of the value's shortest digits, so 0.7 % is the ratio 0.007 and not 0.006999999999999999.
  double Apply(double value) const;
};

// Letter case is ignored. Empty if the two differ and either is unknown, or they measure different things.
// GPU tools write MB for a memory size that is in MiB, so it is read as that; MB/s is a million bytes a second.
std::optional<Scale> ScaleBetween(std::string_view from, std::string_view to);

}  // namespace kiln::catalogue
