#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "doctor/finding.h"
#include "doctor/history.h"
#include "doctor/settings.h"

// What the rules share.
namespace kiln::doctor {

// One GPU in some of its bins.
struct Stint {
  uint32_t gpu = 0;
  Span span;
};

// What a rule found on one GPU. Episodes that belong together become one finding.
struct Episode {
  Verdict verdict;
  Stint where;
  Origin shown;     // The series that show it.
  double lost = 0;  // The share of the time that it wastes, on its own GPU and on those that it slows.
  std::shared_ptr<const std::vector<Stint>> slowed;
  bool is_suspect = false;
  std::optional<std::string> absent_index;  // The episode is of this GPU, which was never seen beside `where`.
};
using Episodes = std::vector<Episode>;

// It borrows what it is made of.
struct Case {
  const History& history;
  const Settings& settings;
  const Thresholds& limits = settings.thresholds;

  // The least duration, in bins.
  uint32_t Lasting(const Gpu& gpu) const {
    return std::max(history.grid.BinsIn(settings.min_duration_ms), 2 * gpu.spacing);
  }
  // How long a break may be that does not end a condition.
  uint32_t Bridge(const Gpu& gpu) const { return std::max(Lasting(gpu) / 5, gpu.spacing); }
  // One sample shows nothing that lasts, however long it stands.
  bool Lasts(const Gpu& gpu, Span span) const {
    const TimeRange times = history.TimesOf(gpu, span);
    return span.size() > gpu.spacing && times.max_ms - times.min_ms >= settings.min_duration_ms;
  }

  // The runs that last, and in most of whose bins `holds(bin)`. Where a bridged run is too thin, its solid parts count.
  template <typename Holds>
  std::vector<Span> LastingRuns(const Gpu& gpu, Span within, Holds&& holds) const {
    std::vector<Span> lasting;
    for (const Span run : RunsWhere(within, Bridge(gpu), holds)) {
      if (!Lasts(gpu, run)) continue;
      std::vector<Span> parts = RunsWhere(run, 0, holds);
      uint64_t held = 0;
      for (const Span part : parts) held += part.size();
      if (3 * held >= 2 * uint64_t{run.size()}) parts = {run};
      std::ranges::copy_if(parts, std::back_inserter(lasting), [&](Span part) { return Lasts(gpu, part); });
    }
    return lasting;
  }
};

// Each rule is in the file of its name. Those of one GPU may run side by side.

// The GPU's workload conditions, and the times in which its telemetry stood still.
void FindWorkload(const Case& of, uint32_t gpu, Episodes& found);
void FindLeaks(const Case& of, Stint within, Episodes& found);
// XIDs, errors of memory and links, and bad samples.
void FindIncidents(const Case& of, uint32_t gpu, Episodes& found);

// GPUs that should behave alike. They are of one model.
struct PeerGroup {
  std::vector<Stint> members;
  bool is_job = false;  // Or else a host.
};
std::vector<PeerGroup> JobsOf(const History& history);
std::vector<PeerGroup> HostsOf(const History& history);

void FindStragglers(const Case& of, const PeerGroup& peers, Episodes& found);
void FindThrottling(const Case& of, const PeerGroup& host, Episodes& found);
// `sees_whole_hosts` is false if a selector may have left some GPUs of a host out.
void FindMissingGpus(const Case& of, std::span<const PeerGroup> hosts, bool sees_whole_hosts, Episodes& found);

}  // namespace kiln::doctor
