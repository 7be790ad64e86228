#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "compute/backend.h"
#include "model/label_table.h"
#include "promql/ast.h"

namespace kiln::promql {

// An instant vector at every step. Between operators no two rows have the same labels. A row may be wholly absent, and
// then it must make no difference to the answer.
struct Vector {
  LabelTable labels;
  compute::Matrix values;
  bool ranked = false;  // The rows stand as a function such as sort ordered them, and the answer keeps that order.

  size_t rows() const { return labels.rows(); }
};

Vector NoSeries(uint32_t steps);
// Its one row may hold Absent(), and then masks steps.
compute::Matrix UploadRow(compute::Backend& backend, std::span<const double> cells);
// An aggregation of all rows, in RAM. It is absent at the steps where they all are.
std::vector<double> AggregateAll(compute::Backend& backend, const compute::Matrix& values,
                                 compute::Aggregation aggregation);
// The rows of each part in turn, which may leave equal ones. There is at least one part.
Vector Concatenate(compute::Backend& backend, std::span<const Vector> parts);

Vector TakeRows(compute::Backend& backend, const Vector& vector, std::vector<uint32_t> rows);
Vector WithoutAbsentRows(compute::Backend& backend, const Vector& vector);

// Is given two rows with equal labels and a value at the same step, and throws.
using ClashHandler = std::function<void(uint32_t earlier_row, uint32_t later_row)>;
// Joins rows with equal labels into one.
Vector MergeEqualRows(compute::Backend& backend, const Vector& vector, const ClashHandler& on_clash);
// The same, with the usual error for a clash.
Vector MergeEqualRows(compute::Backend& backend, const Vector& vector);
[[noreturn]] void FailSameLabels();
[[noreturn]] void FailExecution(const std::string& message);

// The names that a filter keeps or excludes. To exclude any is to exclude the metric's name too.
std::vector<std::string> FilteredNames(const LabelFilter& filter);
LabelTable ApplyFilter(const LabelTable& labels, const LabelFilter& filter);

// The groups of an aggregation, and their labels.
struct Groups {
  Groups(const LabelTable& rows, const LabelFilter& filter);

  Grouping grouping;
  LabelTable labels;
};

// What an operator drops when it drops the name: `__name__`, `__type__` and `__unit__`.
const std::vector<std::string>& MetadataLabels();
// If false, rows that differ still do without those labels.
bool MetadataVaries(const LabelTable& labels);
// As operators do it: rows that become equal are merged. Throws kExecution if they overlap in time.
Vector DropName(compute::Backend& backend, Vector vector);

}  // namespace kiln::promql
