#include "cli/doctor_series.h"

#include <algorithm>
#include <array>
#include <vector>

#include "doctor/report.h"

namespace kiln::cli {
namespace {

// It has room for several conditions of the least duration.
int64_t ExaminedMs(const doctor::Settings& settings) { return std::max(kHourMs, 6 * settings.min_duration_ms); }

// All have the same `job`, since the store lists its own series by that label.
void AddOwnSample(rules::Output& output, std::string_view metric, std::vector<Label> labels, double value) {
  std::erase_if(labels, [](const Label& label) { return label.value.empty(); });
  labels.push_back({"job", "kiln"});
  if (doctor::IsKnown(value)) output.Add(metric, labels, value);
}

// An incident may be over in a moment, so it stands for a while, for alerts to see it.
bool IsCurrent(const doctor::Finding& finding, int64_t since_ms) {
  const bool is_incident = !doctor::MustLast(finding.verdict.kind) && !finding.verdict.is_resolved.has_value();
  return finding.times.max_ms >= since_ms && (finding.is_ongoing || is_incident);
}

void AddFindings(const doctor::Diagnosis& diagnosis, int64_t since_ms, rules::Output& output) {
  std::array<double, doctor::kKindNames.size()> counts = {};
  std::array<double, doctor::kKindNames.size()> hourly_costs = {};
  for (const doctor::Finding& finding : diagnosis.findings) {
    if (!IsCurrent(finding, since_ms)) continue;
    const doctor::Verdict& verdict = finding.verdict;
    const int64_t length_ms = std::max<int64_t>(finding.times.max_ms - finding.times.min_ms, 1);
    ++counts[static_cast<size_t>(verdict.kind)];
    hourly_costs[static_cast<size_t>(verdict.kind)] += finding.cost * kHourMs / static_cast<double>(length_ms);
    const doctor::Owner owner = finding.owners.empty() ? doctor::Owner() : finding.owners.front();
    for (const doctor::GpuName& gpu : finding.gpus.empty() ? std::vector<doctor::GpuName>(1) : finding.gpus) {
      AddOwnSample(output, "kiln_doctor_finding",
                   {{"kind", NameOf(verdict.kind)},
                    {"severity", NameOf(verdict.severity)},
                    {"cause", verdict.cause},
                    {"Hostname", gpu.host},
                    {"gpu", gpu.index},
                    {"UUID", gpu.uuid},
                    {"tenant", owner.tenant},
                    {"workload", owner.job}},
                   1);
    }
  }
  for (size_t kind = 0; kind < counts.size(); ++kind) {
    const Label label = {"kind", doctor::kKindNames[kind]};
    AddOwnSample(output, "kiln_doctor_findings", {label}, counts[kind]);
    AddOwnSample(output, "kiln_doctor_wasted_cost_per_hour", {label}, hourly_costs[kind]);
    double blind_gpus = 0;
    for (const doctor::BlindSpot& spot : diagnosis.blind_spots) {
      if (static_cast<size_t>(spot.kind) == kind) blind_gpus = std::max(blind_gpus, static_cast<double>(spot.gpus));
    }
    AddOwnSample(output, "kiln_doctor_cannot_tell_gpus", {label}, blind_gpus);
  }
}

void AddDemand(const doctor::Diagnosis& diagnosis, int64_t since_ms, ThreadPool& pool, rules::Output& output) {
  for (const doctor::Headroom& room : MeasureHeadroom(diagnosis, doctor::ReportOptions().target_load, pool)) {
    const auto reporting = std::ranges::count_if(diagnosis.history.gpus, [&](const doctor::Gpu& gpu) {
      return gpu.times.max_ms >= since_ms && gpu.region == room.region && gpu.model == room.model;
    });
    if (reporting == 0) continue;
    const std::vector<Label> labels = {{"region", room.region}, {"model", room.model}};
    AddOwnSample(output, "kiln_doctor_pool_gpus", labels, static_cast<double>(reporting));
    AddOwnSample(output, "kiln_doctor_pool_demand_gpus", labels, room.latest_demand);
    AddOwnSample(output, "kiln_doctor_pool_needed_gpus", labels, room.gpus_needed);
  }
}

}  // namespace

PeriodicWriter::Fill DoctorSeries(compute::Source& source, const server::ApiOptions& options, int64_t interval_ms) {
  return [&source, &options, interval_ms](int64_t time_ms, const std::stop_token& stop, rules::Output& output) {
    const Interrupt interrupt(options.query_timeout_ms, [stop] { return stop.stop_requested(); });
    const doctor::Request request = {{{time_ms - ExaminedMs(*options.doctor), time_ms}},
                                     *options.doctor,
                                     {options.query_memory_bytes_max, interrupt}};
    // Half of the cores are left to queries and writes.
    ThreadPool pool(std::max<size_t>((options.threads == 0 ? UsableCores() : options.threads) / 2, 1));
    const doctor::Diagnosis diagnosis = Examine(source, request, pool);
    const int64_t since_ms = time_ms - std::max(options.lookback_ms, 2 * interval_ms);
    if (diagnosis.history.times.max_ms < since_ms) return;
    AddFindings(diagnosis, since_ms, output);
    AddDemand(diagnosis, since_ms, pool, output);
  };
}

}  // namespace kiln::cli
