#include "storage/admission.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <span>
#include <utility>
#include <vector>

#include "base/time.h"
#include "storage/label_limits.h"
#include "storage/refusals.h"

namespace kiln::storage {
namespace {

using index::kNotIndexed;
using index::SeriesKey;

std::vector<SeriesKey> Numbered(std::vector<SeriesKey> keys, std::span<const uint32_t> metrics,
                                std::span<const uint32_t> label_sets) {
  for (SeriesKey& key : keys) key = {metrics[key.metric], label_sets[key.label_set]};
  return keys;
}

template <typename Visit>
void ForEachField(const Batch& batch, Visit&& visit) {
  for (uint32_t event = 0, field = 0; event < batch.events(); ++event) {
    for (; field < batch.event_ends[event]; ++field) visit(event, field);
  }
}

// Without the fields that have no series.
IndexedBatch WithoutRefused(const IndexedBatch& all) {
  IndexedBatch kept;
  for (size_t event = 0, field = 0; event < all.event_ends.size(); ++event) {
    const size_t before = kept.field_keys.size();
    for (; field < all.event_ends[event]; ++field) {
      if (all.field_series[field] == kNotIndexed) continue;
      kept.field_keys.push_back(all.field_keys[field]);
      kept.field_series.push_back(all.field_series[field]);
      kept.field_values.push_back(all.field_values[field]);
    }
    if (kept.field_keys.size() > before) kept.EndEvent(all.event_partitions[event], all.event_times_ms[event]);
  }
  return kept;
}

}  // namespace

// Some entries of a list, each text once.
class DistinctTexts {
 public:
  explicit DistinctTexts(const StringList& all) : all_(all), positions_(all.size(), kNotIndexed) {}

  // Returns the position in `list` of an entry of the whole list.
  uint32_t Add(uint32_t entry) {
    if (positions_[entry] != kNotIndexed) return positions_[entry];
    const auto [known, is_new] = by_text_.try_emplace(all_[entry], list_.size());
    if (is_new) list_.Add(all_[entry]);
    return positions_[entry] = known->second;
  }
  const StringList& list() const { return list_; }

 private:
  const StringList& all_;
  std::vector<uint32_t> positions_;
  absl::flat_hash_map<std::string_view, uint32_t> by_text_;
  StringList list_;
};

// The series of a batch that were not in the index, in the order of their first samples, and what becomes of each.
class Admission::Newcomers {
 public:
  struct Fate {
    uint32_t series = kNotIndexed;
    std::optional<Limit> refusal;
  };

  explicit Newcomers(const Batch& batch) : metrics_(batch.metrics), label_keys_(batch.label_keys) {}

  // Takes positions in the batch's lists, and returns one in `fates`.
  uint32_t Add(uint32_t metric, uint32_t label_key) {
    const SeriesKey key = {metrics_.Add(metric), label_keys_.Add(label_key)};
    const auto [known, is_new] = positions_.try_emplace(std::pair(key.metric, key.label_set), keys_.size());
    if (is_new) keys_.push_back(key);
    return known->second;
  }
  bool empty() const { return keys_.empty(); }
  std::span<Fate> fates() { return fates_; }

  // Returns those that are still new, since another write may have brought some, and whose labels are within limits.
  std::vector<uint32_t> Screen(const index::SeriesIndex& index) {
    const std::vector<uint32_t> found =
        index.FindSeries(Numbered(keys_, index.FindMetrics(metrics_.list()), index.FindLabelSets(label_keys_.list())));
    std::vector<std::optional<Limit>> of_labels(label_keys_.list().size());
    for (size_t i = 0; i < of_labels.size(); ++i) of_labels[i] = PassedLabelLimit(label_keys_.list()[i]);
    const uint64_t name_bytes_max = LimitOf(Limit::kNameBytes);
    fates_.resize(keys_.size());
    std::vector<uint32_t> eligible;
    for (uint32_t i = 0; i < keys_.size(); ++i) {
      fates_[i].series = found[i];
      if (found[i] != kNotIndexed) continue;
      const bool has_long_name = metrics_.list()[keys_[i].metric].size() > name_bytes_max;
      fates_[i].refusal = has_long_name ? Limit::kNameBytes : of_labels[keys_[i].label_set];
      if (!fates_[i].refusal) eligible.push_back(i);
    }
    return eligible;
  }

  void Enter(std::span<const uint32_t> admitted, index::SeriesIndex& index) {
    DistinctTexts metrics(metrics_.list());
    DistinctTexts label_keys(label_keys_.list());
    std::vector<SeriesKey> keys;
    keys.reserve(admitted.size());
    for (const uint32_t i : admitted)
      keys.push_back({metrics.Add(keys_[i].metric), label_keys.Add(keys_[i].label_set)});
    const std::vector<uint32_t> series = index.AddSeries(
        Numbered(std::move(keys), index.AddMetrics(metrics.list()), index.AddLabelSets(label_keys.list())));
    for (size_t i = 0; i < admitted.size(); ++i) fates_[admitted[i]].series = series[i];
  }

 private:
  DistinctTexts metrics_;
  DistinctTexts label_keys_;
  absl::flat_hash_map<std::pair<uint32_t, uint32_t>, uint32_t> positions_;
  std::vector<SeriesKey> keys_;  // Positions in the two lists.
  std::vector<Fate> fates_;
};

void Admission::Write(const Batch& batch, index::SeriesIndex& index, uint32_t partitions,
                      const std::function<void(const IndexedBatch&)>& commit) {
  IndexedBatch indexed = IndexedBatch::Find(batch, index, partitions);
  if (indexed.field_values.empty()) return;
  const int64_t latest_ms = env_.NowMs() + LimitMsOf(Limit::kFutureMs);
  if (std::ranges::max(indexed.event_times_ms) <= latest_ms && std::ranges::max(indexed.field_series) != kNotIndexed) {
    return commit(indexed);
  }

  Newcomers newcomers(batch);
  std::vector<uint32_t> newcomer_of(indexed.field_series.size());
  ForEachField(batch, [&](uint32_t event, uint32_t field) {
    if (indexed.field_series[field] != kNotIndexed || batch.event_times_ms[event] > latest_ms) return;
    newcomer_of[field] = newcomers.Add(batch.field_metrics[field], batch.event_labels[event]);
  });
  const std::shared_ptr<void> expected = newcomers.empty() ? nullptr : Admit(newcomers, index);

  Refusals refusals(batch, index);
  ForEachField(batch, [&](uint32_t event, uint32_t field) {
    uint32_t& series = indexed.field_series[field];
    if (batch.event_times_ms[event] > latest_ms) {
      series = kNotIndexed;
      return refusals.Add(Limit::kFutureMs, event, field);
    }
    if (series != kNotIndexed) return;
    const Newcomers::Fate& fate = newcomers.fates()[newcomer_of[field]];
    if (fate.refusal) return refusals.Add(*fate.refusal, event, field);
    series = fate.series;
    indexed.field_keys[field] = index.KeyOf(series);
  });
  if (refusals.empty()) return commit(indexed);
  if (const IndexedBatch kept = WithoutRefused(indexed); !kept.field_values.empty()) commit(kept);
  throw refusals.Finish();
}

std::shared_ptr<void> Admission::Admit(Newcomers& newcomers, index::SeriesIndex& index) {
  const std::lock_guard lock(adding_);
  std::vector<uint32_t> admitted = newcomers.Screen(index);
  const Room room = RoomFor(admitted.size(), index);
  for (; admitted.size() > room.series; admitted.pop_back()) newcomers.fates()[admitted.back()].refusal = room.limit;
  if (admitted.empty()) return nullptr;
  allowance_used_ += static_cast<double>(admitted.size());
  std::shared_ptr<void> expected = active_.Expect(index.series_count());
  newcomers.Enter(admitted, index);
  return expected;
}

Admission::Room Admission::RoomFor(uint64_t wanted, const index::SeriesIndex& index) {
  if (index.bytes() >= LimitOf(Limit::kIndexBytes)) return {0, Limit::kIndexBytes};

  const uint64_t active_max = LimitOf(Limit::kActiveSeries);
  const uint64_t indexed = index.series_count();
  const uint64_t active = indexed + wanted <= active_max ? indexed : active_.Count(indexed);
  const uint64_t places = active_max - std::min(active, active_max);

  const auto per_minute = static_cast<double>(LimitOf(Limit::kNewSeriesPerMinute));
  const int64_t now_ms = env_.NowMs();
  const int64_t elapsed_ms = std::max<int64_t>(now_ms - std::exchange(allowance_at_ms_, now_ms), 0);
  allowance_used_ = std::max(allowance_used_ - per_minute * static_cast<double>(elapsed_ms) / kMinuteMs, 0.0);
  const auto allowed = static_cast<uint64_t>(std::max(per_minute - allowance_used_, 0.0));
  return allowed < places ? Room{allowed, Limit::kNewSeriesPerMinute} : Room{places, Limit::kActiveSeries};
}

}  // namespace kiln::storage
