#include "compute/simd/simd_backend.h"

#include <algorithm>
#include <cstring>
#include <functional>
#include <mutex>

#include "base/env.h"
#include "compute/accumulator.h"
#include "compute/cell_math.h"
#include "compute/jobs/mapping_backend.h"
#include "compute/simd/prefetch.h"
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
constexpr uint32_t kRowsAhead = 4;  // Of a prefetch.

double* RowOf(const Matrix& matrix, size_t row) { return matrix.cells.get() + row * matrix.steps; }
size_t RowsPerTask(const Matrix& matrix) { return CeilDiv<size_t>(kTaskCellsMin, matrix.steps); }

// Gives the cells of the first of `rows`, valid until the next call. The others are likely to be asked for next.
using RowSource = std::function<const double*(std::span<const uint32_t> rows)>;
// Runs one task, handing it a source of its own.
using WithRowSource = std::function<void(const std::function<void(const RowSource&)>& task)>;

// Runs map jobs on the cores of a pool.
class PoolGrid {
 public:
  PoolGrid(ThreadPool& pool, Interrupt interrupt) : pool_(pool), interrupt_(std::move(interrupt)) {}

  static int Trace(const char* /*name*/) { return 0; }
  static std::shared_ptr<void> Allocate(size_t bytes) { return AllocateRam(bytes); }
  static void CopyIn(void* to, const void* from, size_t bytes) { std::memcpy(to, from, bytes); }
  static std::shared_ptr<const void> CopyOut(const void* from, size_t bytes) { return CopyToRam(from, bytes); }
  static void Wait() {}

  template <typename Job>
  void Map(size_t rows, size_t columns, const Job& job) {
    ForRanges(rows * columns, kTaskCellsMin, [&](size_t begin, size_t end) {
      for (size_t row = begin / columns; row * columns < end; ++row) {
        const size_t stop = std::min(columns, end - row * columns);
        for (size_t column = begin - std::min(begin, row * columns); column < stop; ++column) job(row, column);
      }
    });
  }

  // Divides [0, count) among the cores.
  void ForRanges(size_t count, size_t per_task_min, const std::function<void(size_t begin, size_t end)>& task) {
    const size_t per_task = std::max(per_task_min, CeilDiv(count, std::max(kTasks, 4 * pool_.threads())));
    pool_.ParallelFor(CeilDiv(count, per_task), [&](size_t i) {
      interrupt_.Check();
      task(i * per_task, std::min(count, (i + 1) * per_task));
    });
  }

 private:
  ThreadPool& pool_;
  Interrupt interrupt_;
};

class SimdBackend : public MappingBackend<PoolGrid> {
 public:
  SimdBackend(ThreadPool& pool, uint64_t memory_bytes_max, const Interrupt& interrupt)
      : MappingBackend(memory_bytes_max, MemoryBudget::Place::kRam, interrupt, pool, interrupt) {}

  std::string_view name() const override { return "cpu"; }

  HostMatrix Download(const Matrix& matrix) override { return {matrix.cells, matrix.rows, matrix.steps}; }

  Matrix Scan(const ScanInput& input, const ScanSpec& spec, ScanCounts& counts) override {
    const auto plan = NeedsSweeps(spec.function, spec.windows) ? std::make_unique<PanePlan>(spec.windows) : nullptr;
    std::mutex counts_mutex;
    const auto with_scanner = [&](const auto& task) {
      RowScanner scanner(input.view(), spec, plan.get(), budget(), interrupt());
      task(scanner);
      const std::lock_guard lock(counts_mutex);
      counts.Add(scanner.counts());
    };
    if (spec.grouping == nullptr) {
      Matrix result = NewMatrix(input.series.size(), spec.windows.steps);
      grid().ForRanges(result.rows, kTaskSeriesMin, [&](size_t begin, size_t end) {
        with_scanner([&](RowScanner& scanner) {
          for (auto row = static_cast<uint32_t>(begin); row < end; ++row) {
            if (row + kRowsAhead < end) PrefetchHead(input.view(), row + kRowsAhead);
            scanner.Scan(row, RowOf(result, row));
          }
        });
      });
      return result;
    }
    const WithRowSource with_rows = [&](const auto& task) {
      with_scanner([&](RowScanner& scanner) {
        const auto cells = New<double>(spec.windows.steps);
        task([&](std::span<const uint32_t> rows) {
          if (rows.size() > 2 * kRowsAhead) __builtin_prefetch(&input.series[rows[2 * kRowsAhead]]);
          if (rows.size() > kRowsAhead) PrefetchHead(input.view(), rows[kRowsAhead]);
          scanner.Scan(rows[0], cells.get());
          return cells.get();
        });
      });
    };
    return Fold(with_rows, kTaskSeriesMin, spec.windows.steps, *spec.grouping, spec.aggregation).matrix;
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
    ForGroupSteps(grouping, matrix.steps, [&](size_t begin, size_t end) {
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

  Matrix Quantile(const Matrix& matrix, const Grouping& grouping, std::span<const double> q) override {
    Matrix result = NewMatrix(grouping.groups(), matrix.steps);
    ForGroupSteps(grouping, matrix.steps, [&](size_t begin, size_t end) {
      std::vector<double> cells;
      for (size_t i = begin; i < end; ++i) {
        const size_t step = i % matrix.steps;
        cells.clear();
        for (const uint32_t row : grouping.RowsOf(i / matrix.steps)) cells.push_back(RowOf(matrix, row)[step]);
        result.cells.get()[i] = QuantileOfCells(q[step], cells);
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

  Matrix Apply(CellFunction function, const Matrix& matrix) override {
    Matrix result = NewMatrix(matrix.rows, matrix.steps);
    grid().ForRanges(matrix.rows * matrix.steps, kTaskCellsMin, [&](size_t begin, size_t end) {
      ApplyToCells(function, {matrix.cells.get() + begin, end - begin}, result.cells.get() + begin);
    });
    return result;
  }

  std::vector<uint32_t> RowsWithValues(const Matrix& matrix) override {
    std::vector<uint32_t> rows;
    for (uint32_t row = 0; row < matrix.rows; ++row) {
      if (!std::all_of(RowOf(matrix, row), RowOf(matrix, row + 1), IsAbsent)) rows.push_back(row);
    }
    return rows;
  }

 private:
  // Divides the groups × steps among the cores.
  void ForGroupSteps(const Grouping& grouping, uint32_t steps, const std::function<void(size_t, size_t)>& task) {
    const size_t group_rows = CeilDiv<size_t>(grouping.rows.size() + 1, grouping.groups() + 1);
    grid().ForRanges(grouping.groups() * steps, CeilDiv(kTaskCellsMin, group_rows), task);
  }

  template <typename Fill>
  Matrix MapRows(size_t rows, uint32_t steps, Fill&& fill) {
    Matrix result = NewMatrix(rows, steps);
    grid().ForRanges(rows, RowsPerTask(result), [&](size_t begin, size_t end) {
      for (size_t row = begin; row < end; ++row) fill(row, RowOf(result, row));
    });
    return result;
  }

  Merged FoldMatrix(const Matrix& matrix, const Grouping& grouping, Aggregation aggregation) {
    const WithRowSource with_rows = [&](const auto& task) {
      task([&](std::span<const uint32_t> rows) { return RowOf(matrix, rows[0]); });
    };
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
    const size_t width = CellsPerStep(aggregation);
    Merged result{NewMatrix(grouping.groups(), steps * CellsPerStep(aggregation))};
    size_t kept_slices = 1;
    for (size_t group = 0; group < grouping.groups(); ++group) {
      if (!is_whole(group)) kept_slices += slices.first_of_group[group + 1] - slices.first_of_group[group];
    }
    const auto for_partials = budget().Reserve(kept_slices * steps * sizeof(Accumulator));
    std::vector<std::vector<Accumulator>> partials(slices.size());
    std::vector<uint8_t> clashes(grouping.groups());

    const auto finish = [&](size_t group, std::span<const Accumulator> totals) {
      double* const cells = RowOf(result.matrix, group);
      for (uint32_t step = 0; step < steps; ++step) totals[step].Put(aggregation, cells + step * width);
      clashes[group] = std::ranges::any_of(totals, [](const Accumulator& total) { return total.count > 1; }) ? 1 : 0;
      if (aggregation != Aggregation::kTotals && std::ranges::any_of(totals, &Accumulator::may_overflow)) {
        with_rows(
            [&](const RowSource& rows) { SumInSequence(rows, grouping.RowsOf(group), aggregation, {cells, steps}); });
      }
    };

    grid().ForRanges(slices.size(), slices_per_task, [&](size_t begin, size_t end) {
      with_rows([&](const RowSource& rows) {
        const auto for_totals = budget().Reserve(uint64_t{steps} * sizeof(Accumulator));
        std::vector<Accumulator> totals;
        for (size_t slice = begin; slice < end; ++slice) {
          totals.assign(steps, {});
          for (uint32_t at = slices.begins[slice]; at < slices.begins[slice + 1]; ++at) {
            const double* const cells = rows(std::span(grouping.rows).subspan(at));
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

  void SumInSequence(const RowSource& source, std::span<const uint32_t> rows, Aggregation aggregation,
                     std::span<double> result) {
    const auto for_sums = budget().Reserve(result.size() * sizeof(SequentialSum));
    std::vector<SequentialSum> sums(result.size(), SequentialSum(aggregation == Aggregation::kAvg));
    for (; !rows.empty(); rows = rows.subspan(1)) {
      const double* const cells = source(rows);
      for (size_t step = 0; step < sums.size(); ++step) {
        if (!IsAbsent(cells[step])) sums[step].Add(cells[step]);
      }
    }
    std::ranges::transform(sums, result.begin(), &SequentialSum::Result);
  }
};

}  // namespace

std::unique_ptr<ShardBackend> NewSimdBackend(ThreadPool& pool, const QueryLimits& limits) {
  static const uint64_t kDefaultBytes = UsableMemoryBytes() / 4;
  return std::make_unique<SimdBackend>(pool, limits.memory_bytes_max == 0 ? kDefaultBytes : limits.memory_bytes_max,
                                       limits.interrupt);
}

}  // namespace kiln::compute
