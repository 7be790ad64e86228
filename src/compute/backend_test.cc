#include "compute/backend.h"

#include <absl/time/civil_time.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <numeric>
#include <random>

#include "base/env.h"
#include "base/error.h"
#include "base/thread_pool.h"
#include "compute/accumulator.h"
#include "compute/memory_budget.h"
#include "compute/scan_input.h"
#include "compute/simd/simd_backend.h"
#include "compute/test_hardware.h"

namespace kiln::compute {
namespace {

using Cells = std::vector<double>;
using Rows = std::vector<uint32_t>;

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr double kInfinity = std::numeric_limits<double>::infinity();

struct Shape {
  Rows group_sizes;
  uint32_t steps;
};

// Groups that take a thread, a team, several slices and slices of slices, over step counts on both sides of a tile.
std::vector<Shape> Shapes() {
  Rows lopsided(300, 1);
  lopsided[150] = 4500;
  return {{{}, 3},           {{1}, 1},           {Rows(70, 1), 5},       {Rows(40, 8), 17}, {{2, 31, 32, 33, 1}, 127},
          {{5, 3, 70}, 129}, {{257, 1, 9}, 300}, {{1100, 255, 256}, 61}, {{9000}, 1},       {lopsided, 7}};
}

// The definitions, for the cells that one group has at one step.
double Reduce(Aggregation aggregation, Cells values) {
  if (values.empty()) return Absent();
  const auto count = static_cast<double>(values.size());
  if (aggregation == Aggregation::kCount) return count;
  if (aggregation == Aggregation::kGroup) return 1;
  if (aggregation == Aggregation::kFirst) return values.front();
  if (aggregation == Aggregation::kSum || aggregation == Aggregation::kAvg) {
    const auto sum = static_cast<double>(std::accumulate(values.begin(), values.end(), __float128{0}));
    return aggregation == Aggregation::kSum ? sum : sum / count;
  }
  std::erase_if(values, [](double value) { return std::isnan(value); });
  if (values.empty()) return kNan;
  return aggregation == Aggregation::kMin ? std::ranges::min(values) : std::ranges::max(values);
}

Cells ValuesOf(const Cells& cells, uint32_t steps, std::span<const uint32_t> rows, uint32_t step) {
  Cells values;
  for (const size_t row : rows) values.push_back(cells[row * steps + step]);
  std::erase_if(values, IsAbsent);
  return values;
}

double SortedQuantile(double q, Cells values) {
  if (values.empty()) return Absent();
  if (!(q >= 0 && q <= 1)) return q * kInfinity;
  std::ranges::sort(values, {},
                    [](double value) { return std::isnan(value) ? std::pair(0, 0.0) : std::pair(1, value); });
  const double rank = q * static_cast<double>(values.size() - 1);
  const auto lower = static_cast<size_t>(rank);
  const double weight = rank - std::floor(rank);
  return values[lower] * (1 - weight) + values[std::min(lower + 1, values.size() - 1)] * weight;
}

double Apply(Arithmetic op, double a, double b) {
  if (op == Arithmetic::kIfAbsent) return IsAbsent(b) ? a : Absent();
  if (IsAbsent(a) || IsAbsent(b)) return Absent();
  const std::array holds = {a == b, a != b, a<b, a <= b, a> b, a >= b, true};
  const auto after = [&](Arithmetic first) { return static_cast<size_t>(op) - static_cast<size_t>(first); };
  if (op >= Arithmetic::kIfEqual) return holds[after(Arithmetic::kIfEqual)] ? a : Absent();
  if (op >= Arithmetic::kIsEqual) return holds[after(Arithmetic::kIsEqual)] ? 1 : 0;
  const std::array results = {a + b, a - b, a * b, a / b, std::fmod(a, b), std::pow(a, b), std::atan2(a, b)};
  return results[static_cast<size_t>(op)];
}

bool Agree(double actual, double expected, double tolerance) {
  if (std::isnan(expected)) return std::isnan(actual) && IsAbsent(actual) == IsAbsent(expected);
  if (std::isinf(expected)) return actual == expected;
  return std::fabs(actual - expected) <= tolerance * std::max(1.0, std::fabs(expected));
}

class BackendTest : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (!hardware_.skip_reason().empty()) GTEST_SKIP() << hardware_.skip_reason();
    backend_ = NewBackend(0);
  }

  std::unique_ptr<ShardBackend> NewBackend(uint64_t memory_bytes_max) {
    const auto& accelerator = hardware_.accelerator();
    return accelerator ? accelerator->NewBackend({memory_bytes_max}) : NewSimdBackend(pool_, {memory_bytes_max});
  }

  ShardBackend& backend() { return *backend_; }
  uint32_t Below(size_t limit) { return static_cast<uint32_t>(random_() % limit); }

  // Steps differ in kind, so that even a large group has some without NaN, and some with next to nothing. Values tie
  // often, and 2^60 swallows the small ones unless a sum is compensated.
  Cells RandomCells(size_t rows, uint32_t steps) {
    constexpr std::array kOdd = {kNan, -kNan, kInfinity, -kInfinity, 0.0, -0.0};
    Cells cells(rows * steps);
    for (size_t i = 0; i < cells.size(); ++i) {
      const size_t kind = i % steps % 5;
      cells[i] = Below(200) / 4.0 - 25;
      if (kind == 1 && Below(4) == 0) cells[i] = kOdd[Below(kOdd.size())];
      if (kind == 2 && Below(4) == 0) cells[i] = Below(2) == 0 ? 0x1p60 : -0x1p60;
      if (kind == 3) cells[i] = Below(rows) < 2 ? kOdd[Below(kOdd.size())] : Absent();
      if (Below(5) == 0) cells[i] = Absent();
    }
    return cells;
  }

  Grouping ShuffledGroups(const Rows& sizes) {
    Rows group_of_row;
    for (uint32_t group = 0; group < sizes.size(); ++group) {
      group_of_row.insert(group_of_row.end(), sizes[group], group);
    }
    std::ranges::shuffle(group_of_row, random_);
    return Grouping::From(group_of_row, sizes.size());
  }

  Rows RandomRows(size_t count, size_t limit) {
    Rows rows(count);
    std::ranges::generate(rows, [&] { return Below(limit); });
    return rows;
  }

  template <typename Expected>
  void ExpectCells(const Matrix& matrix, size_t rows, uint32_t steps, Expected&& expected, double tolerance = 0) {
    const HostMatrix host = backend().Download(matrix);
    ASSERT_EQ(host.rows, rows);
    ASSERT_EQ(host.steps, steps);
    for (size_t row = 0; row < rows; ++row) {
      for (uint32_t step = 0; step < steps; ++step) {
        ASSERT_PRED3(Agree, host.Row(row)[step], expected(row, step), tolerance)
            << "row " << row << " of " << rows << ", step " << step << " of " << steps;
      }
    }
  }

 private:
  TestHardware hardware_{GetParam()};
  ThreadPool pool_{3};
  std::unique_ptr<ShardBackend> backend_;
  std::mt19937_64 random_{1};
};

TEST_P(BackendTest, AggregatesGroupsOfEveryShape) {
  using enum Aggregation;
  for (const Shape& shape : Shapes()) {
    const Grouping grouping = ShuffledGroups(shape.group_sizes);
    const Cells cells = RandomCells(grouping.rows.size(), shape.steps);
    const Matrix matrix = backend().Upload(cells, shape.steps);
    for (const Aggregation aggregation : {kSum, kAvg, kMin, kMax, kCount, kFirst, kGroup}) {
      SCOPED_TRACE(static_cast<int>(aggregation));
      const auto expected = [&](size_t group, uint32_t step) {
        return Reduce(aggregation, ValuesOf(cells, shape.steps, grouping.RowsOf(group), step));
      };
      ExpectCells(backend().Aggregate(matrix, grouping, aggregation), grouping.groups(), shape.steps, expected,
                  aggregation == kAvg ? 1e-13 : 0);
    }
  }
}

TEST_P(BackendTest, TotalsHoldTheSumAndTheCountOfGroupsOfEveryShape) {
  for (const Shape& shape : Shapes()) {
    const Grouping grouping = ShuffledGroups(shape.group_sizes);
    const Cells cells = RandomCells(grouping.rows.size(), shape.steps);
    const HostMatrix totals =
        backend().Download(backend().Aggregate(backend().Upload(cells, shape.steps), grouping, Aggregation::kTotals));
    ASSERT_EQ(totals.rows, grouping.groups());
    ASSERT_EQ(totals.steps, shape.steps * kTotalsCells);
    for (size_t i = 0; i < totals.rows * shape.steps; ++i) {
      const Cells values = ValuesOf(cells, shape.steps, grouping.RowsOf(i / shape.steps), i % shape.steps);
      const Accumulator state = Accumulator::FromTotals(totals.cells.get() + i * kTotalsCells);
      ASSERT_EQ(state.count, values.size());
      ASSERT_EQ(state.may_overflow, 0);
      ASSERT_PRED3(Agree, state.Result(Aggregation::kSum), Reduce(Aggregation::kSum, values), 0);
    }
  }
}

TEST_P(BackendTest, MergedStatesOfPartsAreTheAggregateOfTheWhole) {
  using enum Aggregation;
  for (const Shape& shape : Shapes()) {
    const Grouping grouping = ShuffledGroups(shape.group_sizes);
    const uint32_t steps = std::min(shape.steps, 20U);
    Cells cells = RandomCells(grouping.rows.size(), steps);
    std::ranges::replace(cells, 0.0, 0.0);  // And so -0.
    const Matrix matrix = backend().Upload(cells, steps);
    // Each group is dealt to up to three parts.
    Rows part_of_row(grouping.rows.size());
    Rows group_of_part;
    for (uint32_t group = 0; group < grouping.groups(); ++group) {
      const auto rows = grouping.RowsOf(group);
      for (size_t i = 0; i < rows.size(); ++i) part_of_row[rows[i]] = group_of_part.size() + i % 3;
      group_of_part.insert(group_of_part.end(), std::min<size_t>(rows.size(), 3), group);
    }
    const Grouping parts = Grouping::From(part_of_row, group_of_part.size());
    for (const Aggregation aggregation : {kSum, kAvg, kMin, kMax, kCount, kGroup}) {
      SCOPED_TRACE(static_cast<int>(aggregation));
      const auto merged = backend().MergeStates(backend().Aggregate(matrix, parts, StateOf(aggregation)),
                                                Grouping::From(group_of_part, grouping.groups()), aggregation);
      ASSERT_TRUE(merged);
      const auto expected = [&](size_t group, uint32_t step) {
        return Reduce(aggregation, ValuesOf(cells, steps, grouping.RowsOf(group), step));
      };
      ExpectCells(*merged, grouping.groups(), steps, expected, aggregation == kAvg ? 1e-13 : 0);
    }
  }
}

TEST_P(BackendTest, StatesAreNotFinishedWhereTheOrderOfRowsWouldShow) {
  using enum Aggregation;
  const auto merge = [&](const Cells& cells, Aggregation aggregation) {
    const Matrix states =
        backend().Aggregate(backend().Upload(cells, 1), Grouping::From(Rows{0, 1}, 2), StateOf(aggregation));
    return backend().MergeStates(states, Grouping::From(Rows{0, 0}, 1), aggregation);
  };
  EXPECT_FALSE(merge({1, 1e300}, kSum));
  EXPECT_FALSE(merge({-1e300, 1}, kAvg));
  EXPECT_FALSE(merge({0.0, -0.0}, kMin));
  EXPECT_FALSE(merge({-0.0, 0.0}, kMax));
  EXPECT_TRUE(merge({-0.0, -0.0}, kMax));
  EXPECT_TRUE(merge({1, 1e300}, kMax));
  const Cells unfinished = {1e300, 1, -2};
  ExpectCells(merge({1, 1e300}, kTotals).value(), 1, 3,
              [&](size_t /*row*/, uint32_t cell) { return unfinished[cell]; });
}

TEST_P(BackendTest, SumsOverflowInRowOrderAndMeansDoNot) {
  constexpr double kHuge = 1.5e308;
  for (const size_t rows : {4, 40, 20000}) {
    // Four rows that lie in different slices; the others are zero.
    const std::array<Cells, 4> spread = {{{kHuge, kHuge, -kHuge, kHuge},
                                          {kHuge, -kHuge, -kHuge, kHuge},
                                          {-kHuge, kHuge, kHuge, kHuge},
                                          {-kHuge, -kHuge, 1, kHuge}}};
    Cells cells(rows * 4);
    for (size_t i = 0; i < 4; ++i) std::ranges::copy(spread[i], &cells[i * rows]);
    const Matrix matrix = backend().Upload(cells, 4);
    const Grouping grouping = Grouping::From(Rows(rows), 1);
    const Cells sums = {kInfinity, 0, -kInfinity, kInfinity};
    ExpectCells(backend().Aggregate(matrix, grouping, Aggregation::kSum), 1, 4,
                [&](size_t /*group*/, uint32_t step) { return sums[step]; });
    const HostMatrix means = backend().Download(backend().Aggregate(matrix, grouping, Aggregation::kAvg));
    const Cells in_huges = {0, 0, -1, 4};
    for (size_t step = 0; step < 4; ++step) {
      EXPECT_NEAR(means.Row(0)[step] / kHuge * static_cast<double>(rows), in_huges[step], 1e-9) << rows << " rows";
    }
  }
}

TEST_P(BackendTest, MergesRowsAndNamesTheFirstClash) {
  for (const Shape& shape : Shapes()) {
    const Grouping grouping = ShuffledGroups(shape.group_sizes);
    const uint32_t steps = shape.steps;
    Cells cells(grouping.rows.size() * steps, Absent());
    const Cells merged = RandomCells(grouping.groups(), steps);
    for (size_t i = 0; i < merged.size(); ++i) {
      const auto rows = grouping.RowsOf(i / steps);
      cells[size_t{rows[Below(rows.size())]} * steps + i % steps] = merged[i];
    }
    const auto apart = backend().MergeRows(backend().Upload(cells, steps), grouping);
    EXPECT_EQ(apart.clashing_group, std::nullopt);
    ExpectCells(apart.matrix, grouping.groups(), steps,
                [&](size_t row, uint32_t s) { return merged[row * steps + s]; });

    std::optional<uint32_t> first_clash;
    for (uint32_t group = grouping.groups() / 2; group < grouping.groups(); ++group) {
      const auto rows = grouping.RowsOf(group);
      for (const size_t row : {rows.front(), rows.back()}) cells[row * steps + steps - 1] = kNan;
      if (rows.size() > 1 && !first_clash) first_clash = group;
    }
    EXPECT_EQ(backend().MergeRows(backend().Upload(cells, steps), grouping).clashing_group, first_clash);
  }
}

TEST_P(BackendTest, KeepsTheTopOfEachGroup) {
  for (const Shape& shape : Shapes()) {
    const Grouping grouping = ShuffledGroups(shape.group_sizes);
    const uint32_t steps = std::min(shape.steps, 40U);
    const Cells cells = RandomCells(grouping.rows.size(), steps);
    const Matrix matrix = backend().Upload(cells, steps);
    for (const bool largest : {false, true}) {
      constexpr std::array<uint32_t, 8> kCounts = {300, 1, 0, 3, UINT32_MAX, 32, 2, 250};
      Rows k(steps);
      Cells kept(cells.size(), Absent());
      for (uint32_t step = 0; step < steps; ++step) {
        k[step] = kCounts[(step + (largest ? 3 : 0)) % kCounts.size()];
        for (size_t group = 0; group < grouping.groups(); ++group) {
          std::vector<size_t> places;
          for (const size_t row : grouping.RowsOf(group)) places.push_back(row * steps + step);
          std::erase_if(places, [&](size_t place) { return IsAbsent(cells[place]); });
          std::ranges::stable_sort(places, {}, [&](size_t place) {
            const double value = largest ? -cells[place] : cells[place];
            return std::isnan(value) ? std::pair(1, 0.0) : std::pair(0, value);
          });
          places.resize(std::min<size_t>(places.size(), k[step]));
          for (const size_t place : places) kept[place] = cells[place];
        }
      }
      ExpectCells(backend().TopK(matrix, grouping, k, largest), grouping.rows.size(), steps,
                  [&](size_t row, uint32_t step) { return kept[row * steps + step]; });
    }
  }
}

TEST_P(BackendTest, FindsExactQuantiles) {
  for (const Shape& shape : Shapes()) {
    const Grouping grouping = ShuffledGroups(shape.group_sizes);
    const uint32_t steps = std::min(shape.steps, 45U);
    Cells cells = RandomCells(grouping.rows.size(), steps);
    // Values over hundreds of magnitudes defeat every guess of where a rank lies.
    for (size_t i = 4; i < cells.size(); i += 5)
      cells[i] = std::ldexp(Below(2) == 0 ? 1.5 : -1.25, static_cast<int>(Below(2090)) - 1070);
    constexpr std::array kRanks = {0.5, 0.0, 1.0, 0.99, 0.07, 0.25, -1.0, kNan, 2.0};
    Cells q(steps);
    for (uint32_t step = 0; step < steps; ++step) q[step] = kRanks[step % kRanks.size()];
    ExpectCells(backend().Quantile(backend().Upload(cells, steps), grouping, q), grouping.groups(), steps,
                [&](size_t group, uint32_t step) {
                  return SortedQuantile(q[step], ValuesOf(cells, steps, grouping.RowsOf(group), step));
                });
  }
}

TEST_P(BackendTest, CountsEachValueOfEachGroup) {
  for (const Shape& shape : Shapes()) {
    const Grouping grouping = ShuffledGroups(shape.group_sizes);
    const uint32_t steps = std::min(shape.steps, 10U);
    const Cells cells = RandomCells(grouping.rows.size(), steps);
    std::map<std::pair<uint64_t, uint64_t>, std::vector<int>> expected;
    const auto key_of = [](double value) { return BitsOf(std::isnan(value) ? kNan : value); };
    for (size_t i = 0; i < grouping.groups() * steps; ++i) {
      for (const double value : ValuesOf(cells, steps, grouping.RowsOf(i / steps), i % steps)) {
        ++expected.try_emplace({i / steps, key_of(value)}, steps).first->second[i % steps];
      }
    }
    const Backend::ValueCounts counted = backend().CountValues(backend().Upload(cells, steps), grouping);
    ExpectCells(counted.counts, expected.size(), steps, [&](size_t row, uint32_t step) {
      const int count = expected.at({counted.rows[row].group, key_of(FromBits(counted.rows[row].bits))})[step];
      return count == 0 ? Absent() : count;
    });
  }
}

TEST_P(BackendTest, KnowsTheCalendar) {
  Cells seconds = {0, -1, 951'782'400, 4'107'542'400, -62'167'219'201, 1e15, -1e15};
  for (int i = 0; i < 5000; ++i) seconds.push_back((Below(2'000'000) - 1e6) * 20'011);
  const Matrix matrix = backend().Upload(seconds, 1);
  using enum CellFunction;
  for (const CellFunction field : {kMinute, kHour, kDayOfWeek, kDayOfMonth, kDayOfYear, kDaysInMonth, kMonth, kYear}) {
    ExpectCells(backend().Apply(field, matrix), seconds.size(), 1, [&](size_t row, uint32_t /*step*/) {
      const absl::CivilSecond time = absl::CivilSecond(1970) + static_cast<int64_t>(seconds[row]);
      const absl::CivilMonth month(time);
      const std::array<int64_t, 8> fields = {time.minute(),
                                             time.hour(),
                                             (static_cast<int>(absl::GetWeekday(time)) + 1) % 7,
                                             time.day(),
                                             absl::GetYearDay(time),
                                             absl::CivilDay(month + 1) - absl::CivilDay(month),
                                             time.month(),
                                             time.year()};
      return static_cast<double>(fields[static_cast<size_t>(field) - static_cast<size_t>(kMinute)]);
    });
  }
}

// Steps of a second fill chunks, those of an hour are cut short by a chunk's span, and those of a week stand alone.
TEST_P(BackendTest, ScansAMatrixAsSamples) {
  constexpr uint32_t kSteps = 2500;
  const Cells cells = RandomCells(70, kSteps);
  for (const int64_t step_ms : {1000, 3'600'000, 604'800'000}) {
    const Steps times = {-7 * step_ms, step_ms, kSteps};
    const Windows windows = {times[0], 250 * step_ms, 1100 * step_ms, 11};
    const Matrix counts =
        backend().ScanMatrix(backend().Upload(cells, kSteps), times, {WindowFunction::kCount, windows});
    ExpectCells(counts, 70, windows.steps, [&](size_t row, uint32_t step) {
      int count = 0;
      for (uint32_t i = 0; i < kSteps; ++i)
        count += windows[step].Overlaps({times[i], times[i]}) && !IsAbsent(cells[row * kSteps + i]) ? 1 : 0;
      return count == 0 ? Absent() : count;
    });
  }
}

// More blocks than one wave of a GPU has.
TEST_P(BackendTest, ScansWholeWindowsInWaves) {
  constexpr uint32_t kSteps = 17'000;
  const Cells cells = RandomCells(1, kSteps);
  const std::vector<Arguments> medians(kSteps, {0.5});
  const ScanSpec spec = {.function = WindowFunction::kQuantile, .windows = {0, 1, 3, kSteps}, .arguments = medians};
  ExpectCells(backend().ScanMatrix(backend().Upload(cells, kSteps), {0, 1, kSteps}, spec), 1, kSteps,
              [&](size_t /*row*/, uint32_t step) {
                Cells values(cells.begin() + (std::max(step, 2U) - 2), cells.begin() + step + 1);
                std::erase_if(values, IsAbsent);
                return SortedQuantile(0.5, values);
              });
}

TEST_P(BackendTest, CombinesRowsPickedInEveryWay) {
  using enum Arithmetic;
  for (const size_t rows : {0, 1, 70}) {
    for (const uint32_t steps : {1, 7, 8, 301}) {
      const Cells all = RandomCells(rows, steps);
      const Cells one = RandomCells(1, steps);
      const Cells few = RandomCells(9, steps);
      const Rows picks = RandomRows(rows, 9);
      const Operand in_order = {backend().Upload(all, steps)};
      const Operand repeated = {backend().Upload(one, steps)};
      const Operand picked = {backend().Upload(few, steps), picks};
      for (const Arithmetic op : {kAdd,           kSubtract,      kMultiply,         kDivide,           kModulo,
                                  kPower,         kAtan2,         kIsEqual,          kIsNotEqual,       kIsLess,
                                  kIsLessOrEqual, kIsGreater,     kIsGreaterOrEqual, kIfEqual,          kIfNotEqual,
                                  kIfLess,        kIfLessOrEqual, kIfGreater,        kIfGreaterOrEqual, kIfPresent,
                                  kIfAbsent}) {
        SCOPED_TRACE(static_cast<int>(op));
        const double tolerance = op == kPower || op == kAtan2 ? 1e-14 : 0;
        ExpectCells(
            backend().Combine(op, in_order, picked, rows), rows, steps,
            [&](size_t row, uint32_t s) { return Apply(op, all[row * steps + s], few[picks[row] * steps + s]); },
            tolerance);
        ExpectCells(
            backend().Combine(op, repeated, in_order, rows), rows, steps,
            [&](size_t row, uint32_t s) { return Apply(op, one[s], all[row * steps + s]); }, tolerance);
      }
    }
  }
}

TEST_P(BackendTest, NegatesTakesJoinsAndFindsRows) {
  for (const size_t rows : {0, 1, 300}) {
    for (const uint32_t steps : {1, 2, 130}) {
      const Cells cells = RandomCells(rows, steps);
      const Cells later = RandomCells(rows, 3);
      const Matrix matrix = backend().Upload(cells, steps);
      const auto at = [&](size_t row, uint32_t step) { return cells[row * steps + step]; };
      ExpectCells(backend().Apply(CellFunction::kNegate, matrix), rows, steps,
                  [&](size_t row, uint32_t step) { return Apply(Arithmetic::kMultiply, at(row, step), -1); });
      for (const Rows& picks : {Rows(), RandomRows(2 * rows, rows)}) {
        ExpectCells(backend().Take(matrix, picks), picks.size(), steps,
                    [&](size_t row, uint32_t step) { return at(picks[row], step); });
      }
      ExpectCells(backend().JoinSteps(matrix, backend().Upload(later, 3)), rows, steps + 3,
                  [&](size_t row, uint32_t s) { return s < steps ? at(row, s) : later[row * 3 + s - steps]; });

      Cells sparse(rows * steps, Absent());
      Rows with_values;
      for (uint32_t row = 0; row < rows; row += 1 + Below(3)) {
        sparse[row * steps + Below(steps)] = row % 2 == 0 ? kNan : 0;
        with_values.push_back(row);
      }
      EXPECT_EQ(backend().RowsWithValues(backend().Upload(sparse, steps)), with_values);
    }
  }
}

TEST_P(BackendTest, ChargesOnlyTheMatricesAlive) {
  const Cells cells(1000, 1);
  const auto backend = NewBackend(20000);
  const Matrix first = backend->Upload(cells, 10);
  Matrix second = backend->Apply(CellFunction::kNegate, first);
  EXPECT_THAT([&] { backend->Apply(CellFunction::kNegate, first); },
              ::testing::Throws<Error>(::testing::Property(&Error::kind, ErrorKind::kLimitExceeded)));
  second = {};
  EXPECT_EQ(backend->Download(backend->Apply(CellFunction::kNegate, first)).Row(99)[9], -1);
}

TEST_P(BackendTest, ADownloadOutlivesItsBackend) {
  auto backend = NewBackend(0);
  const HostMatrix host = backend->Download(backend->Upload(Cells{1, 2, 3}, 3));
  backend = NewBackend(0);
  backend->Download(backend->Upload(Cells{4, 5, 6}, 3));
  EXPECT_THAT(host.Row(0), ::testing::ElementsAre(1, 2, 3));
}

// Nothing is allocated: the bytes are only counted.
TEST(MemoryBudgetTest, QueriesInRamShareHalfOfIt) {
  const uint64_t bytes = UsableMemoryBytes() / 5;
  const auto reserve = [&](uint64_t size, MemoryBudget::Place place) {
    return MemoryBudget(bytes, place).Reserve(size);
  };
  std::vector held = {reserve(bytes, MemoryBudget::Place::kRam), reserve(bytes, MemoryBudget::Place::kRam)};
  EXPECT_THAT([&] { reserve(bytes, MemoryBudget::Place::kRam); },
              ::testing::ThrowsMessage<Error>(::testing::HasSubstr("--query-memory or --query.max-concurrency")));
  EXPECT_NO_THROW(reserve(bytes, MemoryBudget::Place::kDevice));
  EXPECT_NO_THROW(reserve(1000, MemoryBudget::Place::kRam));
  held.pop_back();
  EXPECT_NO_THROW(reserve(bytes, MemoryBudget::Place::kRam));
}

INSTANTIATE_TEST_SUITE_P(, BackendTest, ::testing::ValuesIn(TestHardwareNames()),
                         [](const auto& instance) { return instance.param; });

}  // namespace
}  // namespace kiln::compute
