#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "base/time.h"
#include "bench/binning_variants.h"
#include "bench/suites.h"

namespace kiln::bench {
namespace {

constexpr size_t kBinnedEventsDefault = 1 << 27;
constexpr size_t kBinnedEventsMax = 1 << 30;
constexpr size_t kBinningRunsDefault = 9;
constexpr size_t kMicroBatchEvents = 256 << 10;

std::vector<compute::Bin> PlainBins(size_t events, uint32_t groups) {
  std::vector<compute::Bin> bins(groups);
  for (size_t i = 0; i < events; ++i) {
    const compute::BinEvent event = BenchEvent(i, groups);
    compute::Bin& bin = bins[event.group];
    bin = {bin.count + 1, bin.sum + event.value, std::max(bin.negated_min, -event.value),
           std::max(bin.max, event.value)};
  }
  return bins;
}

void CheckBins(std::string_view name, std::span<const compute::Bin> found, std::span<const compute::Bin> expected) {
  const auto are_equal = [](const compute::Bin& a, const compute::Bin& b) {
    return a.count == b.count && a.sum == b.sum && a.negated_min == b.negated_min && a.max == b.max;
  };
  if (!std::ranges::equal(found, expected, are_equal))
    throw Error(ErrorKind::kInternal, fmt::format("{} gave wrong bins", name));
}

// Micro-batches from RAM, as a server has them: on a GPU that includes the copies.
Row TimeRing(compute::BinRing& ring, std::string backend, uint32_t groups, size_t runs) {
  constexpr size_t kBatches = 16;
  constexpr size_t kEvents = kBatches * kMicroBatchEvents;
  std::vector<uint32_t> of_group(kEvents);
  std::vector<uint32_t> offsets_ms(kEvents);
  std::vector<double> values(kEvents);
  for (size_t i = 0; i < kEvents; ++i) {
    const compute::BinEvent event = BenchEvent(i, groups);
    std::tie(of_group[i], offsets_ms[i], values[i]) = std::tie(event.group, event.offset_ms, event.value);
  }
  std::vector<uint32_t> all_groups(groups);
  std::iota(all_groups.begin(), all_groups.end(), 0);
  const std::vector<compute::Bin> expected = PlainBins(kEvents, groups);
  const compute::BinRange bin = {0, 1};
  Row row = {.name = fmt::format("from-ram-{}", groups),
             .work = fmt::format("{} groups, in micro-batches of {} events from RAM", groups, kMicroBatchEvents),
             .backend = std::move(backend),
             .samples = kEvents};
  ring.Reserve(groups);
  while (row.seconds.size() < runs) {
    ring.Clear(bin);
    const Stopwatch stopwatch;
    for (size_t first = 0; first < kEvents; first += kMicroBatchEvents) {
      ring.Add({bin,
                kBenchBinMs,
                {&of_group[first], kMicroBatchEvents},
                {&offsets_ms[first], kMicroBatchEvents},
                {&values[first], kMicroBatchEvents}});
    }
    const std::vector<compute::Bin> found = ring.Read(all_groups, bin);
    row.seconds.push_back(stopwatch.Seconds());
    CheckBins(row.name, found, expected);
  }
  return row;
}

void CompareKernels(size_t events, uint32_t groups, size_t runs, const AddRow& add) {
  const std::vector<compute::Bin> expected = PlainBins(events, groups);
  double product_seconds = 0;
  for (const auto& [variant, name, how] : {std::tuple(BinningVariant::kProduct, "kernel", "columns into shared memory"),
                                           {BinningVariant::kRows, "rows", "rows of 64 bytes into shared memory"},
                                           {BinningVariant::kGlobalAtomics, "global", "columns by global atomics"}}) {
    BinningRuns timed = TimeBinning(variant, static_cast<uint32_t>(events), groups, runs);
    Row row = {.name = fmt::format("{}-{}", name, groups),
               .work = fmt::format("{} groups, {}", groups, how),
               .backend = "cuda",
               .seconds = std::move(timed.seconds),
               .samples = events};
    CheckBins(row.name, timed.bins, expected);
    if (variant == BinningVariant::kProduct) {
      product_seconds = row.MedianSeconds();
    } else {
      row.figures = {{"times_the_kernel", row.MedianSeconds() / product_seconds}};
    }
    add(std::move(row));
  }
}

}  // namespace

void RunBinning(const Options& options, const AddRow& add) {
  const size_t events = options.events.value_or(kBinnedEventsDefault);
  if (events > kBinnedEventsMax)
    throw Error(ErrorKind::kBadInput, fmt::format("the suite binning takes at most {} --events", kBinnedEventsMax));
  const size_t runs = options.repeats.value_or(kBinningRunsDefault);
  for (const uint32_t groups : {8, 1024}) {
    add(TimeRing(*compute::NewSimdBinRing(1), "cpu", groups, runs));
    if (!options.hardware.accelerator) continue;
    add(TimeRing(*options.hardware.accelerator->NewBinRing(1), "cuda", groups, runs));
    CompareKernels(events, groups, runs, add);
  }
}

}  // namespace kiln::bench
