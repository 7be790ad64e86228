#include "cluster/status_sum.h"

#include <algorithm>

namespace kiln::cluster {
namespace {

using storage::LiveRuleStatus;
using storage::Status;

void AddTierUsage(const storage::TierUsage& part, storage::TierUsage& sum) {
  sum.samples += part.samples;
  sum.bytes += part.bytes;
}

void AddLiveRule(const LiveRuleStatus& part, std::vector<LiveRuleStatus>& sums) {
  auto sum = std::ranges::find(sums, part.name, &LiveRuleStatus::name);
  if (sum == sums.end()) sum = sums.insert(sum, {part.name});
  for (const auto count :
       {&LiveRuleStatus::groups, &LiveRuleStatus::binned_total, &LiveRuleStatus::redelivered_total,
        &LiveRuleStatus::late_total, &LiveRuleStatus::early_total, &LiveRuleStatus::overflowed_total}) {
    (*sum).*count += part.*count;
  }
}

}  // namespace

void AddStoreStatus(const Status& part, Status& sum) {
  for (size_t tier = 0; tier < part.tiers.size(); ++tier) AddTierUsage(part.tiers[tier], sum.tiers[tier]);
  AddTierUsage(part.own, sum.own);
  sum.user_times.Include(part.user_times);
  sum.times.Include(part.times);
  for (const auto count :
       {&Status::series, &Status::index_bytes, &Status::blocks, &Status::cold_files, &Status::blocks_to_spill,
        &Status::deletions_to_purge, &Status::stored_samples_total, &Status::late_samples_total,
        &Status::repeated_samples_total, &Status::conflicting_samples_total, &Status::seals_total,
        &Status::merges_total, &Status::spilled_blocks_total, &Status::cold_read_bytes_total}) {
    sum.*count += part.*count;
  }
  sum.cold_cache_bytes = part.cold_cache_bytes;  // They share it.
  for (const LiveRuleStatus& rule : part.live_rules) AddLiveRule(rule, sum.live_rules);
}

}  // namespace kiln::cluster
