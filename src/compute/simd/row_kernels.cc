#include "compute/simd/row_kernels.h"

#include <algorithm>
#include <climits>

#include "base/error.h"
#include "codec/transpose.h"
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
#include "compute/simd/lane_totals-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::compute::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::ScalableTag<uint64_t> kWords;
constexpr hn::ScalableTag<double> kDoubles;
constexpr int kLanes = hn::MaxLanes(kWords);

using Doubles = hn::Vec<decltype(kDoubles)>;

hn::Mask<hn::ScalableTag<double>> IsAbsentLane(Doubles cells) {
  return hn::RebindMask(kDoubles, hn::Eq(hn::BitCast(kWords, cells), hn::Set(kWords, kStaleBits)));
}

// A vector holds neighbouring planes of one group: all seven of a percentage, with AVX-512.
struct VectorKernels : ScalarKernels {
  // The baseline's two lanes are slower at counting bits than the scalar instruction.
#if HWY_TARGET != HWY_STATIC_TARGET
  static constexpr int kSquaredBitsMax = kLaneBitsMax;

  static uint64_t Sum(const codec::Group& group, uint64_t mask) {
    auto sums = hn::Zero(kWords);
    for (int k = 0; k < group.width; k += kLanes) {
      const auto counts = hn::PopulationCount(hn::And(LoadPlanes(group, k), hn::Set(kWords, mask)));
      sums = hn::Add(sums, hn::Shl(counts, hn::Iota(kWords, k)));
    }
    return hn::ReduceSum(kWords, sums);
  }

  static uint64_t SumCodes(const codec::Column& column, int begin, int end) { return SumOfCodes(column, begin, end); }

  static uint64_t Remainder(const codec::Group& group, int position) {
    const auto bit = hn::Set(kWords, uint64_t{1} << position);
    uint64_t remainder = 0;
    for (int k = 0; k < group.width; k += kLanes) {
      remainder |= hn::BitsFromMask(kWords, hn::TestBit(LoadPlanes(group, k), bit)) << k;
    }
    return remainder;
  }

  static uint64_t ExtremeCode(const codec::Chunk& chunk, const codec::Column& column, int begin, int end,
                              bool largest) {
    if (!HasCodesWithin(kLaneBitsMax, chunk)) return ScalarKernels::ExtremeCode(chunk, column, begin, end, largest);
    return WithDigits(chunk, [&](auto digits) HWY_ATTR {
      return largest ? ExtremeOfCodes<digits, true>(column, begin, end)
                     : ExtremeOfCodes<digits, false>(column, begin, end);
    });
  }

  static CodeSums SquareCodes(const codec::Chunk& chunk, const codec::Column& column, int begin, int end,
                              uint64_t origin) {
    const CodeSums sums =
        WithDigits(chunk, [&](auto digits) HWY_ATTR { return SquaresOfCodes<digits>(column, begin, end); });
    const uint64_t origins = origin * (end - begin);
    return {sums.sum - origins, sums.squares + origin * (origins - 2 * sums.sum)};
  }

  // Here a vector holds limits, and each plane is compared with all of them.
  template <int kLimits>
  static void CountAbove(const codec::Column& column, int begin, int end, const int64_t* limits, int* counts) {
    constexpr hn::ScalableTag<int64_t> kCodes;
    constexpr int kVectors = kLimits / kLanes;
    static_assert(kLimits % kLanes == 0);
    using Codes = hn::Vec<decltype(kCodes)>;
    Codes totals[kVectors];
    for (Codes& total : totals) total = hn::Zero(kCodes);
    column.ForEachGroup(begin, end, [&](const codec::Group& group, uint64_t mask) HWY_ATTR {
      const auto base = static_cast<int64_t>(group.base);
      const int64_t top = (int64_t{1} << group.width) - 1;
      if (limits[0] - base >= top) return;
      Codes above[kVectors];
      Codes rests[kVectors];
      KILN_UNROLL
      for (int i = 0; i < kVectors; ++i) {
        const Codes rest = hn::Sub(hn::LoadU(kCodes, limits + i * kLanes), hn::Set(kCodes, base));
        above[i] = hn::BroadcastSignBit(rest);
        rests[i] = hn::AndNot(above[i], hn::Min(rest, hn::Set(kCodes, top)));
      }
      for (int k = 0, width = limits[kLimits - 1] < base ? 0 : group.width; k < width; ++k) {
        const Codes plane = hn::Set(kCodes, static_cast<int64_t>(group.planes[k]));
        KILN_UNROLL
        for (int i = 0; i < kVectors; ++i) {
          above[i] = hn::IfNegativeThenElse(hn::ShiftLeftSame(rests[i], 63 - k), hn::And(above[i], plane),
                                            hn::Or(above[i], plane));
        }
      }
      KILN_UNROLL
      for (int i = 0; i < kVectors; ++i) {
        const Codes counted = hn::And(above[i], hn::Set(kCodes, static_cast<int64_t>(mask)));
        totals[i] = hn::Add(totals[i], hn::BitCast(kCodes, hn::PopulationCount(hn::BitCast(kWords, counted))));
      }
    });
    int64_t lanes[kLimits];
    for (int i = 0; i < kVectors; ++i) hn::StoreU(totals[i], kCodes, lanes + i * kLanes);
    for (int i = 0; i < kLimits; ++i) counts[i] = static_cast<int>(lanes[i]);
  }
#endif

  static void Unpack(const codec::Group& group, int64_t* codes) { codec::UnpackGroup(group, codes); }

  static RunSums SumRun(const int64_t* times_ms, const int64_t* decimals, int begin, int end) {
    const hn::RebindToSigned<hn::ScalableTag<double>> integers;
    Doubles x = hn::Zero(kDoubles), y = x, xx = x, xy = x, yy = x;
    for (int at = begin / kLanes * kLanes; at < end; at += kLanes) {
      const auto places = hn::Iota(integers, at);
      const auto within = hn::And(hn::Ge(places, hn::Set(integers, begin)), hn::Lt(places, hn::Set(integers, end)));
      const auto offsets = [&](const int64_t* numbers) HWY_ATTR {
        return hn::ConvertTo(
            kDoubles, hn::MaskedSub(within, hn::LoadU(integers, numbers + at), hn::Set(integers, numbers[begin])));
      };
      const Doubles dy = offsets(decimals);
      y = hn::Add(y, dy);
      yy = hn::Add(yy, hn::Mul(dy, dy));
      if (times_ms == nullptr) continue;
      const Doubles dx = offsets(times_ms);
      x = hn::Add(x, dx);
      xx = hn::Add(xx, hn::Mul(dx, dx));
      xy = hn::Add(xy, hn::Mul(dx, dy));
    }
    const auto total = [](Doubles lanes) HWY_ATTR { return hn::ReduceSum(kDoubles, lanes); };
    return {static_cast<double>(end - begin), total(x), total(y), total(xx), total(xy), total(yy)};
  }

  static Doubles LoadFloats(codec::Floats floats, int index) {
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

  static Split SplitFloats(codec::Floats floats, int begin, int end, double pivot) {
    Split split;
    if (end - begin >= 2 * kLanes) {
      const auto lowest = hn::Set(kDoubles, -HUGE_VAL);
      auto below = lowest;
      auto above = hn::Set(kDoubles, HUGE_VAL);
      auto ceiling = lowest;
      for (; begin + kLanes <= end; begin += kLanes) {
        const auto values = LoadFloats(floats, begin);
        const auto is_above = hn::Gt(values, hn::Set(kDoubles, pivot));
        const auto is_below = hn::Le(values, hn::Set(kDoubles, pivot));
        const size_t absent = hn::CountTrue(kDoubles, IsAbsentLane(values));
        split.count += kLanes - absent;
        split.nans += hn::CountTrue(kDoubles, hn::IsNaN(values)) - absent;
        split.at_most += kLanes - absent - hn::CountTrue(kDoubles, is_above);
        below = hn::Max(below, hn::IfThenElse(is_below, values, below));
        above = hn::Min(above, hn::IfThenElse(is_above, values, above));
        ceiling = hn::Max(ceiling, hn::IfThenElse(is_above, values, below));
      }
      split.below = hn::ReduceMax(kDoubles, below);
      split.above = hn::ReduceMin(kDoubles, above);
      split.ceiling = hn::ReduceMax(kDoubles, ceiling);
    }
    for (; begin < end; ++begin) split.Add(floats[begin], pivot);
    return split;
  }
};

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
