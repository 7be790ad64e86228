#include "cluster/query/test_cluster.h"

#include <fmt/format.h>

#include <algorithm>

#include "cluster/partitioning.h"

namespace kiln::cluster {

TestCluster::Node::Node(TestCluster& cluster, Owner owner)
    : cluster_(cluster),
      owner_(std::move(owner)),
      server_([this](const net::TestServer::Request& request) { return Handle(request.body); }) {
  owner_.url = server_.url();
  FederationOptions options = cluster.shape_.options;
  options.node = owner_.node;
  options.replica_set = owner_.replica_set;
  options.threads = 2;
  federation_.emplace(options, cluster.log_, cluster, *this);
}

void TestCluster::Node::Plant(Fault fault) {
  const std::lock_guard lock(mutex_);
  fault_ = std::move(fault);
}

std::string TestCluster::Node::Handle(const std::string& request) {
  {
    wire::Reader reader(request);
    reader.Get<uint8_t>();
    const std::lock_guard lock(mutex_);
    if (auto planted = fault_ ? fault_(reader.Get<wire::Verb>()) : std::nullopt) return *planted;
  }
  return net::TestServer::Answer(200, federation_->Answer(request));
}

std::shared_ptr<storage::Database> TestCluster::Node::Reach(uint32_t partition, int64_t offset, int64_t /*wait_ms*/,
                                                            const Interrupt& /*interrupt*/) {
  if (offset > applied_) throw Error(ErrorKind::kUnavailable, "it is behind");
  const std::shared_ptr<promql::TestStore>& store = cluster_.stores_[partition];
  return {store, &**store};
}

TestCluster::TestCluster(Shape shape) : shape_(std::move(shape)), log_({.partitions = shape_.partitions}) {
  Clear();
  for (uint32_t i = 0; i < shape_.replica_sets * shape_.nodes_per_set; ++i) {
    nodes_.push_back(
        std::make_unique<Node>(*this, Owner{fmt::format("n{}", i), fmt::format("set{}", i / shape_.nodes_per_set)}));
  }
}

void TestCluster::Write(const Batch& batch) {
  std::vector<Batch> parts(shape_.partitions, {batch.label_keys, batch.metrics});
  for (size_t event = 0, field = 0; event < batch.events(); ++event) {
    Batch& part = parts[ClusterPartitionOf(batch.label_keys[batch.event_labels[event]], shape_.partitions)];
    for (; field < batch.event_ends[event]; ++field)
      part.AddField(batch.field_metrics[field], batch.field_values[field]);
    part.EndEvent(batch.event_labels[event], batch.event_times_ms[event]);
  }
  for (uint32_t partition = 0; partition < shape_.partitions; ++partition) {
    (*stores_[partition])->Write(parts[partition]);
    log_.Append(std::vector<LogMessage>{{partition}});
  }
}

void TestCluster::Clear() {
  stores_.resize(shape_.partitions);
  for (auto& store : stores_) {
    store = std::make_shared<promql::TestStore>(
        shape_.accelerator,
        storage::Options{.threads = 1, .partitions = 1, .live_rules = shape_.live_rules, .works_in_background = false});
  }
}

void TestCluster::Flush() {
  for (const auto& store : stores_) (*store)->Flush();
}

uint64_t TestCluster::OpenSnapshots() {
  uint64_t count = 0;
  for (const auto& node : nodes_) count += node->federation().counts().open_snapshots;
  return count;
}

std::vector<std::vector<Owner>> TestCluster::Owners() const {
  std::vector<std::vector<Owner>> owners(shape_.partitions);
  for (uint32_t partition = 0; partition < shape_.partitions; ++partition) {
    for (size_t i = partition % shape_.nodes_per_set; i < nodes_.size(); i += shape_.nodes_per_set) {
      owners[partition].push_back(nodes_[i]->owner());
    }
  }
  return owners;
}

std::vector<std::string> TestCluster::LiveRuleNames() const {
  std::vector<std::string> names(shape_.live_rules.size());
  std::ranges::transform(shape_.live_rules, names.begin(), &storage::LiveRule::name);
  std::ranges::sort(names);
  return names;
}

}  // namespace kiln::cluster
