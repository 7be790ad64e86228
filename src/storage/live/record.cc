#include "storage/live/record.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <cstring>

#include "model/labels.h"
#include "storage/fields.h"
#include "storage/label_filter.h"
#include "storage/label_limits.h"

namespace kiln::storage {
namespace {

constexpr uint32_t kUnmatched = UINT32_MAX;

// The group of each of the batch's label keys.
std::vector<uint32_t> GroupsOfKeys(const LiveRule& rule, const StringList& label_keys, StringList& group_keys) {
  const std::vector<bool> accepted = AcceptedLabelKeys(rule.matchers, label_keys);
  std::vector<uint32_t> groups(label_keys.size(), kUnmatched);
  absl::flat_hash_map<std::string, uint32_t> positions;
  std::string key;
  for (size_t i = 0; i < groups.size(); ++i) {
    if (!accepted[i]) continue;
    key.clear();
    ForEachLabel(label_keys[i], [&](Label label) {
      if (std::ranges::find(rule.by, label.name) == rule.by.end()) return;
      AppendString(key, label.name);
      AppendString(key, label.value);
    });
    if (PassedLabelLimit(key)) continue;
    const auto [position, is_new] = positions.try_emplace(key);
    if (is_new) position->second = group_keys.Add(key);
    groups[i] = position->second;
  }
  return groups;
}

// Marks in `dropped`, which it sizes, the fields that are not to be stored.
RuleEvents TakeEvents(const LiveRule& rule, const Batch& batch, const Deliveries& deliveries,
                      std::vector<uint8_t>& dropped) {
  RuleEvents taken;
  std::vector<uint8_t> is_wanted(batch.metrics.size());
  for (size_t i = 0; i < is_wanted.size(); ++i) is_wanted[i] = AcceptsMetric(rule.matchers, batch.metrics[i]) ? 1 : 0;
  if (std::ranges::count(is_wanted, 1) == 0) return {.message_ends = std::vector<uint32_t>(deliveries.messages.size())};
  if (rule.drops_raw) dropped.resize(batch.samples());

  const std::vector<uint32_t> groups = GroupsOfKeys(rule, batch.label_keys, taken.group_keys);
  size_t event = 0;
  const auto take_through = [&](size_t events_end) {
    for (; event < events_end; ++event) {
      const uint32_t group = groups[batch.event_labels[event]];
      if (group == kUnmatched) continue;
      for (size_t field = event == 0 ? 0 : batch.event_ends[event - 1]; field < batch.event_ends[event]; ++field) {
        if (is_wanted[batch.field_metrics[field]] == 0) continue;
        if (rule.drops_raw) dropped[field] = 1;
        if (IsStale(batch.field_values[field])) continue;
        taken.groups.push_back(group);
        taken.times_ms.push_back(batch.event_times_ms[event]);
        taken.values.push_back(batch.field_values[field]);
      }
    }
  };
  for (const Deliveries::Message& message : deliveries.messages) {
    KILN_CHECK(message.events_end <= batch.events() && message.stream < deliveries.streams.size());
    take_through(message.events_end);
    taken.message_ends.push_back(static_cast<uint32_t>(taken.values.size()));
  }
  take_through(batch.events());
  return taken;
}

// Label sets that keep no field are left out, so that dropped input never reaches the index.
Batch WithoutFields(const Batch& batch, std::span<const uint8_t> dropped, std::vector<uint32_t>& kept_events) {
  Batch kept{.metrics = batch.metrics};
  std::vector<uint32_t> positions(batch.label_keys.size(), kUnmatched);
  for (size_t event = 0, field = 0; event < batch.events(); ++event) {
    const size_t before = kept.samples();
    for (; field < batch.event_ends[event]; ++field) {
      if (dropped[field] == 0) kept.AddField(batch.field_metrics[field], batch.field_values[field]);
    }
    if (kept.samples() == before) continue;
    uint32_t& position = positions[batch.event_labels[event]];
    if (position == kUnmatched) position = kept.label_keys.Add(batch.label_keys[batch.event_labels[event]]);
    kept.EndEvent(position, batch.event_times_ms[event]);
    kept_events.push_back(static_cast<uint32_t>(event));
  }
  return kept;
}

RuleEvents ReadRuleEvents(ByteReader& reader, size_t messages) {
  RuleEvents events{ReadLabelKeys(reader)};
  const size_t count = reader.Count();
  int64_t time_ms = 0;
  for (size_t i = 0; i < count; ++i) {
    events.groups.push_back(static_cast<uint32_t>(reader.Varint()));
    events.times_ms.push_back(time_ms = CheckedTime(time_ms, reader.SignedVarint()));
    if (events.groups.back() >= events.group_keys.size()) FailDamaged("an event names a group that its record lacks");
  }
  events.values.resize(count);
  const std::string_view values = reader.Bytes(count * sizeof(double));
  if (count > 0) std::memcpy(events.values.data(), values.data(), values.size());
  uint64_t end = 0;
  for (size_t i = 0; i < messages; ++i) events.message_ends.push_back(static_cast<uint32_t>(end += reader.Varint()));
  if (end > count) FailDamaged("a message has more events than its record");
  return events;
}

}  // namespace

bool LiveRecord::empty() const {
  return std::ranges::all_of(by_rule, [](const RuleEvents& events) { return events.values.empty(); });
}

void LiveRecord::AppendTo(std::string& out) const {
  AppendSignedVarint(out, now_ms);
  AppendVarint(out, deliveries.are_requests ? 1 : 0);
  AppendList(out, deliveries.streams);
  AppendVarint(out, deliveries.messages.size());
  for (const Deliveries::Message& message : deliveries.messages) {
    for (const uint64_t number : {uint64_t{message.stream}, message.position.high, message.position.low})
      AppendVarint(out, number);
  }
  for (const RuleEvents& events : by_rule) {
    AppendList(out, events.group_keys);
    AppendVarint(out, events.values.size());
    for (size_t i = 0; i < events.values.size(); ++i) {
      AppendVarint(out, events.groups[i]);
      AppendSignedVarint(out, events.times_ms[i] - (i == 0 ? 0 : events.times_ms[i - 1]));
    }
    out.append(AsChars(std::span(events.values)));
    uint32_t previous = 0;
    for (const uint32_t end : events.message_ends) AppendVarint(out, end - std::exchange(previous, end));
  }
}

LiveRecord LiveRecord::Read(ByteReader& reader, size_t rules) {
  LiveRecord record{CheckedTime(reader.SignedVarint())};
  Deliveries& deliveries = record.deliveries;
  deliveries.are_requests = reader.Varint() != 0;
  deliveries.streams = ReadList(reader);
  deliveries.messages.resize(reader.Count());
  for (Deliveries::Message& message : deliveries.messages) {
    message = {.stream = static_cast<uint32_t>(reader.Varint()), .position = {reader.Varint(), reader.Varint()}};
    if (message.stream >= deliveries.streams.size()) FailDamaged("a message names a stream that its record lacks");
  }
  for (size_t i = 0; i < rules; ++i) record.by_rule.push_back(ReadRuleEvents(reader, deliveries.messages.size()));
  return record;
}

SplitBatch SplitByRules(std::span<const LiveRule> rules, const Batch& batch, const Deliveries& deliveries,
                        int64_t now_ms) {
  SplitBatch split{{now_ms, deliveries}};
  std::vector<uint8_t> dropped;
  for (const LiveRule& rule : rules) split.record.by_rule.push_back(TakeEvents(rule, batch, deliveries, dropped));
  if (!dropped.empty()) split.raw = WithoutFields(batch, dropped, split.raw_events);
  return split;
}

}  // namespace kiln::storage
