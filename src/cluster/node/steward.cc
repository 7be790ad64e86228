#include "cluster/node/steward.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/bytes.h"
#include "base/log.h"
#include "cluster/node/charter.h"
#include "storage/fields.h"

namespace kiln::cluster {
namespace {

// Owners of one partition that binned its events by different rules would give different answers.
NodeFacts FactsOfNode(const NodeOptions& options) {
  NodeFacts facts = {options.id, options.replica_set, options.url};
  std::string rules;
  for (const storage::LiveRule& rule : options.storage.live_rules.value_or(std::vector<storage::LiveRule>())) {
    facts.live_rule_names.push_back(rule.name);
    AppendString(rules, rule.name);
    storage::AppendMatchers(rules, rule.matchers);
    AppendVarint(rules, rule.by.size());
    for (const std::string& label : rule.by) AppendString(rules, label);
    for (const int64_t number : {rule.bin_ms, rule.window_ms, int64_t{rule.drops_raw}}) AppendVarint(rules, number);
  }
  facts.fingerprint = DigestText(rules);
  return facts;
}

}  // namespace

Steward::Steward(const NodeOptions& options, std::shared_ptr<objects::ObjectStore> shared, Log& log,
                 const std::function<void(Membership&)>& admit, const Interrupt& interrupt)
    : self_(FactsOfNode(options)),
      partitions_(log.partitions()),
      replicas_({.storage = options.storage,
                 .shared = std::move(shared),
                 .on_caught_up = [this](uint32_t partition) { Announce(partition); },
                 .publish_interval_ms = options.publish_interval_ms},
                log),
      membership_(JoinCluster(
          options.kafka,
          {.self = self_,
           .session_ms = options.session_ms,
           .admit =
               [this, admit, since_ms = Env::System().NowMs() - 2 * options.session_ms](Membership& joining) mutable {
                 // Until this node has announced itself, one that crashed long ago passes for alive.
                 RequireAgreement(joining, std::exchange(since_ms, 0));
                 admit(joining);
               },
           .on_gained = [this](uint32_t partition) { Gain(partition); },
           .on_lost = [this](uint32_t partition) { Lose(partition); },
           .on_expelled = options.on_expelled},
          interrupt)) {}

Steward::~Steward() {
  std::unique_ptr<Membership> ending;
  const std::lock_guard lock(announcing_mutex_);
  ending.swap(membership_);
}

void Steward::RequireAgreement(const Membership& membership, int64_t announced_since_ms) const {
  for (const NodeStatus& other : membership.Nodes()) {
    if (other.facts.id == self_.id || other.state != NodeStatus::State::kAlive) continue;
    if (other.facts.fingerprint == self_.fingerprint || other.announced_ms < announced_since_ms) continue;
    throw Error(ErrorKind::kBadInput,
                fmt::format("the node {} has other live windows. Give all nodes the same --live-windows; to change "
                            "them, stop all nodes first",
                            other.facts.id));
  }
}

void Steward::Begin() {
  const std::lock_guard lock(assignment_mutex_);
  has_begun_ = true;
  for (const uint32_t partition : assigned_) replicas_.Gain(partition);
}

void Steward::Gain(uint32_t partition) {
  const std::lock_guard lock(assignment_mutex_);
  assigned_.insert(partition);
  if (has_begun_ && !is_stopping_) replicas_.Gain(partition);
}

void Steward::Lose(uint32_t partition) {
  const std::lock_guard lock(assignment_mutex_);
  assigned_.erase(partition);
  replicas_.Lose(partition);
}

void Steward::Announce(uint32_t partition) {
  const std::lock_guard lock(announcing_mutex_);
  if (membership_ && !is_stopping_) membership_->SetServing(partition, true);
}

// Once ready it stays so: it takes writes and answers queries while it loads another node's partitions.
std::optional<std::string> Steward::WhyNotReady() {
  if (is_stopping_) return "Kiln is stopping";
  if (was_ready_) return std::nullopt;
  std::optional<std::string> missing = WhatIsMissing();
  if (!missing) was_ready_ = true;
  return missing;
}

std::optional<std::string> Steward::WhatIsMissing() {
  if (const std::string trouble = membership_->trouble(); !trouble.empty()) return "Kiln is joining: " + trouble;
  const size_t others = std::ranges::count_if(membership_->Nodes(), [&](const NodeStatus& node) {
    return node.facts.replica_set == self_.replica_set && node.facts.id != self_.id &&
           node.state == NodeStatus::State::kAlive;
  });
  // Those that others must give up come in a second round.
  std::unique_lock lock(assignment_mutex_);
  const std::set<uint32_t> assigned = assigned_;
  lock.unlock();
  if (assigned.size() < partitions_ / (others + 1)) return "Kiln is waiting for its share of the partitions";

  for (const PartitionStatus& held : replicas_.partitions()) {
    if (held.state == PartitionState::kServing) continue;
    return fmt::format("the state of partition {} is {}", held.partition, NameOf(held.state));
  }
  const std::vector<std::vector<Owner>> owners = membership_->Owners();
  for (const uint32_t partition : assigned) {
    if (partition < owners.size() && std::ranges::count(owners[partition], self_.id, &Owner::node) > 0) continue;
    return fmt::format("partition {} is not announced yet", partition);
  }
  return std::nullopt;
}

bool Steward::IsCoveredByAnotherSet() const {
  const std::vector<std::vector<Owner>> owners = membership_->Owners();
  const auto is_of_another_set = [&](const Owner& owner) { return owner.replica_set != self_.replica_set; };
  return std::ranges::all_of(replicas_.partitions(), [&](const PartitionStatus& held) {
    return held.partition < owners.size() && std::ranges::any_of(owners[held.partition], is_of_another_set);
  });
}

void Steward::HandOver() {
  if (is_stopping_.exchange(true)) return;
  const bool keeps_place = IsCoveredByAnotherSet();
  LogInfo(keeps_place ? "another replica set serves this node's partitions, which wait for it for one session"
                      : "handing the partitions over");
  for (uint32_t partition = 0; keeps_place && partition < partitions_; ++partition) {
    membership_->SetServing(partition, false);
  }
  replicas_.Stop();
  if (!keeps_place) membership_->Leave();
}

}  // namespace kiln::cluster
