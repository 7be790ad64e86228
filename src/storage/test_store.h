#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "model/batch.h"
#include "model/history.h"
#include "storage/store.h"

// What the storage tests share. They number their series, and one below kIdsPerMetric is `m{id="N"}`.
namespace kiln::storage {

// Midnight, so that days and windows start here.
inline constexpr int64_t kStartMs = 1'700'006'400'000;
static_assert(kStartMs % kDayMs == 0);

inline constexpr int kIdsPerMetric = 1'000'000;
// Metrics 1 to this have awkward names, and share awkward label sets. That of id 0 is empty.
inline constexpr int kOddMetrics = 8;
constexpr int SeriesNumber(int metric, int id) { return metric * kIdsPerMetric + id; }

using TestLabels = std::map<std::string, std::string>;  // With `__name__`.
TestLabels LabelsOfSeries(int series);
// Throws kInternal unless these are exactly the labels of some series.
int SeriesWithLabels(const TestLabels& labels);
// By row.
std::vector<TestLabels> LabelsIn(const LabelTable& table);
std::vector<int> SeriesIn(const LabelTable& table);

struct TestSample {
  int series;
  int64_t time_ms;
  double value;
};

// Series 0 and up, in time order. Values are small integers.
std::vector<TestSample> Ticks(int series_count, int64_t first_ms, int64_t period_ms, int ticks);
Batch BatchOf(const std::vector<TestSample>& samples);
// By Store::Load, without a flush.
void LoadSamples(Store& store, const std::vector<TestSample>& samples);

// The bits of each value, by series and time: the plain model of a store. Each series has a sample.
using Contents = std::map<int, std::map<int64_t, uint64_t>>;

// Keeps the first value at each time.
void AddTo(Contents& contents, const std::vector<TestSample>& samples);
void DeleteFrom(Contents& contents, std::span<const compute::Selection> selections);
Contents SelectFrom(const Contents& contents, const compute::Selection& selection);
uint64_t CountOf(const Contents& contents);
TimeRange TimesOf(const Contents& contents);
// Names the first few samples that differ. Empty if none does.
std::string Difference(const Contents& found, const Contents& expected);

std::vector<compute::Selection> SelectAll(TimeRange range = {});
// The series of every metric whose id passes the regex.
std::vector<compute::Selection> SelectIds(const std::string& regex, TimeRange range = {});

// Fails the test if a series is listed twice, or its times do not strictly ascend.
Contents ContentsOf(compute::Snapshot& snapshot, size_t selection = 0);
Contents ContentsOf(Store& store);

// A scan of the snapshot's own back end, by series and step.
std::map<int, std::vector<double>> ScanBySeries(compute::Snapshot& snapshot, compute::WindowFunction function,
                                                compute::Windows windows);
// Counts and newest values touch every directory entry, time and mirror, and are exact.
void ExpectScansMatch(compute::Snapshot& snapshot, const Contents& expected, compute::Windows windows);
// Sums by series, and sums and counts by `label`. Finite values must be small and must not cancel.
void ExpectSumsMatch(compute::Snapshot& snapshot, const Contents& expected, compute::Windows windows,
                     const std::string& label);
// Windows that lie side by side over all of `times`.
compute::Windows WindowsOver(TimeRange times, uint32_t steps);

uint64_t SamplesIn(const Store& store, compute::Tier tier);
uint64_t SamplesInAllTiers(const Store& store);

}  // namespace kiln::storage
