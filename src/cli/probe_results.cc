#include "cli/probe_results.h"

#include <fmt/format.h>
#include <simdjson.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/error.h"
#include "base/escapes.h"
#include "base/time.h"
#include "catalogue/signals.h"
#include "cli/json_object.h"
#include "probe/names.h"

namespace kiln::cli {
namespace {

struct ProbeRow {
  std::string_view metric;
  std::string_view title;
  double scale;
  std::string_view unit;
};

constexpr auto kProbeRows = std::to_array<ProbeRow>({
    {probe::kMemoryReadSeries, "memory read", 1e-9, "GB/s"},
    {probe::kToDeviceSeries, "PCIe to the card", 1e-9, "GB/s"},
    {probe::kToHostSeries, "PCIe to the host", 1e-9, "GB/s"},
    {probe::kFp32Series, "FP32", 1e-12, "TFLOP/s"},
    {probe::kTensorSeries, "tensor cores, bf16", 1e-12, "TFLOP/s"},
    {probe::kLaunchSeries, "launch and wait", 1e6, "µs"},
    {probe::kEnergySeries, "energy used", 1, "J"},
    {probe::kDurationSeries, "time taken", 1, "s"},
});

}  // namespace

Batch Measured::ToBatch() const {
  Batch batch;
  for (const auto& [metric, value] : values) batch.AddField(batch.metrics.Add(metric), value);
  batch.EndEvent(batch.label_keys.Add(agent::LabelKeyOf(labels)), time_ms);
  return batch;
}

std::string ProbeTable(std::span<const Measured> cards) {
  std::string table;
  for (const Measured& card : cards) {
    table += "GPU";
    for (const auto& [before, name] : {std::pair(" ", catalogue::kGpuLabel),
                                       {", ", catalogue::kModelLabel},
                                       {", ", catalogue::kUuidLabel},
                                       {", driver ", catalogue::kDriverLabel}}) {
      const auto label = card.labels.find(std::string(name));
      if (label != card.labels.end() && !label->second.empty()) table += before + EscapeControls(label->second);
    }
    table += '\n';
    for (const ProbeRow& row : kProbeRows) {
      const auto found =
          std::ranges::find_if(card.values, [&](const auto& value) { return value.first == row.metric; });
      if (found == card.values.end()) continue;
      table += fmt::format("  {:18}{:9.1f} {}\n", row.title, found->second * row.scale, row.unit);
    }
  }
  return table;
}

std::string ProbeJson(std::span<const Measured> cards) {
  std::vector<JsonObject> objects;
  for (const Measured& card : cards) {
    JsonObject labels;
    for (const auto& [name, value] : card.labels) labels.Text(name, value);
    JsonObject values;
    for (const auto& [metric, value] : card.values) values.Number(metric, value);
    objects.emplace_back().Object("labels", labels).Number("time", Seconds(card.time_ms)).Object("values", values);
  }
  return JsonObject().Objects("gpus", objects).text() + '\n';
}

std::vector<Measured> ReadProbeJson(const std::string& json) try {
  simdjson::dom::parser parser;
  const simdjson::dom::array objects = parser.parse(json)["gpus"];
  std::vector<Measured> cards;
  for (const simdjson::dom::element object : objects) {
    Measured& card = cards.emplace_back();
    for (const auto [name, value] : simdjson::dom::object(object["labels"])) {
      card.labels.emplace(name, std::string_view(value));
    }
    card.time_ms = std::llround(double(object["time"]) * kSecondMs);
    for (const auto [metric, value] : simdjson::dom::object(object["values"])) {
      card.values.emplace_back(metric, double(value));
    }
  }
  return cards;
} catch (const simdjson::simdjson_error& error) {
  throw Error(ErrorKind::kBadInput, fmt::format("the probe's output cannot be read: {}", error.what()));
}

}  // namespace kiln::cli
