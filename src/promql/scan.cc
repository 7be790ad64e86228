#include "promql/scan.h"

#include <algorithm>

#include "promql/aggregate.h"

namespace kiln::promql {
namespace {

bool HasEqualRows(const LabelTable& labels) { return labels.Classify().count < labels.rows(); }

bool NamelessRowsCollide(compute::Snapshot& snapshot, const ScanOp& op) {
  const LabelTable& labels = snapshot.Labels(op.request.selection);
  const std::string name(kMetricNameLabel);
  const bool varies = MetadataVaries(op.selects_one_metric ? labels.Drop({&name, 1}) : labels);
  return varies && HasEqualRows(labels.Drop(MetadataLabels()));
}

// The scan groups the series as they are stored, so a name that is dropped first must be kept out of the groups.
compute::GroupBy FusedGroupBy(const AggregateOp& op, bool drops_name) {
  std::vector<std::string> names = FilteredNames(op.grouping);
  if (drops_name) {
    const std::vector<std::string>& metadata = MetadataLabels();
    std::erase_if(names, [&](const std::string& name) { return std::ranges::count(metadata, name) != 0; });
    if (op.grouping.excludes) names.insert(names.end(), metadata.begin(), metadata.end());
  }
  return {op.aggregation, std::move(names), op.grouping.excludes};
}

Vector RunScan(compute::Snapshot& snapshot, const compute::ScanRequest& request, bool drops_name) {
  compute::LabelledMatrix scanned = snapshot.Scan(request);
  return {drops_name ? scanned.labels.Drop(MetadataLabels()) : std::move(scanned.labels), std::move(scanned.values)};
}

}  // namespace

Vector Scan(compute::Snapshot& snapshot, const ScanOp& op) {
  if (!op.drops_name || !NamelessRowsCollide(snapshot, op)) {
    compute::ScanRequest request = op.request;
    if (op.aggregate) request.group_by = FusedGroupBy(*op.aggregate, op.drops_name);
    return RunScan(snapshot, request, op.drops_name);
  }
  const Vector present = WithoutAbsentRows(snapshot.backend(), RunScan(snapshot, op.request, op.drops_name));
  if (HasEqualRows(present.labels)) FailSameLabels();
  return op.aggregate ? Aggregate(snapshot.backend(), *op.aggregate, present) : present;
}

}  // namespace kiln::promql
