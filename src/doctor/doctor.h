#pragma once

#include <vector>

#include "base/thread_pool.h"
#include "compute/source.h"
#include "doctor/assembly.h"
#include "doctor/finding.h"
#include "doctor/history_reader.h"
#include "doctor/settings.h"

// Says which GPUs are wasted, hung, slow or failing. docs/doctor.md describes the rules.
namespace kiln::doctor {

struct Request {
  Scope scope;
  Settings settings;
  compute::QueryLimits limits;
};

// Needs nothing of its source.
struct Diagnosis {
  History history;
  std::vector<Finding> findings;          // The most money lost first, and then the gravest.
  std::vector<std::vector<Loss>> losses;  // As in Assembly.
  std::vector<BlindSpot> blind_spots;
  Effort effort;
  double seconds = 0;
};

// Thread-safe. Throws what the source's scans throw; work that the GPU cannot finish is done again on the CPU.
Diagnosis Examine(compute::Source& source, const Request& request, ThreadPool& pool);

}  // namespace kiln::doctor
