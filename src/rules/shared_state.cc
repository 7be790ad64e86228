#include "rules/shared_state.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <utility>

#include "rules/saved_alerts.h"

namespace kiln::rules {
namespace {

constexpr uint64_t kRulesReportVersion = 1;

// Nodes may differ in their rules for a while. Those of one identity keep their order.
template <typename Item>
std::vector<Item> ArrangedFor(const GroupDefinition& group, std::multimap<std::string, Item> by_identity) {
  std::vector<Item> arranged(group.rules.size());
  for (size_t i = 0; i < arranged.size(); ++i) {
    const auto [first, end] = by_identity.equal_range(group.rules[i].Identity());
    if (first != end) arranged[i] = std::move(by_identity.extract(first).mapped());
  }
  return arranged;
}

void AppendTiming(std::string& out, const Timing& timing) {
  AppendVarint(out, timing.started_at_ms ? 1 : 0);
  if (timing.started_at_ms) AppendSignedVarint(out, *timing.started_at_ms);
  AppendFixed(out, timing.seconds);
}

Timing ReadTiming(ByteReader& reader) {
  Timing timing;
  if (reader.Varint() != 0) timing.started_at_ms = reader.SignedVarint();
  timing.seconds = reader.Fixed<double>();
  return timing;
}

struct ReportedGroup {
  Timing timing;
  std::multimap<std::string, RuleStatus> rules;  // By identity.
};

// The latest of each duty.
std::map<std::string, ReportedGroup> ReadRulesReports(std::span<const std::string> reports) {
  std::map<std::string, ReportedGroup> latest;
  for (const std::string& report : reports) {
    ByteReader reader(report);
    if (reader.empty() || reader.Varint() != kRulesReportVersion) continue;
    while (!reader.empty()) {
      ReportedGroup& known = latest[std::string(reader.String())];
      ReportedGroup group = {ReadTiming(reader)};
      for (size_t count = reader.Count(); count > 0; --count) {
        const std::string_view identity = reader.String();
        group.rules.emplace(identity, RuleStatus{ReadTiming(reader), std::string(reader.String()), ReadAlerts(reader)});
      }
      if (group.timing.started_at_ms > known.timing.started_at_ms) known = std::move(group);
    }
  }
  return latest;
}

}  // namespace

void NameDuties(std::span<GroupDefinition> groups) {
  std::map<std::string_view, int> namesakes;
  for (GroupDefinition& group : groups) group.duty = fmt::format("rules {} {}", ++namesakes[group.name], group.name);
}

std::vector<Alerts> LoadSharedAlerts(Sharing& sharing, const GroupDefinition& group, int64_t since_ms) {
  const std::string file = std::ranges::any_of(group.rules, &RuleDefinition::is_alert) ? sharing.Load(group.duty) : "";
  std::multimap<std::string, Alerts> saved;
  for (SavedRule& rule : file.empty() ? std::vector<SavedRule>() : DecodeSavedGroup(file)) {
    if (rule.due_ms >= since_ms) saved.emplace(std::move(rule.identity), std::move(rule.alerts));
  }
  return ArrangedFor(group, std::move(saved));
}

std::string ReportOf(const Status& status) {
  std::string report;
  AppendVarint(report, kRulesReportVersion);
  for (const auto& group : status) {
    if (!group->timing.started_at_ms) continue;
    AppendString(report, group->definition->duty);
    AppendTiming(report, group->timing);
    AppendVarint(report, group->rules.size());
    for (size_t i = 0; i < group->rules.size(); ++i) {
      AppendString(report, group->definition->rules[i].Identity());
      AppendTiming(report, group->rules[i].timing);
      AppendString(report, group->rules[i].error);
      AppendAlerts(report, group->rules[i].alerts);
    }
  }
  return report;
}

Status StatusOfCluster(const Status& own, std::span<const std::string> reports, Sharing& sharing, int64_t since_ms) {
  std::map<std::string, ReportedGroup> reported = ReadRulesReports(reports);
  Status whole = own;
  for (std::shared_ptr<const GroupStatus>& group : whole) {
    const GroupDefinition& definition = *group->definition;
    ReportedGroup& other = reported[definition.duty];
    if (group->timing.started_at_ms && group->timing.started_at_ms >= other.timing.started_at_ms) continue;
    GroupStatus shown = {.definition = group->definition,
                         .timing = other.timing,
                         .rules = ArrangedFor(definition, std::move(other.rules))};
    if (!other.timing.started_at_ms) {
      std::vector<Alerts> saved = LoadSharedAlerts(sharing, definition, since_ms);
      for (size_t i = 0; i < saved.size(); ++i) {
        std::erase_if(saved[i], [](const auto& entry) { return !entry.second.active(); });
        shown.rules[i].alerts = std::move(saved[i]);
      }
    }
    group = std::make_shared<const GroupStatus>(std::move(shown));
  }
  return whole;
}

}  // namespace kiln::rules
