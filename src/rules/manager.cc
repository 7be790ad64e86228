#include "rules/manager.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <exception>
#include <tuple>

#include "base/log.h"
#include "rules/shared_state.h"

namespace kiln::rules {
namespace {

// So that a step of the clock is noticed.
constexpr int64_t kSleepMsMax = kSecondMs;

// The group's first time after `time_ms`.
int64_t SlotAfter(const GroupDefinition& group, int64_t time_ms) {
  const int64_t interval_ms = group.interval_ms;
  const auto offset_ms = static_cast<int64_t>((group.Hash() >> 16) % interval_ms);
  return time_ms + interval_ms - ((time_ms - offset_ms) % interval_ms + interval_ms) % interval_ms;
}

// The states of rules that have been stopped, until new ones claim them.
class Estate {
 public:
  void Add(const std::string& group_key, const std::string& identity, RuleState state) {
    states_.emplace(std::pair(identity, group_key), std::move(state));
  }

  // A state for each rule of each group; an empty one if it claims none.
  std::vector<Group::State> Share(const std::vector<GroupDefinition>& groups) {
    std::vector<Group::State> shares(groups.size());
    std::vector<std::pair<RuleState*, std::string>> unserved;
    for (size_t g = 0; g < groups.size(); ++g) {
      shares[g].rules.resize(groups[g].rules.size());
      for (size_t r = 0; r < groups[g].rules.size(); ++r) {
        const Key key = {groups[g].rules[r].Identity(), groups[g].Key()};
        const auto own = states_.lower_bound(key);
        if (own != states_.end() && own->first == key) {
          shares[g].rules[r] = std::move(states_.extract(own).mapped());
        } else {
          unserved.emplace_back(&shares[g].rules[r], key.first);
        }
      }
    }
    for (const auto& [state, identity] : unserved) {
      const auto any = states_.lower_bound({identity, ""});
      if (any != states_.end() && any->first.first == identity) *state = std::move(states_.extract(any).mapped());
    }
    return shares;
  }

  // The series that no rule has claimed, by the key of the group that wrote them.
  std::map<std::string, SeriesSet> TakeOrphans() {
    std::map<std::string, SeriesSet> orphans;
    for (auto& [key, state] : states_) orphans[key.second].merge(state.series);
    return orphans;
  }

 private:
  using Key = std::pair<std::string, std::string>;  // The rule's identity, and its group's key.
  std::multimap<Key, RuleState> states_;            // Equal keys stay in their order.
};

void AddSavedAlerts(const StateFolder& folder, int64_t due_ms_min, Estate& estate) try {
  for (SavedRule& rule : folder.Read()) {
    if (rule.due_ms < due_ms_min) continue;
    Output output(0);
    output.AddAlerts(rule.alerts);
    estate.Add(rule.group_key, rule.identity, {std::move(rule.alerts), std::move(output.series())});
  }
} catch (const std::exception& error) {
  LogError(fmt::format("cannot restore the alerts: {}", error.what()));
}

}  // namespace

Manager::Manager(Options options) : options_(std::move(options)), folder_(*options_.env, options_.state_directory) {}

Manager::~Manager() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
    for (const auto& [key, entry] : entries_) entry.group->Abandon();
  }
  changed_.notify_all();
  threads_.clear();
}

Manager::Entries Manager::Retire(std::vector<GroupDefinition>& definitions) {
  std::unique_lock lock(mutex_);
  for (auto& [key, entry] : entries_) entry.retired = true;
  std::erase_if(definitions, [&](const GroupDefinition& definition) {
    const auto entry = entries_.find(definition.Key());
    if (entry == entries_.end() || entry->second.group->definition() != definition) return false;
    entry->second.retired = false;
    return true;
  });
  Entries retired;
  for (const auto& [key, entry] : entries_) {
    if (!entry.retired) continue;
    entry.group->Abandon();
    retired.emplace(key, entry);
  }
  for (const auto& [key, entry] : retired) {
    const Entry& live = entries_.at(key);
    iteration_ended_.wait(lock, [&] { return !live.running; });
  }
  return retired;
}

void Manager::Apply(std::vector<GroupDefinition> definitions, Settings settings) {
  const std::lock_guard applying(apply_mutex_);
  if (options_.sharing != nullptr) NameDuties(definitions);
  const Entries retired = Retire(definitions);
  const int64_t now_ms = options_.env->NowMs();

  Estate estate;
  const bool restores = !restored_ && !definitions.empty() && options_.sharing == nullptr;
  if (restores) AddSavedAlerts(folder_, now_ms - options_.outage_tolerance_ms, estate);
  restored_ |= restores;
  std::map<std::string, Group::State> ended;
  for (const auto& [key, entry] : retired) {
    Group::State& state = ended[key] = entry.group->TakeState();
    const std::vector<RuleDefinition>& rules = entry.group->definition().rules;
    for (size_t i = 0; i < rules.size(); ++i) estate.Add(key, rules[i].Identity(), std::move(state.rules[i]));
  }
  std::vector<Group::State> states = estate.Share(definitions);
  for (auto& [key, series] : estate.TakeOrphans()) ended[key].orphans.merge(series);

  Entries started;
  for (size_t i = 0; i < definitions.size(); ++i) {
    GroupDefinition& definition = definitions[i];
    const std::string key = definition.Key();
    if (auto earlier = ended.extract(key)) {
      earlier.mapped().rules = std::move(states[i].rules);
      states[i] = std::move(earlier.mapped());
    }
    if (restores) HoldAlerts(states[i], definition, settings, now_ms);
    Entry& entry = started[key] = {.due_ms = SlotAfter(definition, now_ms)};
    entry.group = std::make_shared<Group>(std::move(definition), std::move(states[i]), options_, folder_);
  }

  std::vector<const GroupDefinition*> current;
  {
    const std::lock_guard lock(mutex_);
    std::erase_if(entries_, [](const auto& entry) { return entry.second.retired; });
    entries_.merge(started);
    settings_ = std::make_shared<const Settings>(std::move(settings));
    while (threads_.size() < std::min(options_.threads, entries_.size())) threads_.emplace_back([this] { Work(); });
    for (const auto& [key, entry] : entries_) current.push_back(&entry.group->definition());
  }
  changed_.notify_all();

  try {
    if (restored_) folder_.RemoveAllBut(current);
    for (const auto& [key, state] : ended) {
      const auto entry = retired.find(key);
      const int64_t offset_ms = entry == retired.end() ? 0 : entry->second.group->definition().query_offset_ms;
      Output output(std::max(now_ms - offset_ms, state.written_at_ms.value_or(-kTimeMsMax) + 1));
      output.EndOthers(state.orphans);
      output.WriteTo(*options_.sink);
    }
  } catch (const std::exception& error) {
    LogWarning(fmt::format("cannot clear up after the rule groups that are gone: {}", error.what()));
  }
}

void Manager::RunDue() {
  std::unique_lock lock(mutex_);
  while (RunNext(lock) == 0) {
  }
}

Status Manager::status() const {
  Status status;
  {
    const std::lock_guard lock(mutex_);
    for (const auto& [key, entry] : entries_) status.push_back(entry.group->status());
  }
  std::ranges::sort(status, {},
                    [](const auto& group) { return std::tie(group->definition->file, group->definition->name); });
  return status;
}

int64_t Manager::RunNext(std::unique_lock<std::mutex>& lock) {
  const int64_t now_ms = options_.env->NowMs();
  Entry* next = nullptr;
  for (auto& [key, entry] : entries_) {
    if (entry.running || entry.retired) continue;
    const GroupDefinition& definition = entry.group->definition();
    const bool clock_went_back = entry.due_ms - now_ms > 2 * definition.interval_ms;
    if (clock_went_back) entry.due_ms = SlotAfter(definition, now_ms);
    if (next == nullptr || entry.due_ms < next->due_ms) next = &entry;
  }
  if (next == nullptr) return kSleepMsMax;
  if (next->due_ms > now_ms) return next->due_ms - now_ms;

  const int64_t interval_ms = next->group->definition().interval_ms;
  const int64_t missed = (now_ms - next->due_ms) / interval_ms;
  const int64_t time_ms = next->due_ms + missed * interval_ms;
  const std::shared_ptr<const Settings> settings = settings_;
  next->due_ms = time_ms + interval_ms;
  next->running = true;
  lock.unlock();
  try {
    next->group->Evaluate(time_ms, missed, *settings);
  } catch (const std::exception& error) {
    LogError(fmt::format("an iteration of a rule group failed: {}", error.what()));
  }
  lock.lock();
  next->running = false;
  iteration_ended_.notify_all();
  return 0;
}

void Manager::Work() {
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    const int64_t wait_ms = std::min(RunNext(lock), kSleepMsMax);
    if (wait_ms > 0) changed_.wait_for(lock, std::chrono::milliseconds(wait_ms));
  }
}

}  // namespace kiln::rules
