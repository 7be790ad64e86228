#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "compute/cuda/cell_jobs.h"
#include "compute/cuda/fold_job.h"
#include "compute/cuda/scan_jobs.h"
#include "compute/jobs/mapping_backend.h"
#include "compute/panes.h"
#include "compute/slices.h"

namespace kiln::compute {

// The GPU back end: it plans jobs and leaves running them to `Grid`, which is a CUDA stream, or loops on the host in
// tests. Beside what MappingBackend needs, a grid has Scan(job) and Fold(job), and MapByBlocks(job, groups, count,
// steps), which does what `job.FindAlone` does for each of the listed groups at each step.
template <typename Grid>
class GridBackend : public MappingBackend<Grid> {
  using Base = MappingBackend<Grid>;
  using Base::budget, Base::Fetch, Base::grid, Base::interrupt, Base::NewMatrix, Base::Picked, Base::Raised,
      Base::Readable, Base::Send, Base::Writable;

 public:
  // `device_bytes` is the size of the device's memory.
  template <typename... GridArguments>
  GridBackend(const QueryLimits& limits, uint64_t device_bytes, GridArguments&&... grid)
      : Base(limits.memory_bytes_max == 0 ? device_bytes / 4 : limits.memory_bytes_max,
             limits.memory_bytes_max == 0 ? MemoryBudget::Place::kShareOfDevice : MemoryBudget::Place::kDevice,
             limits.interrupt, std::forward<GridArguments>(grid)...) {}

  std::string_view name() const override { return "cuda"; }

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
    const auto arguments = Send(spec.arguments);
    const WindowCall call = {spec.function, spec.windows, arguments.get()};
    const bool by_panes = NeedsSweeps(spec.function, spec.windows);

    const auto status = NewStatus();
    const Matrix matrix = WithState(spec.function, spec.windows, [&]<typename State>(State /*empty*/) {
      if constexpr (!std::is_same_v<State, NoState>) {
        if (by_panes) return ScanByPanes<State>(view, rows, call, spec.tile_steps, status.get());
      }
      return ScanWindows<State>(view, rows, call, spec, status.get());
    });
    // This also waits for the kernels, after which the caller may let go of the stored data.
    const GridStatus report = *Fetch(status.get(), 1);
    if (report.may_overflow != 0) {
      const ScanSpec ungrouped = {.function = spec.function, .windows = spec.windows, .arguments = spec.arguments};
      return Aggregate(Scan(input, ungrouped, counts), *spec.grouping, spec.aggregation);
    }
    counts.Add(Tier::kHead, report.head_samples);
    counts.Add(Tier::kHot, report.hot_samples);
    return by_panes && spec.grouping != nullptr ? Aggregate(matrix, *spec.grouping, spec.aggregation) : matrix;
  }

  Matrix Aggregate(const Matrix& matrix, const Grouping& grouping, Aggregation aggregation) override {
    [[maybe_unused]] const auto trace = Grid::Trace("aggregate");
    const auto [result, report] = FoldMatrix(matrix, grouping, aggregation);
    if (report.may_overflow != 0) {
      grid().Map(result.rows, result.steps,
                 SequentialSumJob{Send(grouping).Over(matrix), aggregation == Aggregation::kAvg, Writable(result)});
    }
    return result;
  }

  Backend::Merged MergeRows(const Matrix& matrix, const Grouping& grouping) override {
    const auto [result, report] = FoldMatrix(matrix, grouping, Aggregation::kFirst);
    return {result, report.clashing_group == kNoGroup ? std::nullopt : std::optional(report.clashing_group)};
  }

  Matrix TopK(const Matrix& matrix, const Grouping& grouping, std::span<const uint32_t> k, bool largest) override {
    [[maybe_unused]] const auto trace = Grid::Trace("top-k");
    const auto groups = Send(grouping);
    const auto counts = Send(k);
    const auto cutoffs = Base::template New<Rank>(grouping.groups() * matrix.steps);
    const CutoffJob find = {groups.Over(matrix), counts.get(), largest, {cutoffs.get(), matrix.steps}};
    MapGroups(find, grouping, matrix.steps);
    const Matrix result = NewMatrix(matrix.rows, matrix.steps);
    grid().Map(
        matrix.rows, matrix.steps,
        KeepTopJob{Readable(matrix), Send(grouping.GroupOfEachRow()).get(), largest, find.cutoffs, Writable(result)});
    return result;
  }

  Matrix Quantile(const Matrix& matrix, const Grouping& grouping, std::span<const double> q) override {
    [[maybe_unused]] const auto trace = Grid::Trace("quantile");
    const Matrix result = NewMatrix(grouping.groups(), matrix.steps);
    MapGroups(QuantileJob{Send(grouping).Over(matrix), Send(q).get(), Writable(result)}, grouping, matrix.steps);
    return result;
  }

  Matrix Combine(Arithmetic op, const Operand& left, const Operand& right, size_t rows) override {
    [[maybe_unused]] const auto trace = Grid::Trace("combine");
    const Matrix result = NewMatrix(rows, left.matrix.steps);
    grid().Map(rows, result.steps,
               CombineJob{op, Picked(left.matrix, Send(left.rows).get()), Picked(right.matrix, Send(right.rows).get()),
                          Writable(result)});
    return result;
  }

  Matrix Apply(CellFunction function, const Matrix& matrix) override {
    [[maybe_unused]] const auto trace = Grid::Trace("apply");
    const Matrix result = NewMatrix(matrix.rows, matrix.steps);
    grid().Map(matrix.rows, matrix.steps, ApplyJob{function, Readable(matrix), Writable(result)});
    return result;
  }

  std::vector<uint32_t> RowsWithValues(const Matrix& matrix) override {
    const auto marks = Base::template NewFilled<uint8_t>(1, matrix.rows, 0);
    grid().Map(matrix.rows, matrix.steps, MarkRowsJob{Readable(matrix), marks.get()});
    return Raised(marks.get(), matrix.rows);
  }

 private:
  static constexpr uint32_t kFoldRowsPerThread = 16;
  static constexpr size_t kWaveBlocks = 16 << 10;
  static constexpr uint64_t kPaneScratchBytes = uint64_t{2} << 30;

  std::shared_ptr<GridStatus> NewStatus() {
    const GridStatus fresh;
    return Send(std::span<const GridStatus>(&fresh, 1));
  }

  // A thread takes a small group at one step, and a block takes a large one.
  template <typename Job>
  void MapGroups(const Job& job, const Grouping& grouping, uint32_t steps) {
    std::vector<uint32_t> large_groups;
    for (uint32_t group = 0; group < grouping.groups(); ++group) {
      if (grouping.RowsOf(group).size() > kThreadRowsMax) large_groups.push_back(group);
    }
    grid().Map(grouping.groups(), steps, job);
    grid().MapByBlocks(job, Send(large_groups).get(), large_groups.size(), steps);
  }

  std::pair<Matrix, GridStatus> FoldMatrix(const Matrix& matrix, const Grouping& grouping, Aggregation aggregation) {
    const auto status = NewStatus();
    const Matrix result = NewMatrix(grouping.groups(), matrix.steps * CellsPerStep(aggregation));
    if (result.rows > 0) {
      const MatrixCells cells = {matrix.cells.get(), matrix.steps};
      Fold(result, cells, Send(grouping.rows).get(), grouping.begins, aggregation, status.get());
    }
    return {result, *Fetch(status.get(), 1)};
  }

  // Runs `fill(output)` for the slices. Where a group has several, their partial results are folded in turn.
  template <typename Fill>
  void FillBySlices(const Matrix& result, const Slices& slices, Aggregation aggregation, GridStatus* status,
                    Fill&& fill) {
    const uint32_t steps = result.steps / CellsPerStep(aggregation);
    const auto partials =
        Base::template New<Accumulator>(slices.size() == slices.groups() ? 0 : size_t{slices.size()} * steps);
    fill(SliceOutput{steps, partials.get(), result.cells.get(), status});
    if (partials)
      Fold(result, PartialCells{partials.get(), steps}, nullptr, slices.first_of_group, aggregation, status);
  }

  template <typename Cells>
  void Fold(const Matrix& result, const Cells& cells, const uint32_t* rows, std::span<const uint32_t> group_begins,
            Aggregation aggregation, GridStatus* status) {
    const FoldShape shape = FoldShape::For(result.steps / CellsPerStep(aggregation),
                                           CeilDiv(group_begins.back(), static_cast<uint32_t>(result.rows)));
    const Slices slices = Slices::Even(group_begins, shape.team_size * kFoldRowsPerThread);
    FillBySlices(result, slices, aggregation, status, [&](const SliceOutput& output) {
      grid().Fold(FoldJob<Cells>{cells, aggregation, shape, slices.size(), Send(slices.begins).get(), rows, output});
    });
  }

  // A scan with states reads each sample once, and is soon over. One without reads each window anew, which has no
  // bound, so it runs in waves, between which the query can be interrupted.
  template <typename State>
  void Launch(WindowJob<State> job) {
    const size_t blocks = job.tiling.blocks();
    const size_t wave = std::is_same_v<State, NoState> ? kWaveBlocks : blocks;
    for (size_t first = 0; first < blocks; first += wave) {
      if (first > 0) {
        Fetch(job.output.status, 1);
        interrupt().Check();
      }
      job.first_block = static_cast<uint32_t>(first);
      grid().Scan(job, std::min(wave, blocks - first));
    }
  }

  template <typename State>
  Matrix ScanWindows(const ScanView& view, uint32_t rows, const WindowCall& call, const ScanSpec& spec,
                     GridStatus* status) {
    const uint32_t steps = spec.windows.steps;
    const Matrix result = spec.grouping == nullptr
                              ? NewMatrix(rows, steps)
                              : NewMatrix(spec.grouping->groups(), steps * CellsPerStep(spec.aggregation));
    const ScanTiling tiling = ScanTiling::For(rows, steps, std::is_same_v<State, NoState> ? 1 : spec.tile_steps);
    WindowJob<State> job = {view, call, tiling, Aggregation::kFirst};
    if (spec.grouping == nullptr) {
      job.output = {steps, nullptr, result.cells.get(), status};
      Launch(job);
      return result;
    }
    const Slices slices = Slices::AtMultiples(spec.grouping->begins, kScanThreads);
    std::vector<uint32_t> first_slices;
    for (uint32_t slice = 0; slice < slices.size(); ++slice) {
      if (slices.begins[slice] % kScanThreads == 0) first_slices.push_back(slice);
    }
    first_slices.push_back(slices.size());
    const std::array sent = {Send(spec.grouping->rows), Send(slices.begins), Send(first_slices)};
    job.aggregation = spec.aggregation;
    job.groups = {sent[0].get(), sent[1].get(), sent[2].get()};
    FillBySlices(result, slices, spec.aggregation, status, [&](const SliceOutput& output) {
      job.output = output;
      Launch(job);
    });
    return result;
  }

  // Takes as many rows at a time as the scratch has room for.
  template <typename State>
  Matrix ScanByPanes(const ScanView& view, uint32_t rows, const WindowCall& call, uint32_t tile_steps,
                     GridStatus* status) {
    const PanePlan plan(call.windows);
    const auto pane_count = static_cast<uint32_t>(plan.panes.size());
    const auto panes = Send(plan.panes);
    const auto spans = Send(plan.spans);
    const auto sweeps = Send(plan.sweeps);
    const Matrix result = NewMatrix(rows, call.windows.steps);
    const uint64_t scratch_bytes = std::clamp<uint64_t>(budget().bytes_max() / 8, 1, +kPaneScratchBytes);
    const uint64_t row_bytes = (pane_count + result.steps) * sizeof(State);
    const auto batch_rows = static_cast<uint32_t>(std::min<uint64_t>(rows, CeilDiv(scratch_bytes, row_bytes)));
    const auto states = Base::template New<State>(size_t{batch_rows} * pane_count);
    const auto suffixes = Base::template New<State>(size_t{batch_rows} * result.steps);
    for (uint32_t first = 0; first < rows; first += batch_rows) {
      interrupt().Check();
      const uint32_t count = std::min(batch_rows, rows - first);
      const ScanView batch = {view.series + first, view.partitions, view.segments};
      grid().Scan(PaneJob<State>{batch,
                                 call.function,
                                 panes.get(),
                                 ScanTiling::For(count, pane_count, tile_steps),
                                 {states.get(), count},
                                 status});
      grid().Map(plan.sweeps.size(), count,
                 SweepJob<State>{batch,
                                 call,
                                 spans.get(),
                                 sweeps.get(),
                                 {states.get(), count},
                                 {suffixes.get(), count},
                                 {Writable(result)[first], result.steps}});
    }
    return result;
  }
};

}  // namespace kiln::compute
