#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "compute/backend.h"
#include "compute/operations.h"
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
};

// Rows may be wholly absent.
struct LabelledMatrix {
  LabelTable labels;
  Matrix values;
};

// The scans that one back end has run for a query.
struct ScanStats {
  std::string_view backend;
  std::array<uint64_t, kTiers> samples = {};  // By Tier. A point look-up counts as one.
  double seconds = 0;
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
  // Replaces `samples` with those of one row in the selection's range, oldest first, stale markers included.
  virtual void ReadSamples(size_t selection, uint32_t row, Samples& samples) = 0;

  virtual std::vector<ScanStats> stats() const = 0;
};

// What PromQL reads from. Thread-safe.
class Source {
 public:
  virtual ~Source() = default;

  // All selections see the same moment, which includes every write acknowledged before the call.
  // `memory_bytes_max` bounds the query's matrices; 0 takes a share of the memory of the back end that runs it.
  virtual std::unique_ptr<Snapshot> Open(std::span<const Selection> selections, uint64_t memory_bytes_max) = 0;

  // The labels of the series that any of `selections` picks, each series once, without touching samples.
  // The table must not outlive the source.
  virtual LabelTable Series(std::span<const Selection> selections) = 0;
};

}  // namespace kiln::compute
