#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "compute/backend.h"
#include "compute/operations.h"
#include "compute/scan_input.h"
#include "compute/tier.h"
#include "model/label_table.h"
#include "model/matcher.h"
#include "model/sample.h"

namespace kiln::compute {

// The series that pass every matcher. Those with no sample in `range` may be left out.
struct Selection {
  std::vector<Matcher> matchers;
  TimeRange range;
};

// Aggregates over series with equal values of `labels`, or with `without`, of all labels but those.
// `__name__` gets no special treatment.
struct GroupBy {
  Aggregation aggregation = Aggregation::kSum;
  std::vector<std::string> labels;
  bool without = false;
};

// Plain data, so that it can be sent to another node.
struct ScanRequest {
  size_t selection = 0;  // Its position in the list that the snapshot was opened with. It covers the windows' extent.
  WindowFunction function = WindowFunction::kInstant;
  Windows windows;
  std::optional<GroupBy> group_by;
  std::vector<Arguments> arguments;  // By step, if the function takes any.
};

// Rows may be wholly absent.
struct LabelledMatrix {
  LabelTable labels;
  Matrix values;
};

// Answers `request` for rows with `labels`, with `scan(spec)` doing the work. `pool` may help to group them.
template <typename Scan>
LabelledMatrix ScanRows(const ScanRequest& request, const LabelTable& labels, Scan&& scan, ThreadPool* pool = nullptr) {
  ScanSpec spec = {.function = request.function, .windows = request.windows, .arguments = request.arguments};
  if (!request.group_by) return {labels, scan(spec)};
  const auto& [aggregation, names, without] = *request.group_by;
  const LabelTable keys = without ? labels.Drop(names) : labels.Keep(names);
  const Grouping grouping = pool != nullptr ? keys.GroupEqualRows(*pool) : keys.GroupEqualRows();
  spec.grouping = &grouping;
  spec.aggregation = aggregation;
  return {keys.Take(grouping.FirstRows()), scan(spec)};
}

// The scans that one back end has run for a query.
struct ScanStats {
  std::string_view backend;
  std::array<uint64_t, kTiers> samples = {};  // By Tier. A point look-up counts as one.
  double seconds = 0;
};

struct ScanCost {
  ScanStats stats;
  uint64_t series = 0;
  uint64_t bytes = 0;  // An estimate of those that had to be read.
};

// A snapshot that lies on other machines has lost one of them. The work may well succeed on a new snapshot.
class SnapshotLost : public Error {
 public:
  using Error::Error;
};

// One query's unchanging view of the data. Not thread-safe. It must not outlive its source, nor its tables it.
class Snapshot {
 public:
  virtual ~Snapshot() = default;

  // Owns every matrix of this query.
  virtual Backend& backend() = 0;

  // A row for each selected series, `__name__` included. Scans that do not group return these rows.
  virtual const LabelTable& Labels(size_t selection) = 0;
  virtual LabelledMatrix Scan(const ScanRequest& request) = 0;
  // Only `rows` of a scan that does not group. It costs as much as all rows, unless CanSkipRows.
  virtual Matrix ScanSome(const ScanRequest& request, std::span<const uint32_t> rows) {
    return backend().Take(Scan(request).values, rows);
  }
  virtual bool CanSkipRows(size_t /*selection*/) const { return false; }
  // Replaces `samples` with those of one row in the selection's range, oldest first, stale markers included.
  virtual void ReadSamples(size_t selection, uint32_t row, Samples& samples) = 0;

  virtual std::vector<ScanStats> stats() const = 0;
  // Of the scans since the last call, by back end. Finding the bytes takes time.
  virtual std::vector<ScanCost> TakeScanCosts() = 0;
};

// What PromQL reads from. Thread-safe.
class Source {
 public:
  virtual ~Source() = default;

  // All selections see the same moment, which includes every write acknowledged before the call.
  virtual std::unique_ptr<Snapshot> Open(std::span<const Selection> selections, const QueryLimits& limits) = 0;

  // The labels of the series that any of `selections` picks, each series once, without touching samples.
  // The table must not outlive the source.
  virtual LabelTable Series(std::span<const Selection> selections) = 0;
};

}  // namespace kiln::compute
