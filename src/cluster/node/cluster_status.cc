#include "cluster/node/cluster_status.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "base/bytes.h"
#include "promql/text.h"

namespace kiln::cluster {
namespace {

using promql::Quoted;

constexpr uint64_t kSelfReportVersion = 1;

SelfReport DecodeSelfReport(std::string_view bytes) {
  ByteReader reader(bytes);
  if (reader.Varint() != kSelfReportVersion) throw Error(ErrorKind::kCorrupt, "it is of another release");
  SelfReport report = {std::string(reader.String()), reader.Varint() != 0, std::string(reader.String())};
  for (size_t count = reader.Count(); count > 0; --count) {
    PartitionStatus& held = report.partitions.emplace_back();
    held.partition = reader.Varint();
    held.state = static_cast<PartitionState>(std::min(reader.Varint(), static_cast<uint64_t>(PartitionState::kStuck)));
    for (int64_t* offset : {&held.offset, &held.end_offset, &held.published_offset}) *offset = reader.SignedVarint();
    held.manifest = reader.Varint();
    held.error = reader.String();
  }
  for (size_t count = reader.Count(); count > 0; --count) {
    const std::string_view name = reader.String();
    report.traits.emplace(name, reader.String());
  }
  return report;
}

std::string ErrorField(std::string_view error) { return error.empty() ? "" : R"(,"error":)" + Quoted(error); }

}  // namespace

std::string SelfReport::Encode() const {
  std::string out;
  AppendVarint(out, kSelfReportVersion);
  AppendString(out, node);
  AppendVarint(out, is_ready ? 1 : 0);
  AppendString(out, trouble);
  AppendVarint(out, partitions.size());
  for (const PartitionStatus& held : partitions) {
    AppendVarint(out, held.partition);
    AppendVarint(out, static_cast<uint64_t>(held.state));
    for (const int64_t offset : {held.offset, held.end_offset, held.published_offset}) AppendSignedVarint(out, offset);
    AppendVarint(out, held.manifest);
    AppendString(out, held.error);
  }
  AppendVarint(out, traits.size());
  for (const auto& [name, digest] : traits) {
    AppendString(out, name);
    AppendString(out, digest);
  }
  return out;
}

ClusterStatus::ClusterStatus(std::vector<Reports::Reply> replies, std::vector<std::vector<Owner>> owners)
    : owners_(std::move(owners)) {
  for (Reports::Reply& reply : replies) {
    Known& node = nodes_.emplace_back(Known{std::move(reply.node), std::move(reply.error)});
    if (reply.report.empty()) continue;
    try {
      SelfReport report = DecodeSelfReport(reply.report);
      const bool is_that_node = report.node == node.status.facts.id;
      node.error = is_that_node ? report.trouble : fmt::format("the node {} answers at its URL", report.node);
      if (is_that_node) node.report = std::move(report);
    } catch (const Error& error) {
      node.error = fmt::format("its report cannot be read: {}", error.what());
    }
  }
}

const PartitionStatus* ClusterStatus::Known::Holding(uint32_t partition) const {
  if (!report) return nullptr;
  const auto held = std::ranges::find(report->partitions, partition, &PartitionStatus::partition);
  return held == report->partitions.end() ? nullptr : &*held;
}

const Owner* ClusterStatus::AnnouncementOf(const Known& node, uint32_t partition) const {
  if (partition >= owners_.size()) return nullptr;
  const auto owner = std::ranges::find(owners_[partition], node.status.facts.id, &Owner::node);
  return owner == owners_[partition].end() ? nullptr : &*owner;
}

std::vector<std::string> ClusterStatus::Disagreements() const {
  std::map<std::string_view, std::map<std::string_view, std::vector<std::string_view>>> nodes;  // By trait and digest.
  for (const Known& node : nodes_) {
    if (!node.report) continue;
    for (const auto& [trait, digest] : node.report->traits) nodes[trait][digest].push_back(node.status.facts.id);
  }
  std::vector<std::string> sentences;
  for (const auto& [trait, by_digest] : nodes) {
    if (by_digest.size() == 1) continue;
    std::set<std::string> camps;
    for (const auto& [digest, ids] : by_digest) camps.insert(fmt::to_string(fmt::join(ids, ", ")));
    sentences.push_back(fmt::format("the nodes differ in their {}: {}", trait, fmt::join(camps, " against ")));
  }
  return sentences;
}

bool ClusterStatus::IsSettled() const {
  std::map<std::string_view, std::multiset<size_t>> shares;  // By replica set.
  for (const Known& node : nodes_) {
    if (node.status.state != NodeStatus::State::kAlive) continue;
    std::multiset<size_t>& of_set = shares[node.status.facts.replica_set];
    if (!node.report) continue;
    for (const PartitionStatus& held : node.report->partitions) {
      if (held.state != PartitionState::kServing || AnnouncementOf(node, held.partition) == nullptr) return false;
    }
    of_set.insert(node.report->partitions.size());
  }
  // A set announces one owner for each partition, so as many as there are partitions are all of them.
  return !shares.empty() && std::ranges::all_of(shares, [&](const auto& set) {
    size_t served = 0;
    for (const size_t share : set.second) served += share;
    return served == owners_.size() && served > 0 && *set.second.rbegin() - *set.second.begin() <= 1;
  });
}

std::string ClusterStatus::NodeJson(const Known& node) {
  using enum NodeStatus::State;
  const NodeFacts& facts = node.status.facts;
  const std::string_view absence = node.status.state == kStopped ? "stopped" : "silent";
  const std::string_view presence = node.report ? "alive" : "unreachable";
  return fmt::format(R"({{"id":{},"replicaSet":{},"url":{},"state":"{}","ready":{},"lastAnnounced":"{}"{}}})",
                     Quoted(facts.id), Quoted(facts.replica_set), Quoted(facts.url),
                     node.status.state == kAlive ? presence : absence, node.report && node.report->is_ready,
                     FormatRfc3339(node.status.announced_ms), ErrorField(node.error));
}

std::string ClusterStatus::PartitionJson(uint32_t partition, int64_t end_offset) const {
  for (const Known& node : nodes_) {
    if (const PartitionStatus* held = node.Holding(partition)) end_offset = std::max(end_offset, held->end_offset);
  }
  std::vector<std::string> owners;
  for (const Known& node : nodes_) {
    const Owner* const announced = AnnouncementOf(node, partition);
    const PartitionStatus* const held = node.Holding(partition);
    if (announced == nullptr && held == nullptr) continue;
    const std::string progress =
        held == nullptr
            ? R"("state":"unknown")"
            : fmt::format(R"("state":"{}","offset":{},"lag":{},"manifest":{},"publishedOffset":{}{})",
                          NameOf(held->state), held->offset, std::max<int64_t>(end_offset - held->offset, 0),
                          held->manifest, held->published_offset, ErrorField(held->error));
    owners.push_back(fmt::format(R"({{"node":{},"replicaSet":{},"epoch":{},{}}})", Quoted(node.status.facts.id),
                                 Quoted(node.status.facts.replica_set),
                                 announced != nullptr ? std::to_string(announced->epoch) : "null", progress));
  }
  return fmt::format(R"({{"partition":{},"endOffset":{},"owners":[{}]}})", partition, end_offset,
                     fmt::join(owners, ","));
}

std::string ClusterStatus::Json(std::string_view cluster, std::string_view asking_node,
                                std::span<const int64_t> end_offsets) const {
  std::vector<std::string> problems = Disagreements();
  if (end_offsets.empty()) problems.emplace_back("the log is out of reach, so its end offsets may be old");
  for (std::string& problem : problems) problem = Quoted(problem);
  std::vector<std::string> nodes(nodes_.size());
  std::ranges::transform(nodes_, nodes.begin(), NodeJson);
  std::vector<std::string> partitions(owners_.size());
  for (uint32_t i = 0; i < partitions.size(); ++i) {
    partitions[i] = PartitionJson(i, i < end_offsets.size() ? end_offsets[i] : 0);
  }
  return fmt::format(R"({{"cluster":{},"node":{},"settled":{},"problems":[{}],"nodes":[{}],"partitions":[{}]}})",
                     Quoted(cluster), Quoted(asking_node), IsSettled(), fmt::join(problems, ","), fmt::join(nodes, ","),
                     fmt::join(partitions, ","));
}

}  // namespace kiln::cluster
