#include "doctor/doctor.h"

#include <algorithm>
#include <tuple>

#include "base/time.h"
#include "doctor/blind_spots.h"
#include "doctor/regressions.h"
#include "doctor/series_labels.h"
#include "promql/engine.h"

namespace kiln::doctor {
namespace {

Episodes FindEpisodes(const Case& of, const Request& request, ThreadPool& pool) {
  const std::vector<PeerGroup> jobs = JobsOf(of.history);
  const std::vector<PeerGroup> hosts = HostsOf(of.history);
  const size_t gpus = of.history.gpus.size();
  std::vector<Episodes> found(jobs.size() + hosts.size() + gpus + 1);
  pool.ParallelFor(found.size(), [&](size_t task) {
    request.limits.interrupt.Check();
    // The longest tasks first.
    size_t i = task;
    if (i-- == 0) {
      const LabelReader labels(request.settings.labels);
      const auto splits = [&](const Matcher& matcher) { return labels.SplitsHosts(matcher.name()); };
      return FindMissingGpus(of, hosts, std::ranges::none_of(request.scope.selector, splits), found[task]);
    }
    if (i < jobs.size()) return FindStragglers(of, jobs[i], found[task]);
    if (i -= jobs.size(); i < hosts.size()) return FindThrottling(of, hosts[i], found[task]);
    FindWorkload(of, i - hosts.size(), found[task]);
    FindIncidents(of, i - hosts.size(), found[task]);
  });
  Episodes all;
  for (Episodes& part : found) std::ranges::move(part, std::back_inserter(all));
  return all;
}

}  // namespace

Diagnosis Examine(compute::Source& source, const Request& request, ThreadPool& pool) {
  const Stopwatch stopwatch;
  Diagnosis diagnosis;
  Regressions regressions;
  promql::WithFailover([&](bool cpu_only) {
    compute::QueryLimits limits = request.limits;
    limits.cpu_only |= cpu_only;
    // Side by side, since each spends much of its time on one core.
    pool.ParallelFor(2, [&](size_t task) {
      if (task == 1) {
        regressions = FindRegressions(source, request, limits, pool);
        return;
      }
      diagnosis.history = ReadHistory(source, request.scope, request.settings, limits, pool, diagnosis.effort);
      diagnosis.effort.seconds = stopwatch.Seconds();
    });
  });
  const Case of = {diagnosis.history, request.settings};
  Assembly assembly = Assemble(of, FindEpisodes(of, request, pool));
  diagnosis.findings = std::move(assembly.findings);
  diagnosis.losses = std::move(assembly.losses);
  diagnosis.blind_spots = FindBlindSpots(of);
  std::ranges::move(regressions.findings, std::back_inserter(diagnosis.findings));
  std::ranges::move(regressions.blind_spots, std::back_inserter(diagnosis.blind_spots));
  std::ranges::stable_sort(diagnosis.findings, {}, [](const Finding& finding) {
    return std::tuple(-finding.cost, -static_cast<int>(finding.verdict.severity), finding.times.min_ms);
  });
  diagnosis.seconds = stopwatch.Seconds();
  return diagnosis;
}

}  // namespace kiln::doctor
