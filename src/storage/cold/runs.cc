#include "storage/cold/runs.h"

#include <algorithm>

#include "storage/window.h"

namespace kiln::storage {

bool RunRef::IsDeleted(TimeRange range) const {
  return deleted &&
         std::ranges::any_of(*deleted, [&](TimeRange gone) { return Covers(gone, Intersection(times(), range)); });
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
