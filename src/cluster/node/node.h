#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cluster/node/member.h"
#include "cluster/node/options.h"
#include "rules/sharing.h"
#include "storage/database.h"

namespace kiln::cluster {

// A whole cluster as one database, and this process's part in it; see docs/cluster.md. Writes go to the log, and reads
// to the partitions' owners. Thread-safe.
class Node : public storage::Database, public Member, public rules::Sharing {
 public:
  // Founds the cluster or joins it; partitions come later. Throws kBadInput if the options disagree with the cluster or
  // with the data folder, and kUnavailable if Kafka or the shared store is out of reach.
  Node(NodeOptions options, const Interrupt& interrupt);
  ~Node() override;

  const std::string& id() const;

  // The first step of a clean stop: the node is no longer ready, and its partitions go to others.
  void HandOver();

  // `make` gives this node's report on a topic. An empty one takes the topic back.
  void Offer(const std::string& topic, std::function<std::string()> make);
  // Those of the nodes that answer within a few seconds.
  std::vector<std::string> CollectReports(std::string_view topic);
  // `describe` gives something that all nodes should have alike; only its digest leaves the node. It must stay callable
  // until it is replaced.
  void CompareWithOthers(const std::string& trait, std::function<std::string()> describe);

  void Deliver(const Batch& batch, const Deliveries& deliveries) override;
  void WriteOwn(const Batch& batch, const storage::OwnSeries& own, bool is_limited) override;
  void Flush() override;
  void Delete(std::span<const compute::Selection> selections) override;
  // The snapshot lies in the shared store.
  std::string Backup() override;
  storage::Status status() const override;
  std::unique_ptr<storage::Reader> NewReader(const storage::ReadTerms& terms) override;
  std::unique_ptr<compute::Snapshot> Open(std::span<const compute::Selection> selections,
                                          const compute::QueryLimits& limits) override;
  LabelTable Series(std::span<const compute::Selection> selections) override;

  bool IsNodeSecret(std::string_view secret) const override;
  bool NeedsTokens() const override;
  std::optional<std::string> WhyNotReady() override;
  std::string Answer(std::string_view request) override;
  std::string Report(std::string_view topic) override;
  std::string StatusJson(const Interrupt& interrupt) override;
  std::string MetricsText() const override;

  std::optional<int64_t> TermOf(std::string_view duty) const override;
  void Save(std::string_view duty, std::string_view bytes) override;
  std::string Load(std::string_view duty) override;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace kiln::cluster
