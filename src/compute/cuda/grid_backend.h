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
#include "compute/cuda/sweep_jobs.h"
#include "compute/cuda/tile_blocks.h"
#include "compute/jobs/mapping_backend.h"
#include "compute/panes.h"
#include "compute/slices.h"

namespace kiln::compute {

// The GPU back end: it plans jobs and leaves running them to `Grid`, which is a CUDA stream, or loops on the host in
// tests. Beside what MappingBackend needs, a grid has Scan(job, blocks) and Fold(job), and MapByBlocks(job, groups,
// count, steps), which does what `job.FindAlone` does for each of the listed groups at each step.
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

  void SendAhead(std::span<const SeriesView> series) override { ahead_ = {series, Send(series)}; }

  Matrix Scan(const ScanInput& input, const ScanSpec& spec, ScanCounts& counts) override {
    [[maybe_unused]] const auto trace = Grid::Trace("scan");
    const auto series = TakeOrSend(input.series);
    const auto partitions = Send(input.partitions);
    const auto segments = Send(input.segments);
    const ScanView view = {series.get(), partitions.get(), segments.get()};
    const auto rows = static_cast<uint32_t>(input.series.size());
    const auto arguments = Send(spec.arguments);
    const WindowCall call = {spec.function, spec.windows, arguments.get()};
    const bool by_panes = NeedsSweeps(spec.function, spec.windows);

    const auto status = NewStatus();
    Matrix matrix = WithState(spec.function, spec.windows, [&]<typename State>(State /*empty*/) {
      if constexpr (!std::is_same_v<State, NoState>) {
        if (by_panes) return ScanByPanes<State>(view, rows, call, spec, status.get());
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
    return matrix;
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

  struct SentSeries {
    std::span<const SeriesView> original;
    std::shared_ptr<SeriesView> copy;
  };

  std::shared_ptr<SeriesView> TakeOrSend(std::span<const SeriesView> series) {
    const auto [original, copy] = std::exchange(ahead_, {});
    return original.data() == series.data() && original.size() == series.size() ? copy : Send(series);
  }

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
    fill(SliceOutput{slices.size(), steps, partials.get(), result.cells.get(), status});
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
      grid().Fold(FoldJob<Cells>{cells, aggregation, shape, Send(slices.begins).get(), rows, output});
    });
  }

  // Has `run(job)` launch the tiles of `job`, whose output it sets up as `spec` asks.
  template <typename Cells, typename Run>
  Matrix FillByTiles(TileJob<Cells> job, const ScanSpec& spec, GridStatus* status, Run&& run) {
    const uint32_t steps = spec.windows.steps;
    if (spec.grouping == nullptr) {
      const Matrix result = NewMatrix(job.tiling.positions, steps);
      job.output = {job.tiling.positions, steps, nullptr, result.cells.get(), status};
      run(job);
      return result;
    }
    const Matrix result = NewMatrix(spec.grouping->groups(), steps * CellsPerStep(spec.aggregation));
    const Slices slices = Slices::AtMultiples(spec.grouping->begins, job.kSliceRows);
    std::vector<uint32_t> first_slices;
    for (uint32_t slice = 0; slice < slices.size(); ++slice) {
      if (slices.begins[slice] % kScanThreads == 0) first_slices.push_back(slice);
    }
    first_slices.push_back(slices.size());
    const std::array sent = {Send(spec.grouping->rows), Send(slices.begins), Send(first_slices)};
    job.aggregation = spec.aggregation;
    job.tiling.rows = sent[0].get();
    job.slice_begins = sent[1].get();
    job.first_slices = sent[2].get();
    FillBySlices(result, slices, spec.aggregation, status, [&](const SliceOutput& output) {
      job.output = output;
      run(job);
    });
    return result;
  }

  // The steps at which each band of `job` may have a value, whose output is then absent at all others. Series are
  // numbered as they are born, so a band's live together. Empty where that would save nothing.
  template <typename Cells>
  std::vector<StepSpan> FindLives(const ScanView& view, const ScanSpec& spec, const TileJob<Cells>& job) {
    const ScanTiling& tiling = job.tiling;
    if (!spec.rows_are_brief || tiling.tiles == 1 || spec.windows.step_ms == 0) return {};
    const auto lives = Base::template NewFilled<StepSpan>(1, tiling.bands(), {spec.windows.steps, 0});
    grid().Map(tiling.positions, 1, LifeJob{view, spec.windows, tiling, lives.get()});
    const auto fetched = Fetch(lives.get(), tiling.bands());
    FillAbsent(job.output, job.aggregation);
    return {fetched.get(), fetched.get() + tiling.bands()};
  }

  void FillAbsent(const SliceOutput& output, Aggregation aggregation) {
    if (output.partials != nullptr) {
      return grid().Map(output.slices, output.steps, FillJob<Accumulator>{{}, {output.partials, output.steps}});
    }
    const size_t cells = size_t{output.steps} * CellsPerStep(aggregation);
    grid().Map(output.slices, cells,
               FillJob<uint64_t>{kStaleBits, {reinterpret_cast<uint64_t*>(output.results), cells}});
  }

  template <typename State>
  Matrix ScanWindows(const ScanView& view, uint32_t rows, const WindowCall& call, const ScanSpec& spec,
                     GridStatus* status) {
    constexpr bool kHasState = !std::is_same_v<State, NoState>;
    const TileJob<ScannedCells<State>> whole = {
        {view, call}, ScanTiling::For(rows, call.windows.steps, spec.tile_steps, ScannedCells<State>::kStepsMax)};
    return FillByTiles(whole, spec, status, [&](TileJob<ScannedCells<State>> job) {
      const TileBlocks tiles(job.tiling, FindLives(view, spec, job));
      const auto listed = Send(tiles.listed());
      job.tiling.listed = listed.get();
      const size_t blocks = tiles.CountBefore(job.tiling.bands());
      // A scan with states reads each sample once, and is soon over. One without reads each window anew, which has no
      // bound, so it runs in waves, between which the query can be interrupted.
      const size_t wave = kHasState ? blocks : kWaveBlocks;
      for (size_t first = 0; first < blocks; first += wave) {
        if (first > 0) {
          grid().Wait();
          interrupt().Check();
        }
        job.first_block = static_cast<uint32_t>(first);
        grid().Scan(job, std::min(wave, blocks - first));
      }
    });
  }

  // Takes as many bands at a time as the scratch has room for.
  template <typename State>
  Matrix ScanByPanes(const ScanView& view, uint32_t rows, const WindowCall& call, const ScanSpec& spec,
                     GridStatus* status) {
    const PanePlan plan(call.windows);
    const auto pane_count = static_cast<uint32_t>(plan.panes.size());
    const uint32_t steps = call.windows.steps;
    const auto panes = Send(plan.panes);
    const auto spans = Send(plan.spans);
    const auto sweeps = Send(plan.sweeps);
    const uint64_t scratch_bytes = std::clamp<uint64_t>(budget().bytes_max() / 8, 1, +kPaneScratchBytes);
    const uint64_t band_bytes = kScanThreads * ((pane_count + steps) * sizeof(State) + steps * sizeof(double));
    const auto batch =
        static_cast<uint32_t>(std::min<uint64_t>(rows, CeilDiv(scratch_bytes, band_bytes) * kScanThreads));
    const auto states = Base::template New<State>(size_t{batch} * pane_count);
    const auto suffixes = Base::template New<State>(size_t{batch} * steps);
    const auto cells = Base::template New<double>(size_t{batch} * steps);
    const TileJob<SweptCells> whole = {{{cells.get(), batch}}, ScanTiling::For(rows, steps, 0, SweptCells::kStepsMax)};
    return FillByTiles(whole, spec, status, [&](TileJob<SweptCells> job) {
      ScanTiling by_panes = ScanTiling::For(batch, pane_count, spec.tile_steps, kTileStepsMax);
      by_panes.positions = rows;
      by_panes.rows = job.tiling.rows;
      const std::vector<StepSpan> lives = FindLives(view, spec, job);
      const TileBlocks pane_tiles(by_panes, PanesOfLives(plan, lives));
      const TileBlocks cell_tiles(job.tiling, lives);
      const auto sent_lives = Send(lives);
      const std::array listed = {Send(pane_tiles.listed()), Send(cell_tiles.listed())};
      by_panes.listed = listed[0].get();
      job.tiling.listed = listed[1].get();
      for (uint32_t first = 0; first < rows; first += batch) {
        interrupt().Check();
        const uint32_t count = std::min(batch, rows - first);
        const auto scan_batch = [&](auto part, const TileBlocks& tiles) {
          part.first_block = static_cast<uint32_t>(tiles.CountBefore(first / kScanThreads));
          grid().Scan(part, tiles.CountBefore(CeilDiv(first + count, kScanThreads)) - part.first_block);
        };
        const Table<State> of_panes = {states.get(), batch};
        scan_batch(PaneJob<State>{view, call, panes.get(), by_panes, first, of_panes, status}, pane_tiles);
        grid().Map(plan.sweeps.size(), count,
                   SweepJob<State>{view, call, spans.get(), sweeps.get(), sent_lives.get(), by_panes, first, of_panes,
                                   Table<State>{suffixes.get(), batch}, job.cells.cells});
        job.cells.first_position = first;
        scan_batch(job, cell_tiles);
      }
    });
  }

  SentSeries ahead_;
};

}  // namespace kiln::compute
