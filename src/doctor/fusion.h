#pragma once

#include <span>
#include <vector>

#include "doctor/census.h"
#include "doctor/history.h"

// Makes one GPU's history of the binned series that tell of it.
namespace kiln::doctor {

// One series, in its metric's unit. Cells without a valid sample are NaN.
struct BinnedSeries {
  const Subject* subject = nullptr;
  Span span;                      // From its first sample to its last.
  const double* cells = nullptr;  // For the bins of `span`. Null if it has `first` throughout.
  double first = kUnknown;        // Its first value, if that is valid.

  double operator[](uint32_t bin) const { return cells == nullptr ? first : cells[bin - span.begin]; }
};

// Whether the series of this measure say when a GPU is there, and whose it is.
constexpr bool TellsPresence(Measure measure) {
  using enum Measure;
  return measure == kUtilization || measure == kEngine || measure == kPower || measure == kMemoryUsed;
}

// Borrows `grid` and `gpu`.
class Fusion {
 public:
  Fusion(const Grid& grid, Gpu& gpu) : grid_(grid), gpu_(gpu) {}

  // All of one metric's series of this GPU. What earlier metrics have told of the same measure stays.
  void Add(const catalogue::Metric& metric, std::span<const BinnedSeries> series);
  // For Summary::kCodes, with each series as its smallest, its largest and its last value by bin.
  void AddCodes(const catalogue::Metric& metric, std::span<const BinnedSeries> series);
  void Finish();

 private:
  struct Holder {
    const Subject* subject;
    std::vector<Span> spans;
  };

  std::vector<float> Means(const catalogue::Metric& metric, std::span<const BinnedSeries> series) const;
  std::vector<double> Levels(std::span<const BinnedSeries> series) const;
  std::vector<float> Rises(const catalogue::Metric& metric, std::span<const BinnedSeries> series) const;
  void AddCountedXids(const catalogue::Metric& metric, std::span<const BinnedSeries> series);
  void NoteHolders(std::span<const BinnedSeries> series, uint32_t spacing);
  void Keep(const catalogue::Metric& metric, const Address* address, Track track);
  void FindTenures();

  const Grid& grid_;
  Gpu& gpu_;
  uint32_t spacing_ = UINT32_MAX;
  std::vector<Holder> holders_;
};

}  // namespace kiln::doctor
