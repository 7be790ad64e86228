#include "scrape/sample_labels.h"

#include <fmt/format.h>

#include <algorithm>
#include <vector>

#include "base/error.h"
#include "ingest/exposition.h"
#include "ingest/text.h"
#include "model/labels.h"

namespace kiln::scrape {
namespace {

using config::LabelSet;
using config::ValueOf;
using ingest::Excerpt;

// An exposed label that is in the way gets as many prefixes as it takes to find a free name; short names choose first.
void OverrideLabels(const LabelSet& target_labels, LabelSet& labels) {
  std::vector<std::pair<std::string, std::string>> displaced;
  for (const auto& [name, value] : target_labels) {
    std::string exposed = std::exchange(labels[name], value);
    if (!exposed.empty()) displaced.emplace_back(name, std::move(exposed));
  }
  std::ranges::stable_sort(displaced, {}, [](const auto& label) { return label.first.size(); });
  for (auto& [name, value] : displaced) {
    while (!ValueOf(labels, name).empty()) name.insert(0, "exported_");
    labels[name] = std::move(value);
  }
}

void Check(const config::ScrapeSettings& settings, const LabelSet& labels) {
  const std::string_view metric = ValueOf(labels, kMetricNameLabel);
  if (metric.empty()) throw Error(ErrorKind::kBadInput, "missing metric name (__name__ label) after relabelling");
  const auto check_limit = [&](std::string_view key, uint64_t limit, size_t size, std::string_view label) {
    if (limit == 0 || size <= limit) return;
    throw Error(ErrorKind::kLimitExceeded,
                fmt::format("{} exceeded (metric: {}, {}: {}, limit: {})", key, Excerpt(metric),
                            label.empty() ? "number of labels" : fmt::format("label: {}, length", Excerpt(label)), size,
                            limit));
  };
  const auto check_name = [&](std::string_view name, bool of_metric) {
    if (!settings.legacy_names || ingest::IsLegacyName(name, of_metric)) return;
    throw Error(ErrorKind::kBadInput,
                fmt::format("the name {} is ruled out by metric_name_validation_scheme: legacy", Excerpt(name)));
  };
  check_name(metric, true);
  check_limit("label_limit", settings.limits.labels, labels.size(), "");
  for (const auto& [name, value] : labels) {
    check_name(name, false);
    check_limit("label_name_length_limit", settings.limits.label_name_bytes, name.size(), name);
    check_limit("label_value_length_limit", settings.limits.label_value_bytes, value.size(), name);
  }
}

}  // namespace

bool FinishSampleLabels(const config::ScrapeConfig& job, const LabelSet& target_labels, LabelSet& labels) {
  if (job.honor_labels) {
    labels.insert(target_labels.begin(), target_labels.end());  // An exposed empty value wins too.
  } else {
    OverrideLabels(target_labels, labels);
  }
  if (!config::Relabel(job.metric_relabel_configs, labels) || labels.empty()) return false;
  Check(job.settings, labels);
  return true;
}

}  // namespace kiln::scrape
