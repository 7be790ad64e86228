#include "compute/simd/row_kernels.h"

#include <algorithm>
#include <climits>

#include "base/error.h"
#include "compute/cell_math.h"
#include "compute/simd/newest_part.h"
#include "compute/simd/prefetch.h"
#include "compute/simd/simd_backend.h"
#include "compute/window_scan.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "compute/simd/row_kernels.cc"
#include <hwy/foreach_target.h>  // Compiles this file again per target; keep it above highway.h.

#include <hwy/highway.h>

#include "compute/simd/lane_quantile-inl.h"
#include "compute/simd/vector_kernels-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::compute::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// Flattening pulls the shared templates into this function, and so compiles them for its instruction set.
template <typename State>
HWY_FLATTEN void ScanRowAs(RowScanner::Job& job, const WindowCall call, uint32_t row, double* cells) {
  const auto finish = [&](uint32_t step, const State& state) HWY_ATTR {
    if (NeedsSequence(state, call[step])) {
      job.interrupt.Check();
      cells[step] = ScanInSequence<State>(job.view, row, call[step]);
    } else {
      cells[step] = state.Result(call[step]);
    }
  };
  if (job.plan == nullptr) {
    RowPrefetcher prefetcher(job.view, row, call, call.windows.steps);
    return ScanPanes<State, VectorKernels>(job.view, row, call, call.windows, 0, call.windows.steps, job.counts,
                                           [&](uint32_t step, const State& state) HWY_ATTR {
                                             prefetcher.Advance();
                                             finish(step, state);
                                           });
  }
  const PanePlan& plan = *job.plan;
  auto* const panes = reinterpret_cast<State*>(job.scratch.get());
  const auto pane_count = static_cast<uint32_t>(plan.panes.size());
  RowPrefetcher prefetcher(job.view, row, call, pane_count);
  ScanPanes<State, VectorKernels>(job.view, row, call, plan.panes.data(), 0, pane_count, job.counts,
                                  [&](uint32_t pane, const State& state) HWY_ATTR {
                                    prefetcher.Advance();
                                    panes[pane] = state;
                                  });
  for (const Sweep sweep : plan.sweeps)
    RunSweep(sweep, plan.spans.data(), call.function, panes, panes + pane_count, finish);
}

template <>
HWY_FLATTEN void ScanRowAs<NoState>(RowScanner::Job& job, const WindowCall call, uint32_t row, double* cells) {
  RowPrefetcher prefetcher(job.view, row, call, call.windows.steps);
  for (uint32_t step = 0; step < call.windows.steps; ++step, prefetcher.Advance()) {
    job.interrupt.Check();
    const Window window = call[step];
#if HWY_TARGET != HWY_STATIC_TARGET
    if (call.function == WindowFunction::kQuantile && window.arguments->first >= 0 && window.arguments->first <= 1 &&
        job.keyed.Survey(job.view, row, window.times)) {
      job.counts.Add(job.keyed.counts());
      cells[step] = QuantileOfKeys(window.arguments->first, job.keyed);
      continue;
    }
#endif
    cells[step] = WholeWindow<VectorKernels>(job.view, row, window).Scan(job.counts);
  }
}

void ScanRow(RowScanner::Job& job, uint32_t row, double* cells) {
  WindowCall call = job.call;
  if (call.function <= WindowFunction::kInstantTime && call.windows.steps == 1) {
    call.windows.range_ms = call.windows.first_end_ms - NewestPart(job.view, row, call.windows[0]).min_ms + 1;
  }
  WithState(call.function, call.windows, [&](auto empty) { ScanRowAs<decltype(empty)>(job, call, row, cells); });
}

hn::Mask<hn::ScalableTag<double>> HoldsInLane(Arithmetic filter, Doubles left, Doubles right) {
  using enum Arithmetic;
  // clang-format off
  switch (filter) {
    case kIfEqual: return hn::Eq(left, right);
    case kIfNotEqual: return hn::Not(hn::Eq(left, right));
    case kIfLess: return hn::Lt(left, right);
    case kIfLessOrEqual: return hn::Le(left, right);
    case kIfGreater: return hn::Gt(left, right);
    case kIfGreaterOrEqual: return hn::Ge(left, right);
    default: return hn::FirstN(kDoubles, kLanes);
  }
  // clang-format on
}

// As Calculate, for the four basic operations and the comparisons.
HWY_INLINE Doubles CalculateLanes(Arithmetic op, Doubles left, Doubles right) {
  using enum Arithmetic;
  const Doubles absent = hn::BitCast(kDoubles, hn::Set(kWords, kStaleBits));
  if (op == kIfAbsent) return hn::IfThenElse(IsAbsentLane(right), left, absent);
  Doubles result;
  if (op <= kDivide) {
    result = op == kAdd        ? hn::Add(left, right)
             : op == kSubtract ? hn::Sub(left, right)
             : op == kMultiply ? hn::Mul(left, right)
                               : hn::Div(left, right);
  } else {
    const auto holds = HoldsInLane(FilterOf(op), left, right);
    result = op < kIfEqual ? hn::IfThenElseZero(holds, hn::Set(kDoubles, 1)) : hn::IfThenElse(holds, left, absent);
  }
  return hn::IfThenElse(hn::Or(IsAbsentLane(left), IsAbsentLane(right)), absent, result);
}

void CombineRows(Arithmetic op, const double* left, const double* right, uint32_t steps, double* cells) {
  uint32_t step = 0;
  for (; (op <= Arithmetic::kDivide || op >= Arithmetic::kIsEqual) && step + kLanes <= steps; step += kLanes) {
    hn::StoreU(CalculateLanes(op, hn::LoadU(kDoubles, left + step), hn::LoadU(kDoubles, right + step)), kDoubles,
               cells + step);
  }
  for (; step < steps; ++step) cells[step] = Calculate(op, left[step], right[step]);
}

// Vectors do the functions that have one right result; the others are left to the C library.
void ApplyToCells(CellFunction function, std::span<const double> cells, double* results) {
  using enum CellFunction;
  size_t i = 0;
  for (; function <= kSqrt && i + kLanes <= cells.size(); i += kLanes) {
    const Doubles values = hn::LoadU(kDoubles, &cells[i]);
    const Doubles result = function == kNegate  ? hn::Neg(values)
                           : function == kAbs   ? hn::Abs(values)
                           : function == kCeil  ? hn::Ceil(values)
                           : function == kFloor ? hn::Floor(values)
                                                : hn::Sqrt(values);
    hn::StoreU(hn::IfThenElse(hn::IsNaN(values), values, result), kDoubles, results + i);
  }
  for (; i < cells.size(); ++i) results[i] = Calculate(function, cells[i]);
}

HWY_FLATTEN double QuantileOfCells(double q, std::span<const double> cells) {
  KILN_CHECK(cells.size() <= INT_MAX);
  return QuantileOf(q, [&](double pivot) HWY_ATTR {
    return VectorKernels::SplitFloats({cells.data(), sizeof(double)}, 0, static_cast<int>(cells.size()), pivot);
  });
}

const char* InstructionSet() { return HWY_TARGET == HWY_AVX3_DL ? "AVX-512" : hwy::TargetName(HWY_TARGET); }

}  // namespace kiln::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kiln::compute {

HWY_EXPORT(ScanRow);
HWY_EXPORT(CombineRows);
HWY_EXPORT(ApplyToCells);
HWY_EXPORT(QuantileOfCells);
HWY_EXPORT(InstructionSet);

RowScanner::RowScanner(const ScanView& view, const ScanSpec& spec, const PanePlan* plan, MemoryBudget& budget,
                       Interrupt interrupt)
    : job_{.view = view,
           .call = {spec.function, spec.windows, spec.arguments.data()},
           .plan = plan,
           .interrupt = std::move(interrupt)} {
  if (plan == nullptr) return;
  const size_t state_bytes = WithState(spec.function, spec.windows, [](auto empty) { return sizeof(empty); });
  job_.scratch = budget.Charge<std::byte>((plan->panes.size() + spec.windows.steps) * state_bytes, AllocateRam);
}

void RowScanner::Scan(uint32_t row, double* cells) {
  job_.interrupt.Check();
  HWY_DYNAMIC_DISPATCH(ScanRow)(job_, row, cells);
}

void ApplyToCells(CellFunction function, std::span<const double> cells, double* results) {
  HWY_DYNAMIC_DISPATCH(ApplyToCells)(function, cells, results);
}

double QuantileOfCells(double q, std::span<const double> cells) {
  return HWY_DYNAMIC_DISPATCH(QuantileOfCells)(q, cells);
}

void CombineRows(Arithmetic op, const double* left, const double* right, uint32_t steps, double* cells) {
  HWY_DYNAMIC_DISPATCH(CombineRows)(op, left, right, steps, cells);
}

std::string_view SimdInstructionSet() { return HWY_DYNAMIC_DISPATCH(InstructionSet)(); }

}  // namespace kiln::compute
#endif
