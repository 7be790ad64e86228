#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "base/interrupt.h"
#include "compute/operations.h"
#include "model/grouping.h"

namespace kiln::compute {

// Series × steps, row after row, in the memory of the back end that made it; only that one can read it.
// A cell without a value holds Absent(). Immutable, and cheap to copy. It may have no rows.
struct Matrix {
  std::shared_ptr<double> cells;
  size_t rows = 0;
  uint32_t steps = 0;
};

// A matrix in RAM, for reading. It may outlive the back end.
struct HostMatrix {
  std::shared_ptr<const double> cells;
  size_t rows = 0;
  uint32_t steps = 0;

  std::span<const double> Row(size_t row) const { return {cells.get() + row * steps, steps}; }
};

// One side of an arithmetic operator. Result row i reads row `rows[i]`; with no `rows` it reads row i, or, if the
// matrix has one row, that one.
struct Operand {
  Matrix matrix;
  std::span<const uint32_t> rows;
};

// Classic histograms: each is a group of rows, which hold the counts of its buckets.
struct Buckets {
  Grouping histograms;         // Its rows ascend by their bounds, and need not be all of a matrix's.
  std::vector<double> bounds;  // One for each of `histograms.rows`. Equal ones may repeat.
};

struct QueryLimits {
  uint64_t memory_bytes_max = 0;  // For the matrices alive at one time. 0 takes a quarter of the back end's memory.
  Interrupt interrupt;
  bool cpu_only = false;  // Keeps the query off the GPU, whatever it selects.
  uint64_t kind = 0;      // Shared by queries that do like work on each series, so that their times can be compared.
};

struct ScanInput;
struct ScanSpec;
struct ScanCounts;

// The operators of one query, on the CPU or on a GPU. Not thread-safe; its matrices must not outlive it.
// A method throws kLimitExceeded if the matrices alive would pass the query's memory budget, gpu::DeviceError if
// the GPU cannot do the work, and whatever its interrupt throws.
class Backend {
 public:
  virtual ~Backend() = default;

  // "cuda" or "cpu".
  virtual std::string_view name() const = 0;

  // `cells` holds whole rows.
  virtual Matrix Upload(std::span<const double> cells, uint32_t steps) = 0;
  virtual HostMatrix Download(const Matrix& matrix) = 0;

  // Decodes, computes a function of each window and, if asked to, aggregates, all in one pass. Storage calls this.
  virtual Matrix Scan(const ScanInput& input, const ScanSpec& spec, ScanCounts& counts) = 0;
  // The same over a matrix, whose cells stand for samples at `times`.
  virtual Matrix ScanMatrix(const Matrix& matrix, const Steps& times, const ScanSpec& spec) = 0;

  // The steps of `left`, then those of `right`.
  virtual Matrix JoinSteps(const Matrix& left, const Matrix& right) = 0;
  // The rows of each part in turn. There is at least one part.
  virtual Matrix JoinRows(std::span<const Matrix> parts) = 0;
  // The only step of `matrix`, again and again.
  virtual Matrix RepeatStep(const Matrix& matrix, uint32_t steps) = 0;

  // A row for each group.
  virtual Matrix Aggregate(const Matrix& matrix, const Grouping& grouping, Aggregation aggregation) = 0;
  // `matrix` with only the `k[step]` largest or smallest cells of each group left at each step. NaN ranks last either
  // way, and of equal values the earlier row wins.
  virtual Matrix TopK(const Matrix& matrix, const Grouping& grouping, std::span<const uint32_t> k, bool largest) = 0;

  // A row for each group, with its quantile `q[step]`.
  virtual Matrix Quantile(const Matrix& matrix, const Grouping& grouping, std::span<const double> q) = 0;

  struct GroupValue {
    uint64_t bits;
    uint64_t group;
  };
  struct ValueCounts {
    Matrix counts;
    std::vector<GroupValue> rows;  // Ascending by group. All NaNs are one value.
  };
  // A row for each value that a group has at some step, with the number of its rows that have it.
  virtual ValueCounts CountValues(const Matrix& matrix, const Grouping& grouping) = 0;

  struct OfHistograms {
    Matrix matrix;
    std::vector<uint32_t> mended;  // The histograms whose counts fell from one bucket to the next, ascending.
  };
  // A row for each histogram. `arguments` is by step.
  virtual OfHistograms ReadHistograms(HistogramFunction function, const Matrix& matrix, const Buckets& buckets,
                                      std::span<const Arguments> arguments) = 0;

  virtual Matrix Combine(Arithmetic op, const Operand& left, const Operand& right, size_t rows) = 0;
  virtual Matrix Apply(CellFunction function, const Matrix& matrix) = 0;

  // The rows that have a value at some step, ascending.
  virtual std::vector<uint32_t> RowsWithValues(const Matrix& matrix) = 0;
  virtual Matrix Take(const Matrix& matrix, std::span<const uint32_t> rows) = 0;

  struct Merged {
    Matrix matrix;
    std::optional<uint32_t> clashing_group;  // The first in which two rows have a value at the same step.
  };
  // A row for each group, which has at each step the value of the group's first row that has one.
  virtual Merged MergeRows(const Matrix& matrix, const Grouping& grouping) = 0;
};

}  // namespace kiln::compute
