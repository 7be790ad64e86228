#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "gpu/nvml.h"
#include "model/batch.h"

namespace kiln::agent {

inline constexpr int64_t kIntervalMsMin = 100;

struct SamplerOptions {
  int64_t interval_ms = 1000;
  // On every series. `Hostname` is this machine's unless it is given here, and an empty value leaves it out.
  std::map<std::string, std::string> labels;
  // NVML's indexes of the cards to read. Empty for all.
  std::vector<unsigned> cards;
  // Whether to read processes, and label series with the job or pod that owns them.
  bool finds_owners = true;
  // Under it lie the host's `proc` and `var/log/pods`.
  std::filesystem::path host_root = "/";
  // The share of a core that NVML's calls may take for each card. Costly readings are made less often to keep to it.
  double core_share = 0.012;
  // A card that has not answered for this long is reported as stuck.
  int64_t stuck_ms = 5000;
  // Whether Stop writes stale markers. Not for a program that is likely to be started again, and go on.
  bool ends_series_at_stop = true;
};

// `labels`, with this machine's name as `Hostname` unless they have one.
std::map<std::string, std::string> WithHostname(std::map<std::string, std::string> labels);
// Throws kBadInput if a label is malformed, or is one that the sampler sets itself.
void CheckLabels(const SamplerOptions& options);

// Reads every card on a thread of its own, and writes the series of docs/agent.md to a sink: one batch for each
// interval, from one thread, stamped with multiples of the interval. A series that ends gets a stale marker.
// Thread-safe.
class Sampler {
 public:
  // Starts at once. Borrows `sink`, which may be null; what it throws is logged, and that batch is lost.
  // Throws kUnavailable if there is no card, and as CheckLabels does.
  Sampler(std::shared_ptr<const gpu::Nvml> nvml, SamplerOptions options, Sink* sink);
  ~Sampler();

  // The newest value of every series that has not ended, at the time of the last interval. Empty before the first.
  Batch Latest() const;

  // Writes what has been read. Once it returns the sink is not used again. It waits only briefly for a stuck card.
  void Stop();

 private:
  class Collector;
  std::unique_ptr<Collector> collector_;
};

}  // namespace kiln::agent
