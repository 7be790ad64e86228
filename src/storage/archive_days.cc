// The archive's side of the cold tier: its days, and the files in the cold store that are garbage.
#include <absl/container/flat_hash_set.h>

#include <algorithm>

#include "storage/archive.h"
#include "storage/cold/day_list.h"
#include "storage/tiering.h"

namespace kiln::storage {
namespace {

void EraseKeys(std::vector<std::string>& from, std::span<const std::string> keys) {
  const absl::flat_hash_set<std::string_view> unwanted(keys.begin(), keys.end());
  std::erase_if(from, [&](const std::string& key) { return unwanted.contains(key); });
}

// The same blocks as `version` has them, which may be under other ids. Empty if one is gone or hides more.
std::optional<BlockList> FindUnchanged(const Version& version, const BlockList& blocks) {
  BlockList found;
  for (const auto& block : blocks) {
    const auto window = version.partitions()[block->partition()].BlocksIn(block->window());
    const auto same = std::ranges::find_if(window, [&](const PlacedBlock& placed) {
      return placed.block->number() == block->number() && placed.block->hidden_series() == block->hidden_series();
    });
    if (same == window.end()) return std::nullopt;
    found.push_back(same->block);
  }
  return found;
}

UserShare UserShareOfDay(const DayListReader& list, const OwnSeries& own) {
  UserShare user;
  for (const DayContents::Metric& metric : list.Contents().metrics) {
    if (!own.HasMetric(metric.name)) {
      user.Add({metric.totals.times, metric.totals.samples, metric.totals.bytes});
      continue;
    }
    const MetricDay day = list.Read(metric);
    UserShare part;
    for (const ColdFile& file : day.files) {
      for (const auto& group : file.groups) {
        for (const ColdRun& run : group->runs) {
          if (!own.Contains(metric.name, day.label_keys[run.series])) part.Add({run.times, run.rows});
        }
      }
    }
    part.bytes = ProRata(metric.totals.bytes, part.samples, metric.totals.samples);
    user.Add(part);
  }
  return user;
}

// No sample from the future, none that is gone and none of Kiln's own may keep new blocks out of the faster tiers.
void NoteSpilled(const BlockList& spilled, int64_t now_ms, Revision& revision) {
  for (const auto& block : spilled) {
    int64_t& through_ms = revision.partitions[block->partition()].spilled_through_ms;
    through_ms = std::max(through_ms, std::min(block->user().times.max_ms, now_ms));
  }
  int64_t newest_ms = INT64_MIN;
  for (const auto& day : revision.cold.days) newest_ms = std::max(newest_ms, day->user.times.max_ms);
  for (PartitionVersion& partition : revision.partitions) {
    partition.spilled_through_ms = std::min(partition.spilled_through_ms, newest_ms);
  }
}

}  // namespace

void Archive::ListGarbage(std::span<const std::string> keys) {
  Manifest manifest = folder_.manifest();
  manifest.garbage.insert(manifest.garbage.end(), keys.begin(), keys.end());
  folder_.Commit(std::move(manifest));
}

std::vector<std::string> Archive::RemovableGarbage() {
  // A commit that failed may have reached the disk, and there these files would not be garbage.
  if (!folder_.manifest().garbage.empty()) folder_.Confirm();
  for (; !retired_days_.empty() && retired_days_.front().readers.expired(); retired_days_.pop_front()) {
    folder_.Discard(folder_.layout().DayListPath(retired_days_.front().number));
  }
  folder_.RemoveDiscarded();
  std::vector<std::string> keys = folder_.manifest().garbage;
  for (const RetiredDay& retired : retired_days_) EraseKeys(keys, retired.replaced);
  return keys;
}

void Archive::ForgetGarbage(std::span<const std::string> keys) {
  Manifest manifest = folder_.manifest();
  EraseKeys(manifest.garbage, keys);
  folder_.Commit(std::move(manifest));
}

bool Archive::Commit(const DayUpdate& update) {
  const std::shared_ptr<const Version> version = CurrentVersion();
  const std::filesystem::path list = folder_.layout().DayListPath(update.day.number);
  const std::optional<BlockList> spilled = FindUnchanged(*version, update.spilled);
  if (!spilled) {
    folder_.Discard(list);
    return false;
  }
  Revision revision(*version);
  revision.Drop(*spilled);
  revision.series.counts = update.repeats;
  auto& days = revision.cold.days;
  auto place = std::ranges::lower_bound(days, update.day.day, {}, &ColdDay::day);
  std::shared_ptr<const ColdDay> outdated;
  if (place != days.end() && (*place)->day == update.day.day) {
    outdated = *place;
    place = days.erase(place);
  }
  if (update.day.totals.files > 0) {
    ColdDay day = update.day;
    try {
      day.user = UserShareOfDay(DayListReader(*options_.env, list), own_series());
    } catch (...) {
      folder_.Discard(list);
      throw;
    }
    days.insert(place, std::make_shared<const ColdDay>(day));
    revision.added_files.push_back(list);
  }
  NoteSpilled(*spilled, options_.env->NowMs(), revision);
  Demote(options_, NewestMs(), revision.partitions);
  Manifest manifest = folder_.manifest();
  EraseKeys(manifest.garbage, update.written);
  manifest.garbage.insert(manifest.garbage.end(), update.replaced.begin(), update.replaced.end());
  Commit(std::move(revision), std::move(manifest));
  if (outdated) retired_days_.push_back({outdated, outdated->number, update.replaced});
  return true;
}

}  // namespace kiln::storage
