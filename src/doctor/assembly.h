#pragma once

#include <vector>

#include "doctor/episode.h"

namespace kiln::doctor {

// A stretch of one GPU's time, and the share of it that was wasted.
struct Loss {
  Span span;
  float share = 0;
  Kind kind = Kind::kIdle;
};

struct Assembly {
  std::vector<Finding> findings;
  // By GPU, ascending and disjoint. Where findings overlap, the one that loses the most has the time. Time in
  // which telemetry was frozen is listed too, and loses nothing.
  std::vector<std::vector<Loss>> losses;
};

// Joins the episodes of one job or host that tell of one thing, names the suspects of hangs, and puts a price on each.
Assembly Assemble(const Case& of, Episodes episodes);

}  // namespace kiln::doctor
