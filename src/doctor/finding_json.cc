#include "doctor/finding_json.h"

#include <set>

#include "base/time.h"

namespace kiln::doctor {
namespace {

void AddGpu(JsonWriter& json, std::string_view key, const GpuName& gpu) {
  json.Object(key, [&] {
    json.Add("host", gpu.host);
    json.Add("gpu", gpu.index);
    json.Add("uuid", gpu.uuid);
  });
}

// The tenant and job with the largest part, and the pods of all.
void AddOwner(JsonWriter& json, const std::vector<Owner>& owners) {
  std::set<std::string_view> pods;
  for (const Owner& owner : owners) {
    if (!owner.pod.empty()) pods.insert(owner.pod);
  }
  json.Object("owner", [&] {
    json.Add("tenant", owners.empty() ? "" : owners.front().tenant);
    json.Add("job", owners.empty() ? "" : owners.front().job);
    json.Array("pods", pods, [&](std::string_view pod) { json.Add("", pod); });
  });
}

}  // namespace

void AddJson(JsonWriter& json, const Finding& finding) {
  const Verdict& verdict = finding.verdict;
  json.Object("", [&] {
    json.Add("kind", NameOf(verdict.kind));
    json.Add("severity", NameOf(verdict.severity));
    if (!verdict.cause.empty()) json.Add("cause", verdict.cause);
    json.Array("gpus", finding.gpus, [&](const GpuName& gpu) { AddGpu(json, "", gpu); });
    if (!finding.suspects.empty()) AddGpu(json, "suspect", finding.suspects.front());
    AddOwner(json, finding.owners);
    json.Add("start", Seconds(finding.times.min_ms));
    json.Add("end", Seconds(finding.times.max_ms));
    json.Add("ongoing", finding.is_ongoing);
    if (verdict.is_resolved) json.Add("resolved", *verdict.is_resolved);
    if (finding.is_repeat_offender) json.Add("repeat_offender", true);
    json.AddRounded("lost_gpu_hours", finding.lost_gpu_hours);
    json.AddRounded("cost", finding.cost);
    json.Add("summary", verdict.summary);
    json.Object("evidence", [&] {
      for (const auto& [name, value] : verdict.evidence.figures()) json.AddRounded(name, value);
    });
    if (verdict.kind == Kind::kRegression) {
      json.Array("changed_labels", finding.changed_labels, [&](const std::array<std::string, 3>& change) {
        json.Object("", [&] {
          json.Add("label", change[0]);
          json.Add("before", change[1]);
          json.Add("after", change[2]);
        });
      });
    }
    json.Add("query", finding.query);
    json.Add("action", verdict.action);
  });
}

void AddJson(JsonWriter& json, const BlindSpot& spot) {
  json.Object("", [&] {
    json.Add("kind", NameOf(spot.kind));
    json.Add("gpus", spot.gpus);
    json.Array("fields", spot.fields, [&](std::string_view field) { json.Add("", field); });
    json.Add("reason", spot.reason);
  });
}

}  // namespace kiln::doctor
