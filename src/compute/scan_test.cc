// Scans of hand-made runs, at the sizes and shapes where the back ends change their ways.

#include <gtest/gtest.h>
#include <sys/mman.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>
#include <random>

#include "base/error.h"
#include "base/thread_pool.h"
#include "codec/encoder.h"
#include "codec/test_samples.h"
#include "compute/scan_input.h"
#include "compute/simd/simd_backend.h"
#include "compute/test_hardware.h"

namespace kiln::compute {
namespace {

// A copy that ends where unreadable memory begins, as a mapped block may. Sanitizers do not see vectors' masked loads.
std::shared_ptr<uint64_t> CopyBeforeGuard(std::span<const uint64_t> words) {
  constexpr size_t kPageBytes = 4096;
  const size_t bytes = CeilDiv(words.size_bytes(), kPageBytes) * kPageBytes;
  void* const pages = mmap(nullptr, bytes + kPageBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  KILN_CHECK(pages != MAP_FAILED && mprotect(pages, bytes, PROT_READ | PROT_WRITE) == 0);
  auto* const copy = reinterpret_cast<uint64_t*>(static_cast<std::byte*>(pages) + bytes - words.size_bytes());
  std::ranges::copy(words, copy);
  return {copy, [=](uint64_t* /*copy*/) { munmap(pages, bytes + kPageBytes); }};
}

class ScanTest : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (!hardware_.skip_reason().empty()) GTEST_SKIP() << hardware_.skip_reason();
  }

  void AddSeries(const Samples& samples) {
    const auto chunks = static_cast<uint32_t>(CeilDiv<size_t>(samples.size(), codec::kChunkSamplesMax));
    const auto directory = static_cast<uint32_t>(words_.size());
    words_.resize(directory + chunks * codec::kChunkWords);
    for (size_t i = 0; i < chunks; ++i) {
      const size_t first = i * codec::kChunkSamplesMax;
      const size_t count = std::min<size_t>(codec::kChunkSamplesMax, samples.size() - first);
      const codec::Chunk chunk = codec::EncodeChunk(std::span(samples.times_ms).subspan(first, count),
                                                    std::span(samples.values).subspan(first, count), words_);
      std::memcpy(&words_[directory + i * codec::kChunkWords], &chunk, sizeof chunk);
    }
    words_.resize(words_.size() + words_.size() % 2);
    views_.push_back({.head = {directory, chunks}});
    series.push_back(samples);
  }

  template <typename Value>
  void AddEachSecond(int64_t first_ms, int count, Value&& value) {
    Samples samples;
    for (int i = 0; i < count; ++i) samples.Add(first_ms + i * kSecondMs, value(i));
    AddSeries(samples);
  }

  std::vector<double> Scan(const ScanSpec& spec, uint64_t memory_bytes_max = 0) {
    const auto& accelerator = hardware_.accelerator();
    const auto backend =
        accelerator ? accelerator->NewBackend({memory_bytes_max}) : NewSimdBackend(pool_, {memory_bytes_max});
    const std::shared_ptr<uint64_t> guarded = CopyBeforeGuard(words_);
    PartitionView partition = {guarded.get()};
    gpu::DeviceWords copy;
    if (accelerator) {
      copy = accelerator->device().Allocate(words_.size());
      accelerator->device().Upload(words_, copy.get());
      partition.head = copy.get();
    }
    ScanCounts counts;
    const HostMatrix result = backend->Download(backend->Scan({views_, {&partition, 1}, {}}, spec, counts));
    return {result.cells.get(), result.cells.get() + result.rows * result.steps};
  }

  std::vector<double> ValuesIn(size_t row, TimeRange window) const {
    std::vector<double> values;
    for (size_t i = 0; i < series[row].size(); ++i) {
      const int64_t time_ms = series[row].times_ms[i];
      if (window.Overlaps({time_ms, time_ms}) && !IsStale(series[row].values[i]))
        values.push_back(series[row].values[i]);
    }
    return values;
  }

  // Of small integers: the sums of each row's windows, added up by `group_of_row`.
  std::vector<uint64_t> PlainSums(const Windows& windows, const std::vector<uint32_t>& group_of_row) const {
    std::vector<uint64_t> sums((std::ranges::max(group_of_row) + 1) * size_t{windows.steps}, kStaleBits);
    for (size_t row = 0; row < series.size(); ++row) {
      for (uint32_t step = 0; step < windows.steps; ++step) {
        uint64_t& sum = sums[group_of_row[row] * windows.steps + step];
        for (const double value : ValuesIn(row, windows[step]))
          sum = BitsOf(value + (sum == kStaleBits ? 0 : FromBits(sum)));
      }
    }
    return sums;
  }

  // With no groups, with one for each row, and with groups that span bands.
  void ExpectPlainSums(ScanSpec spec, uint64_t memory_bytes_max = 0) {
    const auto rows = static_cast<uint32_t>(series.size());
    spec.function = WindowFunction::kSum;
    for (const uint32_t groups : {0U, rows, 3U}) {
      std::vector<uint32_t> group_of_row(rows);
      for (uint32_t row = 0; row < rows; ++row) group_of_row[row] = groups == 0 ? row : row % groups;
      const Grouping grouping = Grouping::From(group_of_row, groups == 0 ? rows : groups);
      spec.grouping = groups == 0 ? nullptr : &grouping;
      std::vector<uint64_t> sums;
      std::ranges::transform(Scan(spec, memory_bytes_max), std::back_inserter(sums), BitsOf);
      ASSERT_EQ(sums, PlainSums(spec.windows, group_of_row)) << groups << " groups";
    }
  }

  std::mt19937_64 random{1};
  std::vector<Samples> series;

 private:
  TestHardware hardware_{GetParam()};
  ThreadPool pool_{3};
  std::vector<uint64_t> words_;
  std::vector<SeriesView> views_;
};

double QuantileBySorting(double q, std::vector<double> values) {
  if (values.empty()) return Absent();
  const auto numbers = std::ranges::partition(values, [](double value) { return std::isnan(value); });
  std::ranges::sort(numbers);
  const double rank = q * static_cast<double>(values.size() - 1);
  const auto lower = static_cast<size_t>(rank);
  const double weight = rank - std::floor(rank);
  return values[lower] * (1 - weight) + values[std::min(lower + 1, values.size() - 1)] * weight;
}

TEST_P(ScanTest, QuantilesOfLongWindowsAreThoseOfTheSortedValues) {
  constexpr int kSamples = 6000;
  for (int i = 0; i < 60; ++i) AddSeries(codec::RandomSamples(random, kSamples, 0, 200));
  // Ties on both sides of a rank, neighbouring doubles, hundreds of magnitudes, and values that only fall.
  AddEachSecond(0, kSamples, [](int i) { return i % 2; });
  AddEachSecond(0, kSamples, [](int i) { return std::floor(i / 700.0) / 2; });
  AddEachSecond(0, kSamples, [&](int) { return FromBits(BitsOf(M_PI) + random() % 5); });
  AddEachSecond(0, kSamples, [&](int) { return FromBits(random() % 3) * (random() % 2 == 0 ? 1 : -1); });
  AddEachSecond(0, kSamples, [&](int i) { return std::ldexp(i % 3 - 1.25, static_cast<int>(random() % 2090) - 1070); });
  AddEachSecond(0, kSamples, [](int i) { return i % 3 == 0 ? 7 : i % 3 == 1 ? HUGE_VAL : -HUGE_VAL; });
  AddEachSecond(0, kSamples, [](int i) { return (1e9 - 1001 * i) / 1000; });
  for (const int64_t range_ms : {20 * kSecondMs, 500 * kSecondMs, 3000 * kSecondMs}) {
    const std::vector<Arguments> ranks = {{0.5}, {0.99}, {0}, {1}, {0.25}, {0.5}, {1.0 / 3}, {0.999}, {0.01}};
    const Windows windows = {range_ms, 333'333, range_ms, static_cast<uint32_t>(ranks.size())};
    const auto cells = Scan({.function = WindowFunction::kQuantile, .windows = windows, .arguments = ranks});
    for (size_t i = 0; i < cells.size(); ++i) {
      const auto step = static_cast<uint32_t>(i % windows.steps);
      const double expected = QuantileBySorting(ranks[step].first, ValuesIn(i / windows.steps, windows[step]));
      ASSERT_TRUE(std::isnan(expected) ? std::isnan(cells[i]) && IsAbsent(cells[i]) == IsAbsent(expected)
                                       : cells[i] == expected)
          << cells[i] << " for " << expected << " in row " << i / windows.steps << ", step " << step << ", "
          << range_ms;
    }
  }
}

TEST_P(ScanTest, QuantilesOfDecimalsAreExactWhateverTheirScalesAndTies) {
  constexpr int kSamples = 5000;
  for (int width = 0; width <= 26; ++width) {
    // Each chunk has a scale, a level and a unit of its own, and some are flat.
    for (const int spread : {1, 4}) {
      double power = 1;
      int64_t level = 0;
      uint64_t unit = 1;
      AddEachSecond(0, kSamples, [&](int i) {
        if (i % codec::kChunkSamplesMax == 0) {
          power = codec::PowerOfTen(static_cast<int>(random() % spread));
          level = static_cast<int64_t>(random() % 2000) - 1000;
          unit = random() % (2 * spread + 1);
        }
        const auto noise = static_cast<int64_t>(random() % (uint64_t{1} << width) * unit);
        return random() % 700 == 0 ? StaleMarker() : static_cast<double>(level + noise) / power;
      });
    }
    // Outliers at every scale, which no even sample finds; and a period, which it may hit.
    AddEachSecond(0, kSamples, [&](int) { return random() % (1 << 24) >> random() % (width + 1); });
    AddEachSecond(0, kSamples, [&](int i) { return i % (width + 2) == 0 ? 100'000 - i : random() % 3; });
  }
  for (const int64_t range_s : {1, 2, 15, 16, 17, 64, 300, 3600}) {
    std::vector<Arguments> ranks = {{0}, {1}, {0.5}, {0.99}, {0.001}};
    while (ranks.size() < 12) ranks.push_back({static_cast<double>(random() % 1001) / 1000});
    const Windows windows = {300 * kSecondMs, 427 * kSecondMs, range_s * kSecondMs,
                             static_cast<uint32_t>(ranks.size())};
    const auto cells = Scan({.function = WindowFunction::kQuantile, .windows = windows, .arguments = ranks});
    for (size_t i = 0; i < cells.size(); ++i) {
      const auto step = static_cast<uint32_t>(i % windows.steps);
      ASSERT_EQ(BitsOf(cells[i]),
                BitsOf(QuantileBySorting(ranks[step].first, ValuesIn(i / windows.steps, windows[step]))))
          << cells[i] << " in row " << i / windows.steps << ", step " << step << ", " << range_s;
    }
  }
}

double SiftedPlainly(WindowFunction function, Arguments arguments, std::vector<double> values) {
  using enum WindowFunction;
  const size_t all = values.size();
  const double min = function == kShareWithBits ? 0 : arguments.first;
  std::erase_if(values, [&](double value) { return !(value >= min && value <= arguments.second); });
  if (function == kCountOutside) return all == 0 ? Absent() : static_cast<double>(all - values.size());
  if (values.empty()) return Absent();
  if (function == kMinWithin) return std::ranges::min(values);
  if (function == kMaxWithin) return std::ranges::max(values);
  if (function == kLastWithin) return values.back();
  const auto bits = static_cast<uint64_t>(std::fabs(arguments.first));
  double sum = 0;
  for (const double value : values) sum += function == kMeanWithin ? value : (static_cast<uint64_t>(value) & bits) != 0;
  return sum / static_cast<double>(values.size());
}

TEST_P(ScanTest, SiftingFunctionsPassOverExactlyTheValuesOutsideTheirBounds) {
  using enum WindowFunction;
  constexpr int kSamples = 3000;
  for (int i = 0; i < 60; ++i) AddSeries(codec::RandomSamples(random, kSamples, 0, 200));
  // Flags in runs of every length, with garbage among them, and counters that stand still or leave the bounds.
  for (const int run : {1, 3, 63, 64, 65, 700}) {
    double flags = 0;
    AddEachSecond(0, kSamples, [&](int i) { return i % run == 0 ? flags = static_cast<double>(random() % 9) : flags; });
    AddEachSecond(0, kSamples, [&](int i) {
      return random() % 300 == 0 ? NAN : i / run % 5 == 0 ? 2147483632.0 : i / run % 8;
    });
    AddEachSecond(0, kSamples, [&](int i) { return i / run; });
  }
  for (const WindowFunction function :
       {kMeanWithin, kMinWithin, kMaxWithin, kLastWithin, kCountOutside, kShareWithBits}) {
    for (const Windows windows :
         {Windows{9'500, 70'000, 70'000, 44}, {0, 1'400'000, 1'300'000, 4}, {0, 170'000, 900'000, 20}}) {
      for (const Arguments bounds : {Arguments{2, 6}, {5, 1000}, {function == kShareWithBits ? 1 : -1e9, 1e9}}) {
        const std::vector<Arguments> arguments(windows.steps, bounds);
        const auto cells = Scan({.function = function, .windows = windows, .arguments = arguments});
        for (size_t i = 0; i < cells.size(); ++i) {
          const double expected =
              SiftedPlainly(function, bounds, ValuesIn(i / windows.steps, windows[i % windows.steps]));
          const double slack = function == kMeanWithin ? 1e-13 * bounds.second : 0;
          ASSERT_TRUE(IsAbsent(expected) ? IsAbsent(cells[i]) : std::fabs(cells[i] - expected) <= slack)
              << cells[i] << " for " << expected << " in row " << i / windows.steps << ", step " << i % windows.steps
              << ", function " << static_cast<int>(function) << ", " << windows.range_ms << ", " << bounds.first;
        }
      }
    }
  }
}

TEST_P(ScanTest, SumsAndMaximaAreExactAtEveryWidthOfPlanes) {
  for (int width = 1; width <= 40; ++width) {
    const auto noise = [&] { return static_cast<double>(random() >> (64 - width)); };
    AddEachSecond(0, 2500, [&](int) { return noise(); });
    double counter = 0;
    if (width < 28) AddEachSecond(0, 2500, [&](int) { return counter += 3 * std::ldexp(1, width) + noise(); });
  }
  for (const auto& [step_ms, range_ms] : {std::pair(300'000, 300'000), {7'000, 7'000}, {1'000'000, 900'000}}) {
    const Windows windows = {100'500, step_ms, range_ms, 2'600'000U / step_ms + 1};
    ASSERT_NO_FATAL_FAILURE(ExpectPlainSums({.windows = windows}));
    const std::vector<double> maxima = Scan({.function = WindowFunction::kMax, .windows = windows});
    for (size_t i = 0; i < maxima.size(); ++i) {
      const std::vector<double> values = ValuesIn(i / windows.steps, windows[i % windows.steps]);
      ASSERT_EQ(BitsOf(maxima[i]), values.empty() ? kStaleBits : BitsOf(std::ranges::max(values))) << i;
    }
  }
}

TEST_P(ScanTest, ExtremaAndVariancesAreRightAtEveryWidthOfPlanes) {
  for (int width = 40; width >= 1; --width) {
    // Groups of any width that reach the chunk's top, so that a base and all bits of a remainder would pass it.
    uint64_t depth = 0;
    AddEachSecond(0, 2500, [&](int i) {
      if (i % codec::kGroupSamples == 0) depth = 1 + (random() >> (64 - width) >> random() % 3 * random() % width);
      return i % codec::kChunkSamplesMax == 0 ? 0 : (uint64_t{1} << width) - 1 - random() % depth;
    });
    AddEachSecond(0, 2500, [&](int) { return static_cast<double>((random() >> (64 - width)) << width % 3) / 100; });
  }
  for (const Windows windows : {Windows{100'500, 700'000, 700'000, 4}, {20'000, 37'000, 37'000, 68}}) {
    const std::vector<double> minima = Scan({.function = WindowFunction::kMin, .windows = windows});
    const std::vector<double> maxima = Scan({.function = WindowFunction::kMax, .windows = windows});
    const std::vector<double> variances = Scan({.function = WindowFunction::kVariance, .windows = windows});
    for (size_t i = 0; i < minima.size(); ++i) {
      const std::vector<double> values = ValuesIn(i / windows.steps, windows[i % windows.steps]);
      ASSERT_EQ(minima[i], std::ranges::min(values)) << i;
      ASSERT_EQ(maxima[i], std::ranges::max(values)) << i;
      const auto count = static_cast<double>(values.size());
      double mean = 0;
      for (const double value : values) mean += (value - values[0]) / count;
      double variance = 0;
      for (const double value : values) variance += std::pow(value - values[0] - mean, 2) / count;
      // The rows that reach the top lie far from zero, where means are rounded as Prometheus's are.
      const double rounding = i / windows.steps % 2 == 0 ? 1e-14 * values[0] * std::sqrt(variance) : 0;
      ASSERT_NEAR(variances[i], variance, 1e-11 * variance + rounding) << i;
    }
  }
}

TEST_P(ScanTest, BriefRowsCountAtEveryStepThatTheyReach) {
  // A whole band lies before the windows, and another after them.
  for (int row = 0; row < 900; ++row) {
    AddEachSecond((row / 30 * 10 - 90) * kSecondMs, 1 + row % 7, [&](int) { return random() % 100; });
  }
  for (const int64_t range_ms : {1, 1000, 3000, 3001, 10'000, 45'000, 500'000}) {
    for (const uint64_t memory_bytes_max : {0, 4 << 20}) {
      ExpectPlainSums({.windows = {0, 3000, range_ms, 40}, .tile_steps = 5, .rows_are_brief = true}, memory_bytes_max);
    }
  }
  // An instant selector's windows overlap, and still take no sweeps.
  ScanSpec instant = {.function = WindowFunction::kInstant, .windows = {0, 1000, 25'000, 120}};
  const std::vector<double> everywhere = Scan(instant);
  instant.rows_are_brief = true;
  EXPECT_TRUE(std::ranges::equal(Scan(instant), everywhere, {}, BitsOf, BitsOf));
}

TEST_P(ScanTest, OverlappingWindowsAreTheSameInBatchesThatFitASmallBudget) {
  for (int row = 0; row < 300; ++row) AddEachSecond(row * 100, 200, [&](int) { return random() % 100; });
  for (const uint64_t memory_bytes_max : {0, 2 << 20}) {
    ExpectPlainSums({.windows = {0, 7000, 30'000, 37}}, memory_bytes_max);
  }
}

INSTANTIATE_TEST_SUITE_P(, ScanTest, ::testing::ValuesIn(TestHardwareNames()),
                         [](const auto& instance) { return instance.param; });

}  // namespace
}  // namespace kiln::compute
