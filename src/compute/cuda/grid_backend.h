#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "compute/backend.h"
#include "compute/cuda/fold_job.h"
#include "compute/cuda/map_jobs.h"
#include "compute/cuda/scan_jobs.h"
#include "compute/memory_budget.h"
#include "compute/panes.h"
#include "compute/slices.h"

namespace kiln::compute {

// The GPU back end: it plans jobs and leaves running them to `Grid`, which is a CUDA stream, or loops on the host in
// tests. A grid does its work in the order of the calls, and has:
//
//   Allocate(bytes)                      memory that is freed after the work enqueued by then
//   CopyIn(to, from, bytes)              `from` may change on return
//   CopyOut(from, bytes)                 waits for all work, and returns the bytes in RAM
//   Map(rows, columns, job)              a job of map_jobs.h
//   Scan(job), Fold(job), FindCutoffs(job, groups, count, steps)
//   Trace(name)                          names a profiler range that lasts while the result lives
template <typename Grid>
class GridBackend : public Backend {
 public:
  template <typename... Arguments>
  explicit GridBackend(uint64_t memory_bytes_max, Arguments&&... grid)
      : grid_(std::forward<Arguments>(grid)...), budget_(memory_bytes_max) {}

  std::string_view name() const override { return "cuda"; }

  Matrix Upload(std::span<const double> cells, uint32_t steps) override {
    return {Send(cells), cells.size() / steps, steps};
  }

  HostMatrix Download(const Matrix& matrix) override {
    [[maybe_unused]] const auto trace = Grid::Trace("download");
    return {Fetch(matrix.cells.get(), matrix.rows * matrix.steps), matrix.rows, matrix.steps};
  }

  Matrix Scan(const ScanInput& input, const ScanSpec& spec, ScanCounts& counts) override {
    [[maybe_unused]] const auto trace = Grid::Trace("scan");
    const auto series = Send(input.series);
    const auto partitions = Send(input.partitions);
    const auto segments = Send(input.segments);
    const ScanView view = {series.get(), partitions.get(), segments.get()};
    const auto rows = static_cast<uint32_t>(input.series.size());
    const bool by_panes = NeedsSweeps(spec.function, spec.windows);

    const auto status = NewStatus();
    const Matrix matrix = WithState(spec.function, [&](auto empty) {
      using State = decltype(empty);
      return by_panes ? ScanByPanes<State>(view, rows, spec, status.get())
                      : ScanWindows<State>(view, rows, spec, status.get());
    });
    // This also waits for the kernels, after which the caller may let go of the stored data.
    const GridStatus report = *Fetch(status.get(), 1);
    if (report.may_overflow != 0) {
      return Aggregate(Scan(input, {spec.function, spec.windows}, counts), *spec.grouping, spec.aggregation);
    }
    counts.Add(Tier::kHead, report.head_samples);
    counts.Add(Tier::kHot, report.hot_samples);
    return by_panes && spec.grouping != nullptr ? Aggregate(matrix, *spec.grouping, spec.aggregation) : matrix;
  }

  Matrix JoinSteps(const Matrix& left, const Matrix& right) override {
    const Matrix result = NewMatrix(left.rows, left.steps + right.steps);
    grid_.Map(left.rows, left.steps, CopyJob{Picked(left, nullptr), Writable(result)});
    grid_.Map(right.rows, right.steps,
              CopyJob{Picked(right, nullptr), {result.cells.get() + left.steps, result.steps}});
    return result;
  }

  Matrix Aggregate(const Matrix& matrix, const Grouping& grouping, Aggregation aggregation) override {
    [[maybe_unused]] const auto trace = Grid::Trace("aggregate");
    const auto [result, report] = FoldMatrix(matrix, grouping, aggregation);
    if (report.may_overflow != 0) {
      const auto rows = Send<uint32_t>(grouping.rows);
      const auto begins = Send<uint32_t>(grouping.begins);
      const GroupedMatrix source = {Readable(matrix), rows.get(), begins.get()};
      grid_.Map(result.rows, result.steps,
                SequentialSumJob{source, aggregation == Aggregation::kAvg, Writable(result)});
    }
    return result;
  }

  Merged MergeRows(const Matrix& matrix, const Grouping& grouping) override {
    const auto [result, report] = FoldMatrix(matrix, grouping, Aggregation::kFirst);
    return {result, report.clashing_group == kNoGroup ? std::nullopt : std::optional(report.clashing_group)};
  }

  Matrix TopK(const Matrix& matrix, const Grouping& grouping, std::span<const uint32_t> k, bool largest) override {
    [[maybe_unused]] const auto trace = Grid::Trace("top-k");
    std::vector<uint32_t> group_of_row(matrix.rows);
    std::vector<uint32_t> large_groups;
    for (uint32_t group = 0; group < grouping.groups(); ++group) {
      for (const uint32_t row : grouping.RowsOf(group)) group_of_row[row] = group;
      if (grouping.RowsOf(group).size() > CutoffJob::kThreadRowsMax) large_groups.push_back(group);
    }
    const auto rows = Send<uint32_t>(grouping.rows);
    const auto begins = Send<uint32_t>(grouping.begins);
    const auto counts = Send(k);
    const auto cutoffs = New<Rank>(grouping.groups() * matrix.steps);
    const CutoffJob find = {
        {Readable(matrix), rows.get(), begins.get()}, counts.get(), largest, {cutoffs.get(), matrix.steps}};
    grid_.Map(grouping.groups(), matrix.steps, find);
    grid_.FindCutoffs(find, Send<uint32_t>(large_groups).get(), large_groups.size(), matrix.steps);
    const Matrix result = NewMatrix(matrix.rows, matrix.steps);
    grid_.Map(
        matrix.rows, matrix.steps,
        KeepTopJob{Readable(matrix), Send<uint32_t>(group_of_row).get(), largest, find.cutoffs, Writable(result)});
    return result;
  }

  Matrix Combine(Arithmetic op, const Operand& left, const Operand& right, size_t rows) override {
    [[maybe_unused]] const auto trace = Grid::Trace("combine");
    const Matrix result = NewMatrix(rows, left.matrix.steps);
    grid_.Map(rows, result.steps,
              CombineJob{op, Picked(left.matrix, Send(left.rows).get()), Picked(right.matrix, Send(right.rows).get()),
                         Writable(result)});
    return result;
  }

  Matrix Negate(const Matrix& matrix) override {
    const Matrix result = NewMatrix(matrix.rows, matrix.steps);
    grid_.Map(matrix.rows, matrix.steps, NegateJob{Readable(matrix), Writable(result)});
    return result;
  }

  std::vector<uint32_t> RowsWithValues(const Matrix& matrix) override {
    const auto marks = Send<uint8_t>(std::vector<uint8_t>(matrix.rows));
    grid_.Map(matrix.rows, matrix.steps, MarkRowsJob{Readable(matrix), marks.get()});
    const auto has_value = Fetch(marks.get(), matrix.rows);
    std::vector<uint32_t> rows;
    for (uint32_t row = 0; row < matrix.rows; ++row) {
      if (has_value.get()[row] != 0) rows.push_back(row);
    }
    return rows;
  }

  Matrix Take(const Matrix& matrix, std::span<const uint32_t> rows) override {
    const Matrix result = NewMatrix(rows.size(), matrix.steps);
    grid_.Map(result.rows, result.steps, CopyJob{Picked(matrix, Send(rows).get()), Writable(result)});
    return result;
  }

 private:
  static constexpr uint32_t kFoldRowsPerThread = 16;
  static constexpr uint64_t kPaneScratchBytes = uint64_t{2} << 30;

  static Table<const double> Readable(const Matrix& matrix) { return {matrix.cells.get(), matrix.steps}; }
  static Table<double> Writable(const Matrix& matrix) { return {matrix.cells.get(), matrix.steps}; }
  static PickedRows Picked(const Matrix& matrix, const uint32_t* rows) { return {Readable(matrix), matrix.rows, rows}; }

  // Null if `count` is zero.
  template <typename T>
  std::shared_ptr<T> New(uint64_t count) {
    return budget_.Charge<T>(count, [this](uint64_t bytes) { return grid_.Allocate(bytes); });
  }

  Matrix NewMatrix(size_t rows, uint32_t steps) { return {New<double>(rows * steps), rows, steps}; }

  template <typename T>
  std::shared_ptr<T> Send(std::span<const T> elements) {
    auto copy = New<T>(elements.size());
    if (copy) grid_.CopyIn(copy.get(), elements.data(), elements.size_bytes());
    return copy;
  }

  template <typename T>
  std::shared_ptr<const T> Fetch(const T* elements, size_t count) {
    return count == 0 ? nullptr : std::static_pointer_cast<const T>(grid_.CopyOut(elements, count * sizeof(T)));
  }

  std::shared_ptr<GridStatus> NewStatus() {
    const GridStatus fresh;
    return Send(std::span(&fresh, 1));
  }

  std::pair<Matrix, GridStatus> FoldMatrix(const Matrix& matrix, const Grouping& grouping, Aggregation aggregation) {
    const auto status = NewStatus();
    const Matrix result = NewMatrix(grouping.groups(), matrix.steps);
    if (result.rows > 0) {
      const MatrixCells cells = {matrix.cells.get(), matrix.steps};
      Fold(result, cells, Send<uint32_t>(grouping.rows).get(), grouping.begins, aggregation, status.get());
    }
    return {result, *Fetch(status.get(), 1)};
  }

  // Runs `fill(output)` for the slices. Where a group has several, their partial results are folded in turn.
  template <typename Fill>
  void FillBySlices(const Matrix& result, const Slices& slices, Aggregation aggregation, GridStatus* status,
                    Fill&& fill) {
    const auto partials = New<Accumulator>(slices.size() == slices.groups() ? 0 : size_t{slices.size()} * result.steps);
    fill(SliceOutput{result.steps, partials.get(), result.cells.get(), status});
    if (partials) {
      Fold(result, PartialCells{partials.get(), result.steps}, nullptr, slices.first_of_group, aggregation, status);
    }
  }

  template <typename Cells>
  void Fold(const Matrix& result, const Cells& cells, const uint32_t* rows, std::span<const uint32_t> group_begins,
            Aggregation aggregation, GridStatus* status) {
    const FoldShape shape =
        FoldShape::For(result.steps, CeilDiv(group_begins.back(), static_cast<uint32_t>(result.rows)));
    const Slices slices = Slices::Even(group_begins, shape.team_size * kFoldRowsPerThread);
    FillBySlices(result, slices, aggregation, status, [&](const SliceOutput& output) {
      grid_.Fold(
          FoldJob<Cells>{cells, aggregation, shape, slices.size(), Send<uint32_t>(slices.begins).get(), rows, output});
    });
  }

  template <typename State>
  Matrix ScanWindows(const ScanView& view, uint32_t rows, const ScanSpec& spec, GridStatus* status) {
    const uint32_t steps = spec.windows.steps;
    const Matrix result = NewMatrix(spec.grouping == nullptr ? rows : spec.grouping->groups(), steps);
    WindowJob<State> job = {view, spec.function, spec.windows, ScanTiling::For(rows, steps), Aggregation::kFirst};
    if (spec.grouping == nullptr) {
      job.output = {steps, nullptr, result.cells.get(), status};
      grid_.Scan(job);
      return result;
    }
    const Slices slices = Slices::AtMultiples(spec.grouping->begins, kScanThreads);
    std::vector<uint32_t> first_slices;
    for (uint32_t slice = 0; slice < slices.size(); ++slice) {
      if (slices.begins[slice] % kScanThreads == 0) first_slices.push_back(slice);
    }
    first_slices.push_back(slices.size());
    const std::array sent = {Send<uint32_t>(spec.grouping->rows), Send<uint32_t>(slices.begins),
                             Send<uint32_t>(first_slices)};
    job.aggregation = spec.aggregation;
    job.groups = {sent[0].get(), sent[1].get(), sent[2].get()};
    FillBySlices(result, slices, spec.aggregation, status, [&](const SliceOutput& output) {
      job.output = output;
      grid_.Scan(job);
    });
    return result;
  }

  // Takes as many rows at a time as the scratch has room for.
  template <typename State>
  Matrix ScanByPanes(const ScanView& view, uint32_t rows, const ScanSpec& spec, GridStatus* status) {
    const PanePlan plan(spec.windows);
    const auto pane_count = static_cast<uint32_t>(plan.panes.size());
    const auto panes = Send<TimeRange>(plan.panes);
    const auto spans = Send<PaneSpan>(plan.spans);
    const auto sweeps = Send<Sweep>(plan.sweeps);
    const Matrix result = NewMatrix(rows, spec.windows.steps);
    const uint64_t scratch_bytes = std::clamp<uint64_t>(budget_.bytes_max() / 8, 1, +kPaneScratchBytes);
    const uint64_t row_bytes = (pane_count + result.steps) * sizeof(State);
    const auto batch_rows = static_cast<uint32_t>(std::min<uint64_t>(rows, CeilDiv(scratch_bytes, row_bytes)));
    const auto states = New<State>(size_t{batch_rows} * pane_count);
    const auto suffixes = New<State>(size_t{batch_rows} * result.steps);
    for (uint32_t first = 0; first < rows; first += batch_rows) {
      const uint32_t count = std::min(batch_rows, rows - first);
      const ScanView batch = {view.series + first, view.partitions, view.segments};
      grid_.Scan(PaneJob<State>{
          batch, spec.function, panes.get(), ScanTiling::For(count, pane_count), {states.get(), count}, status});
      grid_.Map(plan.sweeps.size(), count,
                SweepJob<State>{batch,
                                spec.function,
                                spec.windows,
                                spans.get(),
                                sweeps.get(),
                                {states.get(), count},
                                {suffixes.get(), count},
                                {Writable(result)[first], result.steps}});
    }
    return result;
  }

  Grid grid_;
  MemoryBudget budget_;
};

}  // namespace kiln::compute
