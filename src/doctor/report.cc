#include "doctor/report.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/error.h"
#include "base/time.h"
#include "doctor/finding_json.h"

namespace kiln::doctor {
namespace {

void AddUsage(JsonWriter& json, const Usage& usage) {
  json.Add("gpu_hours", usage.gpu_hours);
  json.Add("energy_kwh", usage.energy_kwh);
  json.Add("cost", usage.cost);
  json.Add("energy_cost", usage.energy_cost);
  json.Add("wasted_gpu_hours", usage.wasted_gpu_hours);
  json.Add("wasted_cost", usage.wasted_cost);
}

void AddTotals(JsonWriter& json, const Totals& totals) {
  AddUsage(json, totals);
  json.Add("mean_utilization_percent", totals.mean_utilization_percent);
  json.Add("mean_power_watts", totals.mean_power_watts);
  json.Add("unmetered_gpu_hours", totals.unmetered_gpu_hours);
  json.Add("samples_set_aside", totals.samples_set_aside);
  json.Add("currency", totals.currency);
  json.Add("assumed_gpu_hour_price", totals.assumed_gpu_hour_price);
}

void AddUsageRows(JsonWriter& json, const UsageReport& usage) {
  for (size_t i = 0; i < kDimensionNames.size(); ++i) {
    json.Array(kDimensionNames[i], usage.rows[i], [&](const UsageRow& row) {
      json.Object("", [&] {
        json.Add("name", row.name);
        if (static_cast<Dimension>(i) == Dimension::kJob) json.Add("tenant", row.tenant);
        AddUsage(json, row);
      });
    });
  }
}

std::string_view BasisOf(bool is_probed) { return is_probed ? "probe" : "catalogue"; }

void AddEstimate(JsonWriter& json, const Estimate& estimate, const catalogue::Card& card) {
  json.Add("card", card.name);
  if (estimate.fits_memory) json.Add("fits_memory", *estimate.fits_memory);
  if (!estimate.reason.empty()) return json.Add("reason", estimate.reason);
  json.Add("basis", BasisOf(estimate.is_probed));
  json.AddRounded("speedup", estimate.speedup);
  json.AddRounded("gpu_hours", estimate.gpu_hours);
  json.AddRounded("cost", estimate.cost);
}

void AddRoofline(JsonWriter& json, const Roofline& line) {
  json.Add("tenant", line.tenant);
  json.Add("job", line.job);
  json.Add("host", line.host);
  json.Add("model", line.model);
  json.Add("gpus", line.gpus);
  json.AddRounded("gpu_hours", line.gpu_hours);
  json.AddRounded("cost", line.cost);
  json.AddRounded("memory_used_mib", line.memory_mib);
  json.Array("missing_fields", line.missing_fields, [&](std::string_view field) { json.Add("", field); });
  if (!line.reason.empty()) return json.Add("reason", line.reason);
  json.AddRounded("flops", line.flops());
  json.AddRounded("tensor_flops", line.tensor_flops);
  json.AddRounded("fp32_flops", line.fp32_flops);
  json.AddRounded("memory_bytes_per_second", line.memory_bytes);
  json.AddRounded("flops_per_byte", line.flops_per_byte());
  json.Add("roof", line.roof);
  json.AddRounded("share_of_roof", line.share_of_roof);
  json.Object("ceilings", [&] {
    json.Add("basis", BasisOf(line.is_probed));
    json.AddRounded("tensor_flops", line.ceilings.tensor_flops);
    json.AddRounded("fp32_flops", line.ceilings.fp32_flops);
    json.AddRounded("memory_bytes_per_second", line.ceilings.memory_bytes);
  });
}

void AddHeadroom(JsonWriter& json, const Headroom& pool, double target_load) {
  json.Add("region", pool.region);
  json.Add("model", pool.model);
  json.Add("gpus", pool.gpus);
  json.AddRounded("mean_demand", pool.mean_demand);
  json.AddRounded("p95_demand", pool.p95_demand);
  json.AddRounded("peak_demand", pool.peak_demand);
  json.AddRounded("latest_demand", pool.latest_demand);
  json.Add("target_load", target_load);
  json.Add("gpus_needed", pool.gpus_needed);
}

}  // namespace

void CheckReportOptions(const ReportOptions& options) {
  if (!(options.target_load >= 0.01 && options.target_load <= 1)) {
    throw Error(ErrorKind::kBadInput, "the target load must be a share from 0.01 to 1, such as 0.8");
  }
  if (options.card.empty() || catalogue::FindCard(options.card) != nullptr) return;
  std::vector<std::string_view> names;
  for (const catalogue::Card& card : catalogue::Cards()) names.push_back(card.name);
  throw Error(ErrorKind::kBadInput,
              fmt::format("the catalogue has no card {:?}; it has {}", options.card, fmt::join(names, ", ")));
}

Report MakeReport(const Diagnosis& diagnosis, const Settings& settings, const ReportOptions& options,
                  ThreadPool& pool) {
  CheckReportOptions(options);
  Report report = {.card = options.card.empty() ? nullptr : catalogue::FindCard(options.card),
                   .target_load = options.target_load};
  // Side by side, since each ends in a fold on one core.
  pool.ParallelFor(3, [&](size_t task) {
    if (task == 0) report.rooflines = DrawRooflines(diagnosis, settings.prices, options.probes, report.card, pool);
    if (task == 1) report.usage = AccountUsage(diagnosis, settings.prices, pool);
    if (task == 2) report.headroom = MeasureHeadroom(diagnosis, options.target_load, pool);
  });
  return report;
}

std::string ReportJson(const Diagnosis& diagnosis, const Report& report) {
  const History& history = diagnosis.history;
  const bool is_empty = history.gpus.empty();
  std::string text;
  JsonWriter json(text);
  json.Object("", [&] {
    json.Add("gpus", history.gpus.size());
    json.Add("start", is_empty ? kUnknown : Seconds(history.times.min_ms));
    json.Add("end", is_empty ? kUnknown : Seconds(history.times.max_ms));
    json.Array("findings", diagnosis.findings, [&](const Finding& finding) { AddJson(json, finding); });
    json.Object("totals", [&] { AddTotals(json, report.usage.totals); });
    json.Array("cannot_tell", diagnosis.blind_spots, [&](const BlindSpot& spot) { AddJson(json, spot); });
    json.Object("usage", [&] { AddUsageRows(json, report.usage); });
    json.Array("rooflines", report.rooflines, [&](const Roofline& line) {
      json.Object("", [&] {
        AddRoofline(json, line);
        if (line.estimate) json.Object("estimate", [&] { AddEstimate(json, *line.estimate, *report.card); });
      });
    });
    json.Array("headroom", report.headroom,
               [&](const Headroom& pool) { json.Object("", [&] { AddHeadroom(json, pool, report.target_load); }); });
    json.Add("bin_seconds", is_empty ? kUnknown : Seconds(history.grid.bin_ms));
    json.Object("effort", [&] {
      json.Add("series", diagnosis.effort.series);
      json.Add("samples", diagnosis.effort.samples);
    });
  });
  return text;
}

}  // namespace kiln::doctor
