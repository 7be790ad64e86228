#include "rules/saved_alerts.h"

#include "storage/frame.h"

namespace kiln::rules {
namespace {

void AppendLabels(std::string& out, const LabelSet& labels) {
  AppendVarint(out, labels.size());
  for (const auto& [name, value] : labels) {
    AppendString(out, name);
    AppendString(out, value);
  }
}

LabelSet ReadLabels(ByteReader& reader) {
  LabelSet labels;
  for (size_t count = reader.Count(); count > 0; --count) {
    const std::string_view name = reader.String();
    labels.emplace(name, reader.String());
  }
  return labels;
}

}  // namespace

void AppendAlerts(std::string& out, const Alerts& alerts) {
  AppendVarint(out, alerts.size());
  for (const auto& [labels, alert] : alerts) {
    AppendLabels(out, labels);
    AppendLabels(out, alert.finding.annotations);
    AppendFixed(out, alert.finding.value);
    AppendSignedVarint(out, alert.active_at_ms);
    for (const std::optional<int64_t>& time : {alert.fired_at_ms, alert.resolved_at_ms, alert.keep_firing_since_ms}) {
      AppendVarint(out, time ? 1 : 0);
      if (time) AppendSignedVarint(out, *time);
    }
  }
}

Alerts ReadAlerts(ByteReader& reader) {
  Alerts alerts;
  for (size_t count = reader.Count(); count > 0; --count) {
    Alert& alert = alerts[ReadLabels(reader)];
    alert.finding.annotations = ReadLabels(reader);
    alert.finding.value = reader.Fixed<double>();
    alert.active_at_ms = reader.SignedVarint();
    for (std::optional<int64_t>* time : {&alert.fired_at_ms, &alert.resolved_at_ms, &alert.keep_firing_since_ms}) {
      if (reader.Varint() != 0) *time = reader.SignedVarint();
    }
  }
  return alerts;
}

std::string EncodeSavedGroup(const GroupDefinition& group, std::span<const Alerts* const> alerts, int64_t due_ms) {
  std::string payload;
  AppendString(payload, group.Key());
  AppendSignedVarint(payload, due_ms);
  AppendVarint(payload, alerts.size());
  for (size_t i = 0; i < alerts.size(); ++i) {
    AppendString(payload, group.rules[i].Identity());
    AppendAlerts(payload, *alerts[i]);
  }
  return storage::Framed(storage::FrameKind::kAlerts, payload);
}

std::vector<SavedRule> DecodeSavedGroup(std::string_view file) {
  ByteReader reader(storage::Unframed(storage::FrameKind::kAlerts, file));
  const std::string key(reader.String());
  const int64_t due_ms = reader.SignedVarint();
  std::vector<SavedRule> rules(reader.Count());
  for (SavedRule& rule : rules) rule = {key, std::string(reader.String()), due_ms, ReadAlerts(reader)};
  return rules;
}

}  // namespace kiln::rules
