#include "storage/bulk_sink.h"

#include <algorithm>
#include <utility>

#include "index/series_index.h"
#include "storage/indexed_batch.h"
#include "storage/sample_merge.h"

namespace kiln::storage {

// The samples since the last load, by series.
class BulkSink::Held : public History {
 public:
  size_t samples() const { return count_; }

  void Add(const Batch& batch) {
    const IndexedBatch indexed = IndexedBatch::From(batch, index_, /*partitions=*/1);
    samples_.resize(index_.series_count());
    for (size_t event = 0, field = 0; event < indexed.event_ends.size(); ++event) {
      for (; field < indexed.event_ends[event]; ++field) {
        samples_[indexed.field_series[field]].Add(indexed.event_times_ms[event], indexed.field_values[field]);
      }
    }
    count_ += indexed.field_values.size();
  }

  // Makes it a History.
  void Close() {
    for (uint32_t id = 0; id < samples_.size(); ++id) {
      Samples& samples = samples_[id];
      SortByTime(samples);
      const auto [metric, label_set] = index_.KeyOf(id);
      series_.push_back({std::string(index_.MetricName(metric)),
                         std::string(index_.LabelKey(label_set)),
                         {samples.times_ms.front(), samples.times_ms.back()}});
    }
  }

  const std::vector<Series>& series() const override { return series_; }

  void Read(size_t series, TimeRange range, Samples& samples) const override {
    const auto& [times_ms, values] = samples_[series];
    const auto begin = std::ranges::lower_bound(times_ms, range.min_ms) - times_ms.begin();
    const auto end = std::ranges::upper_bound(times_ms, range.max_ms) - times_ms.begin();
    samples.times_ms.assign(times_ms.begin() + begin, times_ms.begin() + end);
    samples.values.assign(values.begin() + begin, values.begin() + end);
  }

  int64_t SkipGap(size_t series, int64_t from_ms) const override {
    return *std::ranges::lower_bound(samples_[series].times_ms, from_ms);
  }

 private:
  index::SeriesIndex index_;
  std::vector<Samples> samples_;  // By id.
  std::vector<Series> series_;
  size_t count_ = 0;
};

BulkSink::BulkSink(Store& store, size_t held_samples_max)
    : store_(store), held_samples_max_(held_samples_max), held_(std::make_unique<Held>()) {}

BulkSink::~BulkSink() = default;

void BulkSink::Write(const Batch& batch) {
  held_->Add(batch);
  if (held_->samples() >= held_samples_max_) LoadHeld();
}

void BulkSink::Finish() {
  if (held_->samples() > 0) LoadHeld();
  store_.Flush();
}

void BulkSink::LoadHeld() {
  const std::unique_ptr<Held> full = std::exchange(held_, std::make_unique<Held>());
  full->Close();
  store_.Load(*full);
}

}  // namespace kiln::storage
