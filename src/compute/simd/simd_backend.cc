#include "compute/simd/simd_backend.h"

#include <algorithm>
#include <functional>
#include <mutex>

#include "base/env.h"
#include "compute/accumulator.h"
#include "compute/cell_math.h"
#include "compute/memory_budget.h"
#include "compute/simd/row_kernels.h"
#include "compute/slices.h"
#include "compute/window_scan.h"

namespace kiln::compute {
namespace {

// Enough pieces of work to even out the cores, and few enough that their partial results stay small.
constexpr size_t kTasks = 64;
// Less work than this is not worth waking a thread for.
constexpr size_t kTaskCellsMin = 16 << 10;
constexpr size_t kTaskSeriesMin = 4;

double* RowOf(const Matrix& matrix, size_t row) { return matrix.cells.get() + row * matrix.steps; }
size_t RowsPerTask(const Matrix& matrix) { return CeilDiv<size_t>(kTaskCellsMin, matrix.steps); }

// Gives the cells of a row, valid until the next call.
using RowSource = std::function<const double*(uint32_t row)>;
// Runs one task, handing it a source of its own.
using WithRowSource = std::function<void(const std::function<void(const RowSource&)>& task)>;

class SimdBackend : public Backend {
 public:
  SimdBackend(ThreadPool& pool, uint64_t memory_bytes_max) : pool_(pool), budget_(memory_bytes_max) {}

  std::string_view name() const override { return "cpu"; }

  Matrix Upload(std::span<const double> cells, uint32_t steps) override {
    Matrix matrix = NewMatrix(cells.size() / steps, steps);
    std::ranges::copy(cells, matrix.cells.get());
    return matrix;
  }

  HostMatrix Download(const Matrix& matrix) override { return {matrix.cells, matrix.rows, matrix.steps}; }

  Matrix Scan(const ScanInput& input, const ScanSpec& spec, ScanCounts& counts) override {
    const auto plan = NeedsSweeps(spec.function, spec.windows) ? std::make_unique<PanePlan>(spec.windows) : nullptr;
    std::mutex counts_mutex;
    const auto with_scanner = [&](const auto& task) {
      RowScanner scanner(input.view(), spec, plan.get());
      task(scanner);
      const std::lock_guard lock(counts_mutex);
      counts.Add(scanner.counts());
    };
    if (spec.grouping == nullptr) {
      Matrix result = NewMatrix(input.series.size(), spec.windows.steps);
      ForRanges(result.rows, kTaskSeriesMin, [&](size_t begin, size_t end) {
        with_scanner([&](RowScanner& scanner) {
          for (size_t row = begin; row < end; ++row) scanner.Scan(static_cast<uint32_t>(row), RowOf(result, row));
        });
      });
      return result;
    }
    const WithRowSource with_rows = [&](const auto& task) {
      with_scanner([&](RowScanner& scanner) {
        std::vector<double> cells(spec.windows.steps);
        task([&](uint32_t row) {
          scanner.Scan(row, cells.data());
          return cells.data();
        });
      });
    };
    return Fold(with_rows, kTaskSeriesMin, spec.windows.steps, *spec.grouping, spec.aggregation).matrix;
  }

  Matrix JoinSteps(const Matrix& left, const Matrix& right) override {
    return MapRows(left.rows, left.steps + right.steps, [&](size_t row, double* cells) {
      std::copy_n(RowOf(right, row), right.steps, std::copy_n(RowOf(left, row), left.steps, cells));
    });
  }

  Matrix Aggregate(const Matrix& matrix, const Grouping& grouping, Aggregation aggregation) override {
    return FoldMatrix(matrix, grouping, aggregation).matrix;
  }

  Merged MergeRows(const Matrix& matrix, const Grouping& grouping) override {
    return FoldMatrix(matrix, grouping, Aggregation::kFirst);
  }

  Matrix TopK(const Matrix& matrix, const Grouping& grouping, std::span<const uint32_t> k, bool largest) override {
    Matrix result = MapRows(matrix.rows, matrix.steps,
                            [&](size_t /*row*/, double* cells) { std::fill_n(cells, matrix.steps, Absent()); });
    const size_t group_rows = CeilDiv<size_t>(matrix.rows + 1, grouping.groups() + 1);
    ForRanges(grouping.groups() * matrix.steps, CeilDiv(kTaskCellsMin, group_rows), [&](size_t begin, size_t end) {
      std::vector<Rank> ranks;
      for (size_t i = begin; i < end; ++i) {
        const size_t step = i % matrix.steps;
        ranks.clear();
        for (const uint32_t row : grouping.RowsOf(i / matrix.steps)) {
          ranks.push_back(RankOf(RowOf(matrix, row)[step], row, largest));
        }
        const auto kept = std::span(ranks).first(std::min<size_t>(k[step], ranks.size()));
        std::ranges::nth_element(ranks, ranks.begin() + std::ssize(kept));
        for (const Rank rank : kept) {
          const auto row = static_cast<uint32_t>(rank);
          RowOf(result, row)[step] = RowOf(matrix, row)[step];
        }
      }
    });
    return result;
  }

  Matrix Combine(Arithmetic op, const Operand& left, const Operand& right, size_t rows) override {
    const auto row_of = [](const Operand& operand, size_t row) {
      return RowOf(operand.matrix,
                   OperandRow(operand.rows.empty() ? nullptr : operand.rows.data(), operand.matrix.rows, row));
    };
    return MapRows(rows, left.matrix.steps, [&](size_t row, double* cells) {
      CombineRows(op, row_of(left, row), row_of(right, row), left.matrix.steps, cells);
    });
  }

  Matrix Negate(const Matrix& matrix) override {
    return MapRows(matrix.rows, matrix.steps, [&](size_t row, double* cells) {
      std::transform(RowOf(matrix, row), RowOf(matrix, row + 1), cells, Negated);
    });
  }

  std::vector<uint32_t> RowsWithValues(const Matrix& matrix) override {
    std::vector<uint32_t> rows;
    for (uint32_t row = 0; row < matrix.rows; ++row) {
      if (!std::all_of(RowOf(matrix, row), RowOf(matrix, row + 1), IsAbsent)) rows.push_back(row);
    }
    return rows;
  }

  Matrix Take(const Matrix& matrix, std::span<const uint32_t> rows) override {
    return MapRows(rows.size(), matrix.steps,
                   [&](size_t row, double* cells) { std::copy_n(RowOf(matrix, rows[row]), matrix.steps, cells); });
  }

 private:
  Matrix NewMatrix(size_t rows, uint32_t steps) {
    return {budget_.Charge<double>(rows * steps, AllocateRam), rows, steps};
  }

  // Divides [0, count) among the cores.
  void ForRanges(size_t count, size_t per_task_min, const std::function<void(size_t begin, size_t end)>& task) {
    const size_t per_task = std::max(per_task_min, CeilDiv(count, std::max(kTasks, 4 * pool_.threads())));
    pool_.ParallelFor(CeilDiv(count, per_task),
                      [&](size_t i) { task(i * per_task, std::min(count, (i + 1) * per_task)); });
  }

  template <typename Fill>
  Matrix MapRows(size_t rows, uint32_t steps, Fill&& fill) {
    Matrix result = NewMatrix(rows, steps);
    ForRanges(rows, RowsPerTask(result), [&](size_t begin, size_t end) {
      for (size_t row = begin; row < end; ++row) fill(row, RowOf(result, row));
    });
    return result;
  }

  Merged FoldMatrix(const Matrix& matrix, const Grouping& grouping, Aggregation aggregation) {
    const WithRowSource with_rows = [&](const auto& task) { task([&](uint32_t row) { return RowOf(matrix, row); }); };
    return Fold(with_rows, RowsPerTask(matrix), matrix.steps, grouping, aggregation);
  }

  // Small groups are folded whole. Large ones are folded in slices, which a second pass merges.
  Merged Fold(const WithRowSource& with_rows, size_t task_rows_min, uint32_t steps, const Grouping& grouping,
              Aggregation aggregation) {
    const size_t task_rows = std::max(task_rows_min, CeilDiv(grouping.rows.size(), kTasks));
    const Slices slices = Slices::Even(grouping.begins, static_cast<uint32_t>(task_rows));
    const size_t slices_per_task =
        std::max<size_t>(1, task_rows * slices.size() / std::max<size_t>(1, grouping.rows.size()));
    const auto is_whole = [&](size_t group) {
      return slices.first_of_group[group + 1] - slices.first_of_group[group] == 1;
    };
    Merged result{NewMatrix(grouping.groups(), steps)};
    std::vector<std::vector<Accumulator>> partials(slices.size());
    std::vector<uint8_t> clashes(grouping.groups());

    const auto finish = [&](size_t group, std::span<const Accumulator> totals) {
      double* const cells = RowOf(result.matrix, group);
      for (uint32_t step = 0; step < steps; ++step) cells[step] = totals[step].Result(aggregation);
      clashes[group] = std::ranges::any_of(totals, [](const Accumulator& total) { return total.count > 1; }) ? 1 : 0;
      if (std::ranges::any_of(totals, &Accumulator::may_overflow)) {
        with_rows(
            [&](const RowSource& rows) { SumInSequence(rows, grouping.RowsOf(group), aggregation, {cells, steps}); });
      }
    };

    ForRanges(slices.size(), slices_per_task, [&](size_t begin, size_t end) {
      with_rows([&](const RowSource& rows) {
        std::vector<Accumulator> totals;
        for (size_t slice = begin; slice < end; ++slice) {
          totals.assign(steps, {});
          for (uint32_t at = slices.begins[slice]; at < slices.begins[slice + 1]; ++at) {
            const double* const cells = rows(grouping.rows[at]);
            for (uint32_t step = 0; step < steps; ++step) totals[step].Add(aggregation, cells[step]);
          }
          const size_t group =
              std::ranges::upper_bound(slices.first_of_group, slice) - slices.first_of_group.begin() - 1;
          if (is_whole(group)) {
            finish(group, totals);
          } else {
            partials[slice] = totals;
          }
        }
      });
    });

    for (size_t group = 0; group < grouping.groups(); ++group) {
      if (is_whole(group)) continue;
      std::vector<Accumulator> totals(steps);
      for (uint32_t slice = slices.first_of_group[group]; slice < slices.first_of_group[group + 1]; ++slice) {
        for (uint32_t step = 0; step < steps; ++step) totals[step].Merge(aggregation, partials[slice][step]);
      }
      finish(group, totals);
    }
    if (const auto clash = std::ranges::find(clashes, 1); clash != clashes.end()) {
      result.clashing_group = static_cast<uint32_t>(clash - clashes.begin());
    }
    return result;
  }

  static void SumInSequence(const RowSource& source, std::span<const uint32_t> rows, Aggregation aggregation,
                            std::span<double> result) {
    std::vector<SequentialSum> sums(result.size(), SequentialSum(aggregation == Aggregation::kAvg));
    for (const uint32_t row : rows) {
      const double* const cells = source(row);
      for (size_t step = 0; step < sums.size(); ++step) {
        if (!IsAbsent(cells[step])) sums[step].Add(cells[step]);
      }
    }
    std::ranges::transform(sums, result.begin(), &SequentialSum::Result);
  }

  ThreadPool& pool_;
  MemoryBudget budget_;
};

}  // namespace

std::unique_ptr<Backend> NewSimdBackend(ThreadPool& pool, uint64_t memory_bytes_max) {
  static const uint64_t kDefaultBytes = UsableMemoryBytes() / 4;
  return std::make_unique<SimdBackend>(pool, memory_bytes_max == 0 ? kDefaultBytes : memory_bytes_max);
}

}  // namespace kiln::compute
