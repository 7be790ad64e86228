#include "rules/state_folder.h"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <set>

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

}  // namespace

std::vector<SavedRule> StateFolder::Read() const {
  std::vector<SavedRule> rules;
  if (!env_.Exists(directory_)) return rules;
  for (const std::string& name : env_.List(directory_)) {
    if (!name.ends_with(kSuffix)) continue;
    try {
      const auto file = env_.Map(directory_ / name);
      std::ranges::move(storage::InFile(directory_ / name, [&] { return DecodeSavedGroup(file->bytes()); }),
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
    env_.CreateDirectory(directory_);
    storage::ReplaceFile(env_, path, EncodeSavedGroup(group, alerts, due_ms));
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
