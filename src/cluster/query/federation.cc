#include "cluster/query/federation.h"

#include <algorithm>
#include <mutex>

#include "base/limits.h"
#include "cluster/query/cluster_snapshot.h"
#include "cluster/query/cover.h"
#include "cluster/query/sessions.h"

namespace kiln::cluster {
namespace {

class ClusterReader : public storage::Reader {
 public:
  ClusterReader(const Cluster& cluster, ThreadPool& pool, const storage::ReadTerms& terms)
      : cluster_(cluster), pool_(pool), terms_(terms) {}

  std::unique_ptr<compute::Snapshot> Open(std::span<const compute::Selection> selections,
                                          const compute::QueryLimits& limits) override {
    // A query that reads no data is answered whatever state the cluster is in.
    if (selections.empty()) return NewClusterSnapshot(NewShardUnion({}, {}, 0), {}, limits, pool_);
    const std::vector<std::string> live_rule_names = cluster_.roster.LiveRuleNames();
    ShardSubject subject = {{selections.begin(), selections.end()}, limits};
    std::vector<BinSelection> bins = SetBinsApart(live_rule_names, subject.selections);
    return NewClusterSnapshot(Reach(subject, live_rule_names), std::move(bins), limits, pool_);
  }

  LabelTable Series(std::span<const compute::Selection> selections) override {
    const LabelTable all = LookUp(selections, &Shard::Series);
    // Only the series of live windows lie in several partitions.
    return cluster_.roster.LiveRuleNames().empty() ? all : all.Take(all.GroupEqualRows().FirstRows());
  }

  storage::Status WholeStatus() override { return LookUp({}, &Shard::Status); }

  std::vector<std::string> warnings() const override {
    const std::lock_guard lock(mutex_);
    return warnings_;
  }

 private:
  std::unique_ptr<Shard> Reach(const ShardSubject& subject, const std::vector<std::string>& live_rule_names) {
    Cover cover = OpenCover(cluster_, terms_, subject, live_rule_names);
    const std::lock_guard lock(mutex_);
    if (!cover.warning.empty() && std::ranges::count(warnings_, cover.warning) == 0) warnings_.push_back(cover.warning);
    return std::move(cover.shard);
  }

  template <typename Answer>
  Answer LookUp(std::span<const compute::Selection> selections, Answer (Shard::*ask)()) {
    const ShardSubject subject = {{selections.begin(), selections.end()},
                                  {.interrupt = {LimitMsOf(Limit::kQueryMs), {}}}};
    Answer answer;
    promql::WithFailover(
        [&](bool /*cpu_only*/) { answer = (*Reach(subject, cluster_.roster.LiveRuleNames()).*ask)(); });
    return answer;
  }

  const Cluster& cluster_;
  ThreadPool& pool_;
  const storage::ReadTerms terms_;
  mutable std::mutex mutex_;
  std::vector<std::string> warnings_;
};

}  // namespace

struct Federation::Parts {
  Parts(FederationOptions given, Log& log, const Roster& roster, Holdings& holdings)
      : options(std::move(given)),
        sessions(options, log, roster, holdings, pool),
        cluster{options, log, roster, peers} {}

  const FederationOptions options;
  ThreadPool pool{options.threads};
  Sessions sessions;
  Peers peers{options};
  const Cluster cluster;
};

Federation::Federation(FederationOptions options, Log& log, const Roster& roster, Holdings& holdings)
    : parts_(std::make_unique<Parts>(std::move(options), log, roster, holdings)) {}

Federation::~Federation() = default;

std::unique_ptr<storage::Reader> Federation::NewReader(const storage::ReadTerms& terms) {
  return std::make_unique<ClusterReader>(parts_->cluster, parts_->pool, terms);
}

std::string Federation::Answer(std::string_view request) { return parts_->sessions.Answer(request); }

FederationCounts Federation::counts() const {
  FederationCounts counts = parts_->peers.counts();
  counts.open_snapshots = parts_->sessions.size();
  return counts;
}

}  // namespace kiln::cluster
