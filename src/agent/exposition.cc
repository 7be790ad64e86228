#include "agent/exposition.h"

#include <absl/strings/match.h>
#include <absl/strings/str_replace.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>

#include "model/labels.h"

namespace kiln::agent {
namespace {

bool IsCounter(std::string_view metric) {
  constexpr std::array kMarks = {"_total",     "_ECC_",        "_ERROR_COUNT_",  "_ERRORS_TOTAL", "_COUNTER",
                                 "_VIOLATION", "_CONSUMPTION", "_REMAPPED_ROWS", "_RETIRED_SBE",  "_RETIRED_DBE"};
  return std::ranges::any_of(kMarks, [&](const char* mark) { return absl::StrContains(metric, mark); });
}

std::string LabelsText(std::string_view label_key) {
  std::string text;
  ForEachLabel(label_key, [&](Label label) {
    text += fmt::format("{}{}=\"{}\"", text.empty() ? '{' : ',', label.name,
                        absl::StrReplaceAll(label.value, {{"\\", "\\\\"}, {"\"", "\\\""}, {"\n", "\\n"}}));
  });
  return text.empty() ? text : text + '}';
}

}  // namespace

std::string ExpositionOf(const Batch& batch) {
  std::map<std::string_view, std::string> families;
  for (size_t event = 0, field = 0; event < batch.events(); ++event) {
    const std::string labels = LabelsText(batch.label_keys[batch.event_labels[event]]);
    for (; field < batch.event_ends[event]; ++field) {
      const std::string_view metric = batch.metrics[batch.field_metrics[field]];
      families[metric] += fmt::format("{}{} {}\n", metric, labels, batch.field_values[field]);
    }
  }
  std::string text;
  for (const auto& [metric, lines] : families) {
    text += fmt::format("# TYPE {} {}\n{}", metric, IsCounter(metric) ? "counter" : "gauge", lines);
  }
  return text;
}

}  // namespace kiln::agent
