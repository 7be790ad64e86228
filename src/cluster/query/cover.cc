#include "cluster/query/cover.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <future>
#include <map>
#include <set>
#include <thread>

#include "cluster/query/remote_shard.h"
#include "compute/memory_budget.h"
#include "gpu/trace.h"
#include "model/all_rows.h"

namespace kiln::cluster {
namespace {

// The tasks only wait, so a pool would have to be as large as all queries' owners together.
void OnThreadsOfTheirOwn(size_t count, const std::function<void(size_t)>& task) {
  std::vector<std::future<void>> others;
  for (size_t i = 1; i < count; ++i) others.push_back(std::async(std::launch::async, std::cref(task), i));
  if (count > 0) task(0);
  for (std::future<void>& other : others) other.get();
}

class CoverSearch {
 public:
  CoverSearch(const Cluster& cluster, const storage::ReadTerms& terms, const ShardSubject& subject,
              const std::vector<std::string>& live_rule_names)
      : cluster_(cluster),
        terms_(terms),
        subject_(subject),
        live_rule_names_(live_rule_names),
        offsets_(terms.allows_stale ? std::vector<int64_t>(cluster.log.partitions())
                                    : cluster.log.EndOffsets(subject.limits.interrupt)) {
    for (const uint32_t partition : AllRows(offsets_.size())) uncovered_[partition];
  }

  Cover Run() {
    constexpr std::chrono::milliseconds kPause(100);
    const Stopwatch searching;
    while (!uncovered_.empty()) {
      subject_.limits.interrupt.Check();
      if (std::vector<Errand> errands = Assign(); !errands.empty()) {
        OnThreadsOfTheirOwn(errands.size(), [&](size_t i) { Send(errands[i]); });
        for (Errand& errand : errands) Settle(errand);
        continue;
      }
      if (terms_.allows_partial) break;
      if (searching.Seconds() >= Seconds(cluster_.options.owner_wait_ms)) {
        throw Error(ErrorKind::kUnavailable, Lack() + "; try again, or ask with partial_response=true");
      }
      std::this_thread::sleep_for(kPause);
      for (auto& [partition, trouble] : uncovered_) trouble.tried.clear();
    }
    if (!uncovered_.empty()) cluster_.peers.CountPartialRead();
    return {
        NewShardUnion(std::move(shards_), OnThreadsOfTheirOwn, compute::HostBytesMax(subject_.limits.memory_bytes_max)),
        uncovered_.empty() ? "" : "the answer is partial: " + Lack()};
  }

 private:
  struct Trouble {
    std::set<std::string> tried;                 // Nodes, in this round.
    std::map<std::string, std::string> excuses;  // By node.
  };

  // The partitions that one node is asked for.
  struct Errand {
    Owner owner;
    std::vector<wire::PartitionAt> partitions;
    bool has_alternatives = true;
    std::unique_ptr<RemoteShard> shard;
    std::map<uint32_t, std::string> declined;
  };

  // Each node reads its own replica set, so clients that are spread over the nodes are spread over the sets.
  auto RankOf(const Owner& owner) const {
    return std::tuple(cluster_.peers.IsSuspect(owner.url), owner.replica_set != cluster_.options.replica_set,
                      owner.replica_set);
  }

  std::vector<Errand> Assign() const {
    std::vector<std::vector<Owner>> owners = cluster_.roster.Owners();
    owners.resize(offsets_.size());
    std::vector<Errand> errands;
    for (const auto& [partition, trouble] : uncovered_) {
      std::vector<Owner>& left = owners[partition];
      std::erase_if(left, [&](const Owner& owner) { return trouble.tried.contains(owner.node); });
      if (left.empty()) continue;
      const Owner& best = *std::ranges::min_element(left, {}, [this](const Owner& owner) { return RankOf(owner); });
      auto errand = std::ranges::find_if(errands, [&](const Errand& one) { return one.owner.node == best.node; });
      if (errand == errands.end()) errand = errands.insert(errands.end(), Errand{best});
      errand->partitions.push_back({partition, offsets_[partition]});
      errand->has_alternatives &= left.size() > 1;
    }
    return errands;
  }

  void Send(Errand& errand) const {
    const FederationOptions& options = cluster_.options;
    const int64_t patience_ms = errand.has_alternatives ? options.patience_ms : options.owner_wait_ms;
    // Twice its share, so that all replies together stay near the budget, and yet uneven ones pass.
    const uint64_t bytes_max = compute::HostBytesMax(subject_.limits.memory_bytes_max);
    const uint64_t share = std::min(bytes_max, bytes_max / offsets_.size() * 2 * errand.partitions.size());
    errand.shard = std::make_unique<RemoteShard>(cluster_.peers, errand.owner, patience_ms, subject_.limits.interrupt);
    try {
      for (wire::Decline& decline : errand.shard->Open({errand.owner.node, cluster_.log.id(), live_rule_names_,
                                                        errand.partitions, patience_ms, share, subject_})) {
        errand.declined[decline.partition] = fmt::format("node {}: {}", errand.owner.node, decline.why);
      }
      if (!errand.declined.empty()) cluster_.peers.Suspect(errand.owner.url);
    } catch (const compute::SnapshotLost& lost) {
      for (const wire::PartitionAt& place : errand.partitions) errand.declined[place.partition] = lost.what();
    }
  }

  void Settle(Errand& errand) {
    for (const wire::PartitionAt& place : errand.partitions) {
      const auto declined = errand.declined.find(place.partition);
      if (declined == errand.declined.end()) {
        uncovered_.erase(place.partition);
        continue;
      }
      Trouble& trouble = uncovered_[place.partition];
      trouble.tried.insert(errand.owner.node);
      trouble.excuses[errand.owner.node] = declined->second;
    }
    if (errand.declined.size() < errand.partitions.size()) shards_.push_back(std::move(errand.shard));
  }

  std::string Lack() const {
    constexpr size_t kShownMax = 4;
    std::vector<uint32_t> partitions;
    std::set<std::string_view> excuses;
    for (const auto& [partition, trouble] : uncovered_) {
      partitions.push_back(partition);
      for (const auto& [node, excuse] : trouble.excuses) {
        if (excuses.size() < kShownMax) excuses.insert(excuse);
      }
    }
    return fmt::format("no owner serves partition{} {} of {} ({})", partitions.size() == 1 ? "" : "s",
                       fmt::join(partitions, ", "), offsets_.size(),
                       excuses.empty() ? "none is announced" : fmt::to_string(fmt::join(excuses, "; ")));
  }

  const Cluster& cluster_;
  const storage::ReadTerms& terms_;
  const ShardSubject& subject_;
  const std::vector<std::string>& live_rule_names_;
  const std::vector<int64_t> offsets_;
  std::map<uint32_t, Trouble> uncovered_;
  std::vector<std::unique_ptr<Shard>> shards_;
};

}  // namespace

Cover OpenCover(const Cluster& cluster, const storage::ReadTerms& terms, const ShardSubject& subject,
                const std::vector<std::string>& live_rule_names) {
  const gpu::Trace trace("reach the owners");
  return CoverSearch(cluster, terms, subject, live_rule_names).Run();
}

}  // namespace kiln::cluster
