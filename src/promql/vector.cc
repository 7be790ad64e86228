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

LabelTable ConcatenateLabels(std::span<const Vector> parts) {
  if (parts.size() == 1) return parts[0].labels;
  const size_t half = parts.size() / 2;
  return LabelTable::Concatenate(ConcatenateLabels(parts.first(half)), ConcatenateLabels(parts.subspan(half)));
}

}  // namespace

Vector NoSeries(uint32_t steps) { return {LabelTable(), {.steps = steps}}; }

compute::Matrix UploadRow(compute::Backend& backend, std::span<const double> cells) {
  return backend.Upload(cells, static_cast<uint32_t>(cells.size()));
}

std::vector<double> AggregateAll(compute::Backend& backend, const compute::Matrix& values,
                                 compute::Aggregation aggregation) {
  std::vector<double> cells(values.steps, compute::Absent());
  if (values.rows == 0) return cells;
  const Grouping everything = LabelTable(values.rows).GroupEqualRows();
  std::ranges::copy(backend.Download(backend.Aggregate(values, everything, aggregation)).Row(0), cells.begin());
  return cells;
}

Vector Concatenate(compute::Backend& backend, std::span<const Vector> parts) {
  std::vector<compute::Matrix> values;
  for (const Vector& part : parts) values.push_back(part.values);
  return {ConcatenateLabels(parts), backend.JoinRows(values), std::ranges::any_of(parts, &Vector::ranked)};
}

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

Vector MergeEqualRows(compute::Backend& backend, const Vector& vector) {
  return MergeEqualRows(backend, vector, [](uint32_t, uint32_t) { FailSameLabels(); });
}

void FailSameLabels() { FailExecution("vector cannot contain metrics with the same labelset"); }
void FailExecution(const std::string& message) { throw Error(ErrorKind::kExecution, message); }

std::vector<std::string> FilteredNames(const LabelFilter& filter) {
  std::vector<std::string> names = filter.names;
  if (filter.excludes) names.emplace_back(kMetricNameLabel);
  return names;
}

LabelTable ApplyFilter(const LabelTable& labels, const LabelFilter& filter) {
  const std::vector<std::string> names = FilteredNames(filter);
  return filter.excludes ? labels.Drop(names) : labels.Keep(names);
}

Groups::Groups(const LabelTable& rows, const LabelFilter& filter) : labels(ApplyFilter(rows, filter)) {
  grouping = labels.GroupEqualRows();
  labels = labels.Take(grouping.FirstRows());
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
  return may_collide ? MergeEqualRows(backend, vector) : vector;
}

}  // namespace kiln::promql
