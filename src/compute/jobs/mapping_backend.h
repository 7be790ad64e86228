#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "base/error.h"
#include "compute/jobs/count_values_jobs.h"
#include "compute/jobs/histogram_job.h"
#include "compute/jobs/map_jobs.h"
#include "compute/jobs/merge_jobs.h"
#include "compute/memory_budget.h"
#include "compute/scan_input.h"
#include "compute/shard_backend.h"

namespace kiln::compute {

// The operators that are the same on the CPU and the GPU, since they are only map jobs. `Grid` runs those, in the order
// of the calls, and has:
//
//   Allocate(bytes)            memory that is freed after the work enqueued by then
//   CopyIn(to, from, bytes)    `from` may change on return
//   CopyOut(from, bytes)       waits for all work, and returns the bytes in RAM
//   Wait()                     waits for all work
//   Map(rows, columns, job)    calls `job(row, column)` for each place
//   Trace(name)                names a profiler range that lasts while the result lives
template <typename Grid>
class MappingBackend : public ShardBackend {
 public:
  Matrix Upload(std::span<const double> cells, uint32_t steps) override {
    return {Send(cells), cells.size() / steps, steps};
  }

  // The matrix is laid out as the head of a store, so that every function of a window serves subqueries too.
  Matrix ScanMatrix(const Matrix& matrix, const Steps& times, const ScanSpec& spec) override {
    [[maybe_unused]] const auto trace = Grid::Trace("subquery");
    const auto chunk_samples =
        static_cast<uint32_t>(std::min<int64_t>(+codec::kChunkSamplesMax, codec::kChunkSpanMsMax / times.step_ms + 1));
    const uint32_t chunks = CeilDiv(matrix.steps, chunk_samples);
    const uint64_t cells_at = matrix.rows * chunks * codec::kChunkWords;
    const uint64_t word_count = cells_at + matrix.rows * matrix.steps;
    if (word_count > UINT32_MAX) {
      throw Error(ErrorKind::kLimitExceeded, "a subquery's result is over 32 GiB; select fewer series or steps");
    }
    const auto words = New<uint64_t>(word_count);
    grid_.Map(matrix.rows, chunks,
              DescribeRowsJob{times,
                              chunk_samples,
                              static_cast<uint32_t>(cells_at),
                              {reinterpret_cast<codec::Chunk*>(words.get()), chunks}});
    Copy(Picked(matrix, nullptr), matrix.rows, {reinterpret_cast<double*>(words.get() + cells_at), matrix.steps});
    std::vector<SeriesView> series(matrix.rows);
    for (uint32_t row = 0; row < matrix.rows; ++row) series[row].head = {row * chunks * codec::kChunkWords, chunks};
    const PartitionView partition = {words.get()};
    ScanCounts not_stored;
    return Scan({series, {&partition, 1}, {}}, spec, not_stored);
  }

  Matrix JoinSteps(const Matrix& left, const Matrix& right) override {
    Matrix result = NewMatrix(left.rows, left.steps + right.steps);
    Copy(Picked(left, nullptr), left.rows, Writable(result));
    Copy(Picked(right, nullptr), right.rows, {result.cells.get() + left.steps, result.steps});
    return result;
  }

  Matrix JoinRows(std::span<const Matrix> parts) override {
    size_t rows = 0;
    for (const Matrix& part : parts) rows += part.rows;
    Matrix result = NewMatrix(rows, parts.front().steps);
    size_t first = 0;
    for (const Matrix& part : parts) {
      Copy(Picked(part, nullptr), part.rows, {Writable(result)[first], result.steps});
      first += part.rows;
    }
    return result;
  }

  Matrix RepeatStep(const Matrix& matrix, uint32_t steps) override {
    Matrix result = NewMatrix(matrix.rows, steps);
    grid_.Map(result.rows, steps, RepeatJob{matrix.cells.get(), Writable(result)});
    return result;
  }

  Matrix Take(const Matrix& matrix, std::span<const uint32_t> rows) override {
    Matrix result = NewMatrix(rows.size(), matrix.steps);
    Copy(Picked(matrix, Send(rows).get()), result.rows, Writable(result));
    return result;
  }

  ValueCounts CountValues(const Matrix& matrix, const Grouping& grouping) override {
    [[maybe_unused]] const auto trace = Grid::Trace("count values");
    const SentGrouping groups = Send(grouping);
    const auto group_of_row = Send(grouping.GroupOfEachRow());
    const size_t columns = size_t{matrix.steps} * ValueSets::kSlotsPerCell;
    auto slots = NewFilled<uint64_t>(matrix.rows, columns, ValueSets::kEmpty);
    const ValueSets sets = {groups.Over(matrix), group_of_row.get(), {slots.get(), columns}};
    const auto counters = NewFilled<uint64_t>(1, 2, 0);
    grid_.Map(matrix.rows, matrix.steps, InsertValuesJob{sets, counters.get()});
    const uint64_t distinct = *Fetch(counters.get(), 1);

    const auto tallies = NewFilled<uint64_t>(distinct, matrix.steps, 0);
    const auto list = New<GroupValue>(distinct);
    grid_.Map(matrix.rows, columns, ListValuesJob{sets, counters.get() + 1, list.get()});
    slots.reset();
    const auto listed = Fetch(list.get(), distinct);
    ValueCounts result = {{std::reinterpret_pointer_cast<double>(tallies), distinct, matrix.steps},
                          {listed.get(), listed.get() + distinct}};
    std::ranges::sort(result.rows, ListsBefore);
    const Table<uint64_t> table = {tallies.get(), matrix.steps};
    grid_.Map(matrix.rows, matrix.steps,
              TallyValuesJob{sets, Send(result.rows).get(), static_cast<uint32_t>(distinct), table});
    grid_.Map(distinct, matrix.steps, FinishTalliesJob{table});
    return result;
  }

  OfHistograms ReadHistograms(HistogramFunction function, const Matrix& matrix, const Buckets& buckets,
                              std::span<const Arguments> arguments) override {
    [[maybe_unused]] const auto trace = Grid::Trace("histograms");
    const Matrix result = NewMatrix(buckets.histograms.groups(), matrix.steps);
    const auto mended = NewFilled<uint8_t>(1, result.rows, 0);
    grid_.Map(result.rows, result.steps,
              HistogramJob{function, Send(buckets.histograms).Over(matrix), Send(buckets.bounds).get(),
                           Send(arguments).get(), Writable(result), mended.get()});
    return {result, Raised(mended.get(), result.rows)};
  }

  Matrix Reserve(size_t rows, uint32_t steps) override { return NewMatrix(rows, steps); }

  void PutRows(const Matrix& part, std::span<const uint32_t> places, const Matrix& whole) override {
    grid_.Map(part.rows, part.steps, PutRowsJob{Readable(part), Send(places).get(), Writable(whole)});
  }

  void Wait() override { grid_.Wait(); }

  std::optional<Matrix> MergeStates(const Matrix& states, const Grouping& grouping, Aggregation aggregation) override {
    [[maybe_unused]] const auto trace = Grid::Trace("merge shards");
    const uint32_t steps = states.steps / CellsPerStep(StateOf(aggregation));
    Matrix result = NewMatrix(grouping.groups(), steps * CellsPerStep(aggregation));
    const auto order_shows = NewFilled<uint8_t>(1, 1, 0);
    grid_.Map(result.rows, steps,
              MergeStatesJob{Send(grouping).Over(states), aggregation, Writable(result), order_shows.get()});
    if (*Fetch(order_shows.get(), 1) != 0) return std::nullopt;
    return result;
  }

 protected:
  template <typename... GridArguments>
  MappingBackend(uint64_t memory_bytes_max, MemoryBudget::Place place, Interrupt interrupt, GridArguments&&... grid)
      : grid_(std::forward<GridArguments>(grid)...),
        budget_(memory_bytes_max, place),
        interrupt_(std::move(interrupt)) {}

  Grid& grid() { return grid_; }
  MemoryBudget& budget() { return budget_; }
  const Interrupt& interrupt() const { return interrupt_; }

  static Table<const double> Readable(const Matrix& matrix) { return {matrix.cells.get(), matrix.steps}; }
  static Table<double> Writable(const Matrix& matrix) { return {matrix.cells.get(), matrix.steps}; }
  static PickedRows Picked(const Matrix& matrix, const uint32_t* rows) { return {Readable(matrix), matrix.rows, rows}; }

  // Null if `count` is zero. Every operator comes by here, so this is also where a query is interrupted.
  template <typename T>
  std::shared_ptr<T> New(uint64_t count) {
    interrupt_.Check();
    return budget_.Charge<T>(count, [this](uint64_t bytes) { return grid_.Allocate(bytes); });
  }

  template <typename T>
  std::shared_ptr<T> NewFilled(size_t rows, size_t columns, T value) {
    auto elements = New<T>(rows * columns);
    grid_.Map(rows, columns, FillJob<T>{value, {elements.get(), columns}});
    return elements;
  }

  Matrix NewMatrix(size_t rows, uint32_t steps) { return {New<double>(rows * steps), rows, steps}; }

  template <typename T>
  std::shared_ptr<T> Send(std::span<const T> elements) {
    auto copy = New<T>(elements.size());
    if (copy) grid_.CopyIn(copy.get(), elements.data(), elements.size_bytes());
    return copy;
  }

  template <typename T>
  std::shared_ptr<T> Send(const std::vector<T>& elements) {
    return Send(std::span<const T>(elements));
  }

  struct SentGrouping {
    std::shared_ptr<uint32_t> rows;
    std::shared_ptr<uint32_t> begins;

    GroupedMatrix Over(const Matrix& matrix) const { return {Readable(matrix), rows.get(), begins.get()}; }
  };
  SentGrouping Send(const Grouping& grouping) { return {Send(grouping.rows), Send(grouping.begins)}; }

  template <typename T>
  std::shared_ptr<const T> Fetch(const T* elements, size_t count) {
    return count == 0 ? nullptr : std::static_pointer_cast<const T>(grid_.CopyOut(elements, count * sizeof(T)));
  }

  // The positions of the flags that are set.
  std::vector<uint32_t> Raised(const uint8_t* flags, size_t count) {
    const auto fetched = Fetch(flags, count);
    std::vector<uint32_t> positions;
    for (uint32_t i = 0; i < count; ++i) {
      if (fetched.get()[i] != 0) positions.push_back(i);
    }
    return positions;
  }

 private:
  void Copy(const PickedRows& source, size_t rows, Table<double> to) {
    grid_.Map(rows, source.table.columns, CopyJob{source, to});
  }

  Grid grid_;
  MemoryBudget budget_;
  Interrupt interrupt_;
};

}  // namespace kiln::compute
