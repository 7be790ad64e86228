#include "storage/cold/runs.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>

#include "model/labels.h"
#include "storage/window.h"

namespace kiln::storage {
namespace {

std::string_view ValueIn(std::string_view label_key, std::string_view name) {
  for (ByteReader reader(label_key); !reader.empty();) {
    const bool is_wanted = reader.String() == name;
    const std::string_view value = reader.String();
    if (is_wanted) return value;
  }
  return {};
}

}  // namespace

bool RunRef::IsDeleted(TimeRange range) const {
  return deleted &&
         std::ranges::any_of(*deleted, [&](TimeRange gone) { return Covers(gone, Intersection(times(), range)); });
}

bool AcceptsMetric(std::span<const Matcher> matchers, std::string_view metric) {
  return std::ranges::all_of(
      matchers, [&](const Matcher& matcher) { return matcher.name() != kMetricNameLabel || matcher.Matches(metric); });
}

std::vector<bool> AcceptedLabelKeys(std::span<const Matcher> matchers, const StringList& label_keys) {
  std::vector<bool> accepted(label_keys.size(), true);
  for (const bool regexes : {false, true}) {
    for (const Matcher& matcher : matchers) {
      if (matcher.name() == kMetricNameLabel || (matcher.RegexInstructions() > 0) != regexes) continue;
      absl::flat_hash_map<std::string_view, bool> verdicts;  // A regex runs once for each distinct value.
      const auto passes = [&](std::string_view value) {
        if (!regexes) return matcher.Matches(value);
        const auto [verdict, is_new] = verdicts.try_emplace(value);
        if (is_new) verdict->second = matcher.Matches(value);
        return verdict->second;
      };
      for (size_t i = 0; i < accepted.size(); ++i)
        accepted[i] = accepted[i] && passes(ValueIn(label_keys[i], matcher.name()));
    }
  }
  return accepted;
}

void ForEachRun(std::string_view metric, const MetricDay& day, std::span<const Tombstone> tombstones,
                const std::function<bool(const ColdRun&)>& wanted, const std::function<void(size_t, RunRef)>& visit) {
  std::vector<std::pair<const Tombstone*, std::vector<bool>>> deletions;
  for (const Tombstone& tombstone : tombstones) {
    const std::vector<Matcher>& matchers = tombstone.selection.matchers;
    if (AcceptsMetric(matchers, metric))
      deletions.emplace_back(&tombstone, AcceptedLabelKeys(matchers, day.label_keys));
  }
  const auto deleted_of = [&](const ColdFile& file, const ColdRun& run) {
    std::shared_ptr<std::vector<TimeRange>> ranges;
    for (const auto& [tombstone, picks] : deletions) {
      const TimeRange range = tombstone->selection.range;
      if (file.number >= tombstone->before || !picks[run.series] || !range.Overlaps(run.times)) continue;
      if (!ranges) ranges = std::make_shared<std::vector<TimeRange>>();
      ranges->push_back(range);
    }
    return ranges;
  };
  for (size_t file = 0; file < day.files.size(); ++file) {
    for (const auto& group : day.files[file].groups) {
      for (uint32_t slot = 0; slot < group->runs.size(); ++slot) {
        const ColdRun& run = group->runs[slot];
        if (wanted(run)) visit(file, {group, slot, deleted_of(day.files[file], run)});
      }
    }
  }
}

void SortRuns(std::vector<RunRef>& runs) {
  const auto first_ms = [](const RunRef& ref) { return ref.times().min_ms; };
  if (!std::ranges::is_sorted(runs, {}, first_ms)) std::ranges::sort(runs, {}, first_ms);
}

}  // namespace kiln::storage
