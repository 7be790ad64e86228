#include "cluster/log/screening.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "storage/fields.h"
#include "storage/indexed_batch.h"
#include "storage/label_limits.h"
#include "storage/refusals.h"

namespace kiln::cluster {
namespace {

size_t LongestOf(const StringList& list) {
  size_t longest = 0;
  for (size_t i = 0; i < list.size(); ++i) longest = std::max(longest, list[i].size());
  return longest;
}

// No decoder makes such names. If one did, its record would stop a partition for good.
void CheckNames(const Batch& batch) {
  try {
    storage::CheckMetricNames(batch.metrics);
    storage::CheckLabelKeys(batch.label_keys);
  } catch (const Error& error) {
    throw Error(ErrorKind::kBadInput, fmt::format("a batch is malformed: {}", error.what()));
  }
}

// Judges a sample as storage::Admission does one of a new series.
class SampleLimits {
 public:
  SampleLimits(const Batch& batch, std::optional<int64_t> now_ms) : batch_(batch), of_labels_(batch.label_keys.size()) {
    if (!now_ms) return;
    latest_ms_ = *now_ms + LimitMsOf(Limit::kFutureMs);
    name_bytes_max_ = LimitOf(Limit::kNameBytes);
    for (size_t i = 0; i < of_labels_.size(); ++i) of_labels_[i] = storage::PassedLabelLimit(batch.label_keys[i]);
  }

  bool MayRefuse() const {
    return LongestOf(batch_.metrics) > name_bytes_max_ ||
           std::ranges::any_of(of_labels_, [](std::optional<Limit> limit) { return limit.has_value(); }) ||
           std::ranges::any_of(batch_.event_times_ms, [&](int64_t time_ms) { return time_ms > latest_ms_; });
  }

  std::optional<Limit> PassedBy(uint32_t event, uint32_t field) const {
    if (batch_.event_times_ms[event] > latest_ms_) return Limit::kFutureMs;
    if (batch_.metrics[batch_.field_metrics[field]].size() > name_bytes_max_) return Limit::kNameBytes;
    return of_labels_[batch_.event_labels[event]];
  }

 private:
  const Batch& batch_;
  std::vector<std::optional<Limit>> of_labels_;
  int64_t latest_ms_ = INT64_MAX;
  uint64_t name_bytes_max_ = UINT64_MAX;
};

// `oversized` has an entry for each sample that fits no message: its event.
PartialWrite WithOversized(const std::optional<PartialWrite>& others, const std::vector<uint32_t>& oversized,
                           size_t series_bytes_max) {
  std::vector<std::string> causes = others ? others->causes : std::vector<std::string>();
  std::vector<PartialWrite::Loss> all = others ? others->losses : std::vector<PartialWrite::Loss>();
  for (const uint32_t event : oversized) all.push_back({event, 1, static_cast<uint32_t>(causes.size())});
  std::ranges::stable_sort(all, {}, &PartialWrite::Loss::event);
  std::vector<PartialWrite::Loss> losses;
  for (const PartialWrite::Loss& loss : all) {
    if (!losses.empty() && losses.back().event == loss.event) {
      losses.back().samples += loss.samples;
    } else {
      losses.push_back(loss);
    }
  }
  causes.push_back(fmt::format(
      "the name and labels of a series have more than the {} bytes that fit a message of the cluster's log; shorten "
      "them, or raise the topic's max.message.bytes",
      series_bytes_max));
  const std::string message = others ? fmt::format("{}; also, {}", others->what(), causes.back()) : causes.back();
  return {ErrorKind::kLimitExceeded, message, std::move(causes), std::move(losses)};
}

}  // namespace

std::optional<ScreenedBatch> ScreenBatch(const Batch& batch, const ScreeningTerms& terms) {
  for (const int64_t time_ms : batch.event_times_ms) storage::CheckSampleTime(time_ms);
  CheckNames(batch);
  const SampleLimits limits(batch, terms.now_ms);
  if (!limits.MayRefuse() && LongestOf(batch.metrics) + LongestOf(batch.label_keys) <= terms.series_bytes_max) {
    return std::nullopt;
  }

  const index::SeriesIndex no_series;  // Only the limits on the number of series would look at it.
  storage::Refusals refusals(batch, no_series);
  std::vector<uint32_t> oversized;
  Batch kept{.label_keys = batch.label_keys, .metrics = batch.metrics};
  for (uint32_t event = 0, field = 0; event < batch.events(); ++event) {
    const size_t key_bytes = batch.label_keys[batch.event_labels[event]].size();
    for (; field < batch.event_ends[event]; ++field) {
      if (const std::optional<Limit> limit = limits.PassedBy(event, field)) {
        refusals.Add(*limit, event, field);
      } else if (key_bytes + batch.metrics[batch.field_metrics[field]].size() > terms.series_bytes_max) {
        oversized.push_back(event);
      } else {
        kept.AddField(batch.field_metrics[field], batch.field_values[field]);
      }
    }
    kept.EndEvent(batch.event_labels[event], batch.event_times_ms[event]);
  }
  std::optional<PartialWrite> refusal;
  if (!refusals.empty()) refusal = refusals.Finish();
  if (!oversized.empty()) refusal = WithOversized(refusal, oversized, terms.series_bytes_max);
  if (!refusal) return std::nullopt;
  return ScreenedBatch{std::move(kept), std::move(*refusal)};
}

}  // namespace kiln::cluster
