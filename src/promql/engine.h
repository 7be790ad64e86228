#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/time.h"
#include "compute/source.h"
#include "model/label_table.h"
#include "model/matcher.h"
#include "model/sample.h"
#include "promql/explanation.h"
#include "promql/features.h"

namespace kiln::promql {

// Evaluated at `start_ms` alone or, given a step, at start + i * step up to `end_ms`.
struct Query {
  std::string text;
  int64_t start_ms = 0;
  int64_t end_ms = 0;
  std::optional<int64_t> step_ms;
  int64_t lookback_ms = 5 * kMinuteMs;
  uint64_t memory_bytes_max = 0;         // As compute::Source::Open takes it.
  int64_t subquery_step_ms = kMinuteMs;  // For a subquery that gives none.
  Features features;
  bool explains = false;  // Fills the result's `explanation`.
  size_t series_max = 0;  // The answer keeps only its first so many series, and only those take memory. 0 is all.

  int64_t timeout_ms = 0;  // Past it, the query ends with kTimeout. 0 is no limit.
  // Asked every few milliseconds, by one thread at a time. Once it says yes, the query ends with kCanceled.
  std::function<bool()> is_abandoned;
};

enum class ResultType { kScalar, kString, kVector, kMatrix };

struct QueryStats {
  std::vector<compute::ScanStats> scans;  // Without those of a run that the GPU did not finish.
  double seconds = 0;                     // From the query's text to the result in RAM.

  uint64_t samples() const;
};

// An answer, in RAM. It must not outlive the source that it came from.
struct Result {
  ResultType type = ResultType::kVector;
  std::string text;   // Of a string.
  LabelTable labels;  // A scalar has one row, with no labels.
  // The rows to show, in order: those that have a value, and for a matrix sorted by labels.
  std::vector<uint32_t> order;

  // Column i stands at start_ms + i * step_ms.
  compute::HostMatrix values;
  int64_t start_ms = 0;
  int64_t step_ms = 0;
  // A range selector in an instant query gives each row its own times, here and not in `values`.
  std::vector<Samples> raw_samples;

  // As the API shows them, each ending in its place in the query: "... (1:6)".
  std::vector<std::string> warnings;
  std::vector<std::string> infos;
  QueryStats stats;
  Explanation explanation;
  std::shared_ptr<void> memory;  // Counts this result, and the JSON to be made of it, as in use.

  // Calls `visit(time_ms, value)` for each point of a row, oldest first.
  template <typename Visit>
  void ForEachPoint(uint32_t row, Visit&& visit) const {
    if (!raw_samples.empty()) {
      const Samples& samples = raw_samples[row];
      for (size_t i = 0; i < samples.size(); ++i) visit(samples.times_ms[i], samples.values[i]);
      return;
    }
    const std::span<const double> cells = values.Row(row);
    for (uint32_t i = 0; i < cells.size(); ++i) {
      if (!compute::IsAbsent(cells[i])) visit(start_ms + i * step_ms, cells[i]);
    }
  }
};

// Thread-safe. Throws kBadInput for a malformed query or range, naming the place; kExecution, kLimitExceeded, kTimeout
// or kCanceled while evaluating; and kCorrupt or kUnavailable if the source cannot read what it needs. A query that the
// GPU cannot finish is run again on the CPU, and one that loses its snapshot on a new one, in what is left of its time.
Result Evaluate(compute::Source& source, const Query& query);
// The same for other work on a source.
void WithFailover(const std::function<void(bool cpu_only)>& work);
// How often that has happened in this process.
uint64_t QueriesMovedToCpu();

// Throws kBadInput if a range query of so many intervals between its steps is past the limit.
void CheckResolution(int64_t intervals);

// The type of a query's result as an instant query. Throws kBadInput, naming the place, if it is malformed.
ResultType CheckQuery(std::string_view text, const Features& features);

// The matchers of a plain selector, as `match[]` takes it. Throws kBadInput.
std::vector<Matcher> ParseSelector(std::string_view text);
// The same, but they may all match an empty label, and there may be none.
std::vector<Matcher> ParseAnySelector(std::string_view text);

}  // namespace kiln::promql
