#include "ingest/event_rules.h"

#include <absl/hash/hash.h>
#include <absl/strings/match.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "ingest/text.h"
#include "model/labels.h"

namespace kiln::ingest {

bool IsListedLabel(std::string_view name, const EventOptions& options) {
  return std::ranges::any_of(options.labels,
                             [&](const std::string& listed) { return absl::EqualsIgnoreCase(name, listed); });
}

bool IsIdentifying(std::string_view name) {
  return IsOneOf(name, {"gpu", "index", "device", "rank", "id"}) || absl::EndsWithIgnoreCase(name, "_id");
}

bool NamesAThing(std::string_view name) {
  return absl::EndsWithIgnoreCase(name, "name") || absl::EndsWithIgnoreCase(name, "version") ||
         IsOneOf(name, {"host",  "node",      "server",    "machine", "instance", "uuid",   "serial",
                        "model", "region",    "zone",      "site",    "cluster",  "rack",   "job",
                        "pod",   "namespace", "container", "user",    "team",     "project"});
}

std::optional<int> TimeRank(std::string_view name, const EventOptions& options) {
  constexpr std::array<std::string_view, 3> kNames = {"timestamp", "time", "ts"};
  constexpr int kOtherCase = kNames.size();
  for (int rank = 0; rank < kOtherCase; ++rank) {
    if (absl::EqualsIgnoreCase(name, kNames[rank]) && !IsListedLabel(name, options)) {
      return name == kNames[rank] ? rank : kOtherCase + rank;
    }
  }
  return std::nullopt;
}

std::string FaultOfName(std::string_view name) {
  if (name.empty()) return "a name is empty";
  if (name == kMetricNameLabel) return "__name__ is reserved; each numeric field names its own metric";
  if (!IsUtf8(name)) return fmt::format("the name {} is not valid UTF-8; save the file as UTF-8", Excerpt(name));
  return {};
}

void TimelessRepeats::Add(std::string_view label_key, std::string_view metric, uint64_t line) {
  constexpr size_t kSeriesMax = 1 << 20;
  if (first_line_ != 0) return;
  const size_t hash = absl::HashOf(label_key, metric);
  if (series_.size() < kSeriesMax ? !series_.insert(hash).second : series_.contains(hash)) first_line_ = line;
}

}  // namespace kiln::ingest
