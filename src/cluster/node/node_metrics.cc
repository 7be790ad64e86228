#include "cluster/node/node_metrics.h"

#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

#include <algorithm>

namespace kiln::cluster {
namespace {

class ClusterFamilies {
 public:
  // Adds a sample to the family of that name, which is a counter if the name says so.
  void Add(const std::string& name, const char* help, double value,
           std::vector<prometheus::ClientMetric::Label> labels = {}) {
    const std::string full_name = "kiln_cluster_" + name;
    auto family = std::ranges::find(families_, full_name, &prometheus::MetricFamily::name);
    if (family == families_.end()) {
      using enum prometheus::MetricType;
      family = families_.insert(family, {full_name, help, name.ends_with("_total") ? Counter : Gauge});
    }
    prometheus::ClientMetric& metric = family->metric.emplace_back();
    metric.label = std::move(labels);
    metric.counter.value = metric.gauge.value = value;
  }

  std::string Text() const { return prometheus::TextSerializer().Serialize(families_); }

 private:
  std::vector<prometheus::MetricFamily> families_;
};

void DescribePartition(const PartitionStatus& held, ClusterFamilies& families) {
  const auto add = [&](const std::string& name, const char* help, double value) {
    families.Add(name, help, value, {{"partition", std::to_string(held.partition)}});
  };
  add("partition_serving", "1 once a partition of this node has caught up, unless it is stuck.",
      held.state == PartitionState::kServing ? 1 : 0);
  add("partition_failing", "1 while it cannot load, apply the log, publish or adopt.", held.error.empty() ? 0 : 1);
  add("lag_entries", "Entries of the log that it has yet to apply.", std::max<int64_t>(held.lag(), 0));
  add("unpublished_entries", "Entries that it has applied, and that only the log keeps.",
      std::max<int64_t>(held.offset - held.published_offset, 0));
  add("publishes_total", "Manifests that this node published.", held.publishes_total);
  add("adoptions_total", "Manifests of other nodes that it adopted.", held.adoptions_total);
  add("uploaded_bytes_total", "Bytes sent to the shared store.", held.uploaded_bytes_total);
  add("downloaded_bytes_total", "Bytes fetched from the shared store.", held.downloaded_bytes_total);
}

}  // namespace

std::string NodeReadings::MetricsText() const {
  ClusterFamilies families;
  families.Add("node_info", "Always 1; the labels say which node this is.", 1,
               {{"cluster", cluster}, {"node", node}, {"replica_set", replica_set}});
  families.Add("in_touch", "1 while this node is in touch with its groups in Kafka.", is_in_touch ? 1 : 0);
  families.Add("disagreements", "Settings in which the nodes differ, as of the last minute.", disagreements);
  families.Add("partitions", "Partitions of the cluster.", owners.size());
  families.Add("unowned_partitions", "Partitions that no node has announced.",
               std::ranges::count_if(owners, &std::vector<Owner>::empty));
  for (const PartitionStatus& held : partitions) DescribePartition(held, families);
  families.Add("appended_bytes_total", "Bytes of the records that this node has put in the log.", appended_bytes);
  families.Add("requests_total", "Requests to owners, for this node's queries.", queries.requests);
  families.Add("sent_bytes_total", "Bytes of those requests.", queries.sent_bytes);
  families.Add("received_bytes_total", "Bytes of their answers.", queries.received_bytes);
  families.Add("failovers_total", "Times that an owner was passed over.", queries.failovers);
  families.Add("partial_reads_total", "Reads that left partitions out, as they were allowed to.",
               queries.partial_reads);
  families.Add("open_snapshots", "Snapshots that this node holds for queries.", queries.open_snapshots);
  return families.Text();
}

}  // namespace kiln::cluster
