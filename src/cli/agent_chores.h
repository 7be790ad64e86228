#pragma once

#include <memory>
#include <thread>
#include <vector>

#include "agent/sampler.h"
#include "agent/series.h"
#include "cli/command.h"
#include "power/follower.h"

namespace kiln::cli {

std::vector<Flag> ChoreFlags();

// What those flags ask for, checked.
struct ChoreOptions {
  // Throws UsageError.
  explicit ChoreOptions(const Arguments& arguments);

  std::optional<int64_t> probe_period_ms;
  int64_t probe_idle_ms = 0;
  std::optional<power::Follower::Options> power;
};

// Probes idle cards, and keeps busy ones at their power advice, each on a thread if it is asked for. Destroying it ends
// a probe, and restores the cards' settings.
class AgentChores {
 public:
  // Borrows `sampler`, and `sink`, which must be thread-safe. `labels` go on the results of probes.
  AgentChores(const ChoreOptions& options, const std::shared_ptr<const gpu::Nvml>& nvml, const agent::LabelMap& labels,
              const agent::Sampler& sampler, Sink& sink);

 private:
  std::jthread following_;
  std::jthread probing_;
};

}  // namespace kiln::cli
