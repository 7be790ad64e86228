#include "storage/test_store.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>

namespace kiln::storage {

Batch BatchOf(const std::vector<TestSample>& samples) {
  Batch batch;
  const uint32_t metric = batch.metrics.Add("m");
  std::map<int, uint32_t> labels;
  for (const auto& [series, time_ms, value] : samples) {
    if (!labels.contains(series)) {
      const std::string id = std::to_string(series);
      std::array<Label, 1> label = {{{"id", id}}};
      std::string key;
      AppendLabelKey(label, key);
      labels[series] = batch.label_keys.Add(key);
    }
    batch.AddField(metric, value);
    batch.EndEvent(labels[series], time_ms);
  }
  return batch;
}

void AddTo(Contents& contents, const std::vector<TestSample>& samples) {
  for (const auto& [series, time_ms, value] : samples) contents[series].emplace(time_ms, BitsOf(value));
}

uint64_t CountOf(const Contents& contents) {
  uint64_t count = 0;
  for (const auto& [series, samples] : contents) count += samples.size();
  return count;
}

std::vector<compute::Selection> SelectAll() { return {{{Matcher("__name__", MatchOp::kEqual, "m")}, {}}}; }

Contents ContentsOf(compute::Snapshot& snapshot) {
  const LabelColumn ids = snapshot.Labels(0).Column("id");
  Contents contents;
  Samples samples;
  for (uint32_t row = 0; row < ids.codes.size(); ++row) {
    snapshot.ReadSamples(0, row, samples);
    EXPECT_EQ(std::ranges::adjacent_find(samples.times_ms, std::greater_equal()), samples.times_ms.end());
    auto& series = contents[std::stoi(std::string(ids[row]))];
    for (size_t i = 0; i < samples.size(); ++i) {
      series.emplace_hint(series.end(), samples.times_ms[i], BitsOf(samples.values[i]));
    }
  }
  return contents;
}

Contents ContentsOf(Store& store) { return ContentsOf(*store.Open(SelectAll(), {})); }

uint64_t SamplesIn(const Store& store, compute::Tier tier) {
  return store.status().tiers[static_cast<size_t>(tier)].samples;
}

}  // namespace kiln::storage
