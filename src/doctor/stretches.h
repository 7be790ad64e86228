#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "base/host_device.h"
#include "base/thread_pool.h"
#include "doctor/census.h"
#include "doctor/doctor.h"

// What the reports share.
namespace kiln::doctor {

// Bins in which a GPU had the same owners, and the same loss.
struct Stretch {
  Span span;
  const Tenure* tenure = nullptr;
  const Loss* loss = nullptr;

  bool Is(Kind kind) const { return loss != nullptr && loss->kind == kind; }

  // Calls `visit(owner, fraction)` with fractions that add up to 1. The owner may be kNobody.
  template <typename Visit>
  void ForEachShare(Visit&& visit) const {
    if (tenure == nullptr) return visit(kNobody, 1.0);
    double owned = 0;
    for (const Tenure::Share share : tenure->shares) owned += share.fraction;
    const bool is_whole = owned > 0.999;  // Thirds and sevenths are rounded.
    for (const auto [owner, fraction] : tenure->shares) visit(owner, is_whole ? fraction / owned : fraction);
    if (!is_whole) visit(kNobody, 1 - owned);
  }
};

// Together they are the GPU's span. They borrow from `diagnosis`.
inline std::vector<Stretch> StretchesOf(const Diagnosis& diagnosis, size_t number) {
  const Gpu& gpu = diagnosis.history.gpus[number];
  auto tenure = gpu.tenures.begin();
  auto loss = diagnosis.losses[number].begin();
  std::vector<Stretch> stretches;
  for (uint32_t bin = gpu.span.begin; bin < gpu.span.end;) {
    uint32_t end = gpu.span.end;
    const auto current = [&](auto& next, auto last) -> decltype(&*next) {
      while (next != last && next->span.end <= bin) ++next;
      if (next == last) return nullptr;
      end = std::min(end, next->span.Has(bin) ? next->span.end : next->span.begin);
      return next->span.Has(bin) ? &*next : nullptr;
    };
    Stretch& stretch = stretches.emplace_back();
    stretch.tenure = current(tenure, gpu.tenures.end());
    stretch.loss = current(loss, diagnosis.losses[number].end());
    stretch.span = {bin, end};
    bin = end;
  }
  return stretches;
}

// `measure(number)` for each GPU, side by side. Folding them in order gives the same sums on any number of cores.
template <typename Measurement>
auto MeasureEachGpu(const History& history, ThreadPool& pool, Measurement&& measure) {
  constexpr size_t kAtOnce = 32;
  std::vector<decltype(measure(size_t{}))> results(history.gpus.size());
  pool.ParallelFor(CeilDiv(results.size(), kAtOnce), [&](size_t task) {
    for (size_t i = task * kAtOnce; i < std::min(results.size(), (task + 1) * kAtOnce); ++i) results[i] = measure(i);
  });
  return results;
}

// Passes over unknown values.
class Mean {
 public:
  void Add(double value, double weight = 1) {
    if (IsKnown(value)) sum_ += value * weight, weight_ += weight;
  }
  void Add(const Mean& other, double fraction = 1) {
    sum_ += other.sum_ * fraction;
    weight_ += other.weight_ * fraction;
  }
  double value() const { return weight_ > 0 ? sum_ / weight_ : kUnknown; }

 private:
  double sum_ = 0;
  double weight_ = 0;
};

// Prices::GpuHourOf for each GPU.
std::vector<double> PricesByGpu(const History& history, const Prices& prices);

}  // namespace kiln::doctor
