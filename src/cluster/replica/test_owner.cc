#include "cluster/replica/test_owner.h"

#include "model/labels.h"

namespace kiln::cluster {

objects::ObjectStore& HookedStore::Before(std::string_view key) {
  if (hook) hook(key, Moment::kBefore);
  return *store_;
}

bool HookedStore::CreateIfAbsent(std::string_view key, std::string_view bytes) {
  if (ignores_conditions) store_->Remove(key);
  const bool is_created = Before(key).CreateIfAbsent(key, bytes);
  if (hook) hook(key, Moment::kAfterChange);
  return is_created;
}

void TestOwner::FollowAll() {
  while (follower.Follow(0)) {
  }
}

int64_t AppendRecord(Log& log, const Record& record, uint32_t partition) {
  const LogMessage message = {partition, EncodeRecord(record)};
  return log.Append({&message, 1}).front() + 1;
}

std::unique_ptr<compute::Snapshot> OpenSamples(compute::Source& source) {
  const compute::Selection selection = {{Matcher(std::string(kMetricNameLabel), MatchOp::kNotRegex, "live_.*")}};
  return source.Open({&selection, 1}, {});
}

storage::LiveRule TestLiveRule() {
  return {.name = "live",
          .matchers = {Matcher(std::string(kMetricNameLabel), MatchOp::kEqual, "event")},
          .by = {"id"},
          .bin_ms = kSecondMs,
          .window_ms = 5 * kSecondMs,
          .drops_raw = true};
}

SamplesRecord RecordOfEvents(const std::vector<TestEvent>& events, uint64_t position) {
  SamplesRecord record;
  const uint32_t metric = record.batch.metrics.Add("event");
  for (const auto& [id, time_ms, value] : events) {
    const std::string text = std::to_string(id);
    std::vector<Label> labels = {{"id", text}};
    std::string key;
    AppendLabelKey(labels, key);
    record.batch.AddField(metric, value);
    record.batch.EndEvent(record.batch.label_keys.Add(key), time_ms);
  }
  record.deliveries.messages.push_back(
      {record.deliveries.streams.Add("stream"), static_cast<uint32_t>(events.size()), {.low = position}});
  return record;
}

TestBins BinsOf(compute::Source& source, const std::string& metric) {
  const compute::Selection selection = {{Matcher(std::string(kMetricNameLabel), MatchOp::kEqual, metric)}};
  const auto snapshot = source.Open({&selection, 1}, {});
  const std::vector<storage::TestLabels> labels = storage::LabelsIn(snapshot->Labels(0));
  TestBins bins;
  Samples samples;
  for (uint32_t row = 0; row < labels.size(); ++row) {
    snapshot->ReadSamples(0, row, samples);
    for (size_t i = 0; i < samples.size(); ++i) {
      KILN_CHECK(
          bins.emplace(std::pair(std::stoi(labels[row].at("id")), samples.times_ms[i]), samples.values[i]).second);
    }
  }
  return bins;
}

}  // namespace kiln::cluster
