#include "rules/state_folder.h"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <set>

#include "base/bytes.h"
#include "base/log.h"
#include "storage/frame.h"
#include "storage/whole_file.h"

namespace kiln::rules {
namespace {

constexpr std::string_view kSuffix = ".alerts";
constexpr std::string_view kDraftSuffix = ".alerts.new";

std::string FileName(const GroupDefinition& group, std::string_view suffix = kSuffix) {
  return fmt::format("{:016x}{}", group.Hash(), suffix);
}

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

std::vector<StateFolder::SavedRule> ReadGroup(std::string_view file) {
  const std::optional<std::string_view> payload = storage::ReadFrame(storage::FrameKind::kAlerts, file, 0);
  if (!payload) storage::FailDamaged("its checksum is wrong");
  ByteReader reader(*payload);
  const std::string key(reader.String());
  const int64_t due_ms = reader.SignedVarint();
  std::vector<StateFolder::SavedRule> rules(reader.Count());
  for (StateFolder::SavedRule& rule : rules) rule = {key, std::string(reader.String()), due_ms, ReadAlerts(reader)};
  return rules;
}

}  // namespace

std::vector<StateFolder::SavedRule> StateFolder::Read() const {
  std::vector<SavedRule> rules;
  if (!env_.Exists(directory_)) return rules;
  for (const std::string& name : env_.List(directory_)) {
    if (!name.ends_with(kSuffix)) continue;
    try {
      const auto file = env_.Map(directory_ / name);
      std::ranges::move(storage::InFile(directory_ / name, [&] { return ReadGroup(file->bytes()); }),
                        std::back_inserter(rules));
    } catch (const Error& error) {
      LogError(fmt::format("{}; the alerts of that group start anew", error.what()));
    }
  }
  return rules;
}

void StateFolder::Save(const GroupDefinition& group, std::span<const Alerts* const> alerts, int64_t due_ms) const {
  const std::filesystem::path path = directory_ / FileName(group);
  if (std::ranges::all_of(alerts, &Alerts::empty)) {
    if (!env_.Exists(path)) return;
    env_.Remove(path);
    env_.SyncDirectory(directory_);
  } else {
    std::string payload;
    AppendString(payload, group.Key());
    AppendSignedVarint(payload, due_ms);
    AppendVarint(payload, alerts.size());
    for (size_t i = 0; i < alerts.size(); ++i) {
      AppendString(payload, group.rules[i].Identity());
      AppendAlerts(payload, *alerts[i]);
    }
    env_.CreateDirectory(directory_);
    storage::ReplaceFile(env_, path, storage::FrameHeader(storage::FrameKind::kAlerts, 0, payload) + payload);
  }
}

void StateFolder::RemoveAllBut(std::span<const GroupDefinition* const> groups) const {
  if (!env_.Exists(directory_)) return;
  std::set<std::string> kept;
  for (const GroupDefinition* group : groups) kept.insert({FileName(*group), FileName(*group, kDraftSuffix)});
  for (const std::string& name : env_.List(directory_)) {
    const bool is_ours = name.ends_with(kSuffix) || name.ends_with(kDraftSuffix);
    if (is_ours && !kept.contains(name)) env_.Remove(directory_ / name);
  }
  env_.SyncDirectory(directory_);
}

}  // namespace kiln::rules
