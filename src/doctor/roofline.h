#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/thread_pool.h"
#include "doctor/ceilings.h"
#include "doctor/doctor.h"

namespace kiln::doctor {

// The same work on as many cards of another model.
struct Estimate {
  std::string reason;  // Why there are no figures, or else empty.
  double speedup = kUnknown;
  double gpu_hours = kUnknown;
  double cost = kUnknown;
  std::optional<bool> fits_memory;
  bool is_probed = false;  // It rests on probes of both cards, and not on the catalogue.
};

// One job on one model of card, without the time in which it was found idle, hung or frozen. Rates are means for one
// GPU.
struct Roofline {
  std::string tenant;
  std::string job;
  std::string host;  // Only where no job is known.
  std::string model;
  size_t gpus = 0;
  double gpu_hours = 0;
  double cost = 0;
  double memory_mib = kUnknown;  // The most that one GPU held.

  std::vector<std::string_view> missing_fields;
  std::string reason;  // Why the rest is unknown, or else empty.
  double tensor_flops = kUnknown;
  double fp32_flops = kUnknown;
  double memory_bytes = kUnknown;
  Ceilings ceilings;
  bool is_probed = false;
  std::string_view roof;  // The nearest: "tensor", "fp32" or "memory". Empty if it used none of them.
  double share_of_roof = kUnknown;
  std::optional<Estimate> estimate;

  double flops() const { return tensor_flops + KnownOr(fp32_flops, 0); }
  double flops_per_byte() const { return flops() / memory_bytes; }
};

// The dearest first. With `other`, each has an estimate for that card.
std::vector<Roofline> DrawRooflines(const Diagnosis& diagnosis, const Prices& prices, std::span<const Probe> probes,
                                    const catalogue::Card* other, ThreadPool& pool);

}  // namespace kiln::doctor
