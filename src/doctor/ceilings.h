#pragma once

#include <array>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "doctor/doctor.h"

namespace kiln::doctor {

// What one card can do in a second. Any may be unknown.
struct Ceilings {
  double tensor_flops = kUnknown;
  double fp32_flops = kUnknown;
  double memory_bytes = kUnknown;

  static Ceilings Nominal(const catalogue::Card& card) {
    return {card.tensor_flops, card.fp32_flops, card.memory_bytes};
  }
};
inline constexpr std::array kEachCeiling = {&Ceilings::tensor_flops, &Ceilings::fp32_flops, &Ceilings::memory_bytes};

// Its ceilings are all known and positive.
struct Probe {
  std::string uuid;
  std::string model;
  Ceilings ceilings;
};

// Each card's latest results of `kiln probe`, from 30 days before the request's range to its end, whatever its
// selector. Throws what the source's scans throw.
std::vector<Probe> ReadProbes(compute::Source& source, const Request& request);

// Each method gives null if there is no such probe.
class ProbedCeilings {
 public:
  explicit ProbedCeilings(std::span<const Probe> probes);

  // The median of the cards of that model.
  const Ceilings* Of(const catalogue::Card* card) const;
  // Its own, or else its model's.
  const Ceilings* Of(const Gpu& gpu) const;

 private:
  std::map<std::string, Ceilings> by_uuid_;
  std::map<const catalogue::Card*, Ceilings> by_card_;
};

}  // namespace kiln::doctor
