#include "promql/vector.h"

#include <algorithm>
#include <optional>

#include "base/error.h"

namespace kiln::promql {
namespace {

// Two of `rows` clash. They are mostly the first two, so it downloads ever longer prefixes and not the whole group.
void ReportClash(compute::Backend& backend, const compute::Matrix& values, std::span<const uint32_t> rows,
                 const ClashHandler& on_clash) {
  for (size_t count = 2; count < 2 * rows.size(); count *= 2) {
    const compute::HostMatrix cells = backend.Download(backend.Take(values, rows.first(std::min(count, rows.size()))));
    for (uint32_t step = 0; step < cells.steps; ++step) {
      std::optional<uint32_t> earlier_row;
      for (size_t i = 0; i < cells.rows; ++i) {
        if (compute::IsAbsent(cells.Row(i)[step])) continue;
        if (earlier_row) return on_clash(*earlier_row, rows[i]);
        earlier_row = rows[i];
      }
    }
  }
}

}  // namespace

Vector TakeRows(compute::Backend& backend, const Vector& vector, std::vector<uint32_t> rows) {
  compute::Matrix values = backend.Take(vector.values, rows);
  return {vector.labels.Take(std::move(rows)), std::move(values), vector.ranked};
}

Vector WithoutAbsentRows(compute::Backend& backend, const Vector& vector) {
  std::vector<uint32_t> rows = backend.RowsWithValues(vector.values);
  return rows.size() == vector.rows() ? vector : TakeRows(backend, vector, std::move(rows));
}

Vector MergeEqualRows(compute::Backend& backend, const Vector& vector, const ClashHandler& on_clash) {
  const LabelTable::Classes classes = vector.labels.Classify();
  if (classes.count == vector.rows()) return vector;
  const Grouping grouping = Grouping::From(classes.of_row, classes.count);
  compute::Backend::Merged merged = backend.MergeRows(vector.values, grouping);
  if (merged.clashing_group) ReportClash(backend, vector.values, grouping.RowsOf(*merged.clashing_group), on_clash);
  KILN_CHECK(!merged.clashing_group);
  return {vector.labels.Take(grouping.FirstRows()), std::move(merged.matrix), vector.ranked};
}

void FailSameLabels() { throw Error(ErrorKind::kExecution, "vector cannot contain metrics with the same labelset"); }

std::vector<std::string> FilteredNames(const LabelFilter& filter) {
  std::vector<std::string> names = filter.names;
  if (filter.excludes) names.emplace_back(kMetricNameLabel);
  return names;
}

LabelTable ApplyFilter(const LabelTable& labels, const LabelFilter& filter) {
  const std::vector<std::string> names = FilteredNames(filter);
  return filter.excludes ? labels.Drop(names) : labels.Keep(names);
}

const std::vector<std::string>& MetadataLabels() {
  static const std::vector<std::string> names = {std::string(kMetricNameLabel), "__type__", "__unit__"};
  return names;
}

bool MetadataVaries(const LabelTable& labels) {
  return std::ranges::any_of(labels.Keep(MetadataLabels()).Names(), [&](const std::string& name) {
    const std::vector<uint32_t> codes = labels.Column(name).codes;
    return std::ranges::adjacent_find(codes, std::not_equal_to()) != codes.end();
  });
}

Vector DropName(compute::Backend& backend, Vector vector) {
  const bool may_collide = MetadataVaries(vector.labels);
  vector.labels = vector.labels.Drop(MetadataLabels());
  return may_collide ? MergeEqualRows(backend, vector, [](uint32_t, uint32_t) { FailSameLabels(); }) : vector;
}

}  // namespace kiln::promql
