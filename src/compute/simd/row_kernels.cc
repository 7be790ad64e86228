#include "compute/simd/row_kernels.h"

#include <algorithm>

#include "compute/cell_math.h"
#include "compute/simd/simd_backend.h"
#include "compute/window_scan.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "compute/simd/row_kernels.cc"
#include <hwy/foreach_target.h>  // Compiles this file again per target; keep it above highway.h.

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace kiln::compute::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::ScalableTag<uint64_t> kWords;
constexpr hn::ScalableTag<double> kDoubles;
constexpr int kLanes = hn::MaxLanes(kWords);

// A vector holds neighbouring planes of one group: all seven of a percentage, with AVX-512.
struct VectorKernels : ScalarKernels {
  // The baseline's two lanes are slower at counting bits than the scalar instruction.
#if HWY_TARGET != HWY_STATIC_TARGET
  static hn::Vec<decltype(kWords)> Weigh(const codec::Group& group, uint64_t mask) {
    auto sums = hn::Zero(kWords);
    for (int k = 0; k < group.width; k += kLanes) {
      const auto planes = hn::LoadN(kWords, group.planes + k, group.width - k);
      sums = hn::Add(sums, hn::Shl(hn::PopulationCount(hn::And(planes, hn::Set(kWords, mask))), hn::Iota(kWords, k)));
    }
    return sums;
  }

  static uint64_t Sum(const codec::Group& group, uint64_t mask) { return hn::ReduceSum(kWords, Weigh(group, mask)); }

  static uint64_t SumCodes(const codec::Column& column, int begin, int end) {
    auto remainders = hn::Zero(kWords);
    uint64_t bases = 0;
    column.ForEachGroup(begin, end, [&](const codec::Group& group, uint64_t mask) HWY_ATTR {
      bases += group.base * codec::CountBits(mask);
      remainders = hn::Add(remainders, Weigh(group, mask));
    });
    return bases + hn::ReduceSum(kWords, remainders);
  }

  static uint64_t Remainder(const codec::Group& group, int position) {
    const auto bit = hn::Set(kWords, uint64_t{1} << position);
    uint64_t remainder = 0;
    for (int k = 0; k < group.width; k += kLanes) {
      remainder |= hn::BitsFromMask(kWords, hn::TestBit(hn::LoadN(kWords, group.planes + k, group.width - k), bit))
                   << k;
    }
    return remainder;
  }
#endif

  static hn::Vec<decltype(kDoubles)> LoadFloats(codec::Floats floats, int index) {
    if (floats.stride_bytes == 8) return hn::LoadU(kDoubles, static_cast<const double*>(floats.data) + index);
    const hn::Rebind<float, hn::ScalableTag<double>> narrow;
    return hn::PromoteTo(kDoubles, hn::LoadU(narrow, static_cast<const float*>(floats.data) + index));
  }

  static CompensatedSum SumFloats(codec::Floats floats, int begin, int end) {
    auto sums = hn::Zero(kDoubles);
    auto errors = hn::Zero(kDoubles);
    for (; begin + kLanes <= end; begin += kLanes) {  // Knuth's two-sum in each lane.
      const auto values = LoadFloats(floats, begin);
      const auto next = hn::Add(sums, values);
      const auto taken = hn::Sub(next, sums);
      errors = hn::Add(errors, hn::Add(hn::Sub(sums, hn::Sub(next, taken)), hn::Sub(values, taken)));
      sums = next;
    }
    HWY_ALIGN double lanes[kLanes];
    hn::Store(sums, kDoubles, lanes);
    CompensatedSum total = ScalarKernels::SumFloats(floats, begin, end);
    for (const double lane : lanes) total.Add(lane);
    total.error += hn::ReduceSum(kDoubles, errors);
    return total;
  }

  static double ExtremeFloat(codec::Floats floats, int begin, int end, bool largest) {
    if (end - begin < kLanes) return ScalarKernels::ExtremeFloat(floats, begin, end, largest);
    auto extremes = LoadFloats(floats, end - kLanes);
    for (; begin + kLanes < end; begin += kLanes) {
      const auto values = LoadFloats(floats, begin);
      extremes = largest ? hn::Max(extremes, values) : hn::Min(extremes, values);
    }
    return largest ? hn::ReduceMax(kDoubles, extremes) : hn::ReduceMin(kDoubles, extremes);
  }
};

// Flattening pulls the shared templates into this function, and so compiles them for its instruction set.
template <typename State>
HWY_FLATTEN void ScanRowAs(RowScanner::Job& job, uint32_t row, double* cells) {
  const WindowFunction function = job.function;
  const Windows windows = job.windows;
  const auto finish = [&](uint32_t step, const State& state)
                          HWY_ATTR { cells[step] = FinishWindow(state, job.view, row, function, windows[step]); };
  if (job.plan == nullptr) {
    return ScanPanes<State, VectorKernels>(job.view, row, function, windows, 0, windows.steps, job.counts, finish);
  }
  const PanePlan& plan = *job.plan;
  auto* const panes = reinterpret_cast<State*>(job.scratch.data());
  const auto pane_count = static_cast<uint32_t>(plan.panes.size());
  ScanPanes<State, VectorKernels>(job.view, row, function, plan.panes.data(), 0, pane_count, job.counts,
                                  [&](uint32_t pane, const State& state) HWY_ATTR { panes[pane] = state; });
  for (const Sweep sweep : plan.sweeps) RunSweep(sweep, plan.spans.data(), function, panes, panes + pane_count, finish);
}

void ScanRow(RowScanner::Job& job, uint32_t row, double* cells) {
  WithState(job.function, [&](auto empty) { ScanRowAs<decltype(empty)>(job, row, cells); });
}

void CombineRows(Arithmetic op, const double* left, const double* right, uint32_t steps, double* cells) {
  const auto absent = hn::Set(kWords, kStaleBits);
  uint32_t step = 0;
  for (; op <= Arithmetic::kDivide && step + kLanes <= steps; step += kLanes) {
    const auto a = hn::LoadU(kDoubles, left + step);
    const auto b = hn::LoadU(kDoubles, right + step);
    const auto result = op == Arithmetic::kAdd        ? hn::Add(a, b)
                        : op == Arithmetic::kSubtract ? hn::Sub(a, b)
                        : op == Arithmetic::kMultiply ? hn::Mul(a, b)
                                                      : hn::Div(a, b);
    const auto missing = hn::Or(hn::Eq(hn::BitCast(kWords, a), absent), hn::Eq(hn::BitCast(kWords, b), absent));
    hn::StoreU(hn::BitCast(kDoubles, hn::IfThenElse(missing, absent, hn::BitCast(kWords, result))), kDoubles,
               cells + step);
  }
  for (; step < steps; ++step) cells[step] = Calculate(op, left[step], right[step]);
}

const char* InstructionSet() { return HWY_TARGET == HWY_AVX3_DL ? "AVX-512" : hwy::TargetName(HWY_TARGET); }

}  // namespace kiln::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kiln::compute {

HWY_EXPORT(ScanRow);
HWY_EXPORT(CombineRows);
HWY_EXPORT(InstructionSet);

RowScanner::RowScanner(const ScanView& view, const ScanSpec& spec, const PanePlan* plan)
    : job_{.view = view, .function = spec.function, .windows = spec.windows, .plan = plan} {
  if (plan == nullptr) return;
  const size_t state_bytes = WithState(spec.function, [](auto empty) { return sizeof(empty); });
  job_.scratch.resize(CeilDiv((plan->panes.size() + spec.windows.steps) * state_bytes, sizeof(uint64_t)));
}

void RowScanner::Scan(uint32_t row, double* cells) { HWY_DYNAMIC_DISPATCH(ScanRow)(job_, row, cells); }

void CombineRows(Arithmetic op, const double* left, const double* right, uint32_t steps, double* cells) {
  HWY_DYNAMIC_DISPATCH(CombineRows)(op, left, right, steps, cells);
}

std::string_view SimdInstructionSet() { return HWY_DYNAMIC_DISPATCH(InstructionSet)(); }

}  // namespace kiln::compute
#endif
