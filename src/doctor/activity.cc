#include "doctor/activity.h"

#include <algorithm>

namespace kiln::doctor {
namespace {

// The share of the time with DRAM traffic, for each share of the time in which the memory is called busy.
constexpr float kDramPerMemoryBusy = 0.77F;

float Larger(float a, float b) { return a > b || !IsKnown(b) ? a : b; }

// In these rules, `!(x >= limit)` means that x is below the limit or not known.
class Judge {
 public:
  Judge(const Activity& activity, const Ratings& ratings, const Thresholds& limits)
      : a_(activity), ratings_(ratings), limits_(limits) {}

  std::optional<Kind> Classify() const {
    // Under MIG, some tools give a utilization of 0 for a card at full power.
    if (a_.busy <= limits_.idle_busy_max) return power_ > 0.6 ? std::nullopt : std::optional(Kind::kIdle);
    if (!IsKnown(a_.busy) || a_.video >= a_.busy / 2) return std::nullopt;
    if (WaitsForPeers()) return Kind::kCommunicationBound;
    if (WaitsForCopies()) return Kind::kTransferBound;
    if (Spins()) return Kind::kHung;
    if (HasSmallKernels()) return Kind::kLaunchBound;
    if (a_.busy < limits_.starved_busy_max) return Kind::kInputStarved;
    if (a_.dram >= limits_.memory_bound_dram_min && !(2 * a_.tensor > a_.dram) && !(a_.pipes > a_.dram)) {
      return Kind::kMemoryBound;
    }
    return ComputesWithoutTensorCores() ? std::optional(Kind::kNoTensorCores) : std::nullopt;
  }

 private:
  // A collective is a kernel that runs on a few multiprocessors, and sends as much as it receives.
  bool WaitsForPeers() const {
    const bool by_pcie =
        a_.engine >= 0.5 && std::min(a_.pcie_sent, a_.pcie_received) >= std::max(pcie_, limits_.link_bytes_min) / 2;
    const bool by_nvlink = a_.nvlink >= limits_.link_bytes_min && !(pcie_ > a_.nvlink && WaitsForCopies());
    if (!(by_nvlink || by_pcie) || a_.busy < 0.5 || a_.tensor >= 0.25) return false;
    // While it is busy: a server's pauses between requests are no waits for peers.
    const bool does_little = !(a_.tensor >= 0.15 * a_.busy) && !(a_.dram >= 0.4 * a_.busy) &&
                             !(a_.pipes >= 0.2 * a_.busy) && !(power_ >= 0.6) && !ComputesWithoutTensorCores();
    return width_ < 0.5 || (does_little && (IsKnown(a_.tensor) || IsKnown(power_)));
  }

  // Utilization counts the time of copies, and the engine's activity does not.
  bool WaitsForCopies() const {
    const bool computes_little = a_.engine < 0.5 || a_.sm < 0.35 || work_ < 0.15 || (!IsKnown(work_) && power_ < 0.4);
    const bool fills_link = pcie_ >= 0.15 * KnownOr(ratings_.pcie_bytes, 32e9);
    if (a_.busy >= 10 * a_.engine && pcie_ >= limits_.link_bytes_min / 4) return true;
    return pcie_ >= limits_.link_bytes_min && computes_little && (a_.busy >= 2 * a_.engine || fills_link);
  }

  // A kernel runs all the time, and moves no data.
  bool Spins() const {
    const double link_max = limits_.link_bytes_min / 2;
    if (kernels_ < limits_.hung_busy_min || a_.tensor > limits_.hung_work_max || a_.dram > limits_.hung_work_max ||
        a_.pipes > 0.05 || pcie_ > link_max || a_.nvlink > link_max || IsFedKernels()) {
      return false;
    }
    if (IsKnown(a_.dram)) return !(power_ > 0.6);
    // Power alone must tell, so it must have fallen, or be near that of an idle card.
    const double of_most = a_.watts / ratings_.watts_seen;
    return power_ < limits_.hung_power_max * 2 / 3 ||
           (of_most < limits_.hung_power_max && !(power_ >= limits_.hung_power_max));
  }

  // A kernel that spins never leaves its multiprocessor. A stream of tiny ones has gaps, computes a little, and is
  // fetched from the host unless it is a graph.
  bool IsFedKernels() const {
    constexpr double kOneMultiprocessor = 1.0 / 200;
    const bool computes = a_.pipes > 0 || a_.tensor > 0;
    return (width_ > 0 && width_ < kOneMultiprocessor) || (computes && a_.engine < 0.99) ||
           (a_.pipes > 0 && a_.pcie_received > 20e6);
  }

  // Each launch is about a kilobyte on the bus, so kernels of a few microseconds make this much while they run.
  bool MayBeShortKernels() const { return !(a_.pcie_received / kernels_ < 350e6) || work_ / kernels_ < 0.02; }

  bool HasSmallKernels() const {
    const double work_in_kernels = work_ / kernels_;
    if (a_.busy < limits_.starved_busy_max) {
      if (!IsKnown(width_)) return work_in_kernels < limits_.small_kernel_work_max && MayBeShortKernels();
      return width_ < limits_.small_kernel_sm_max && !(work_in_kernels >= 2 * limits_.small_kernel_work_max);
    }
    // With no gap between them, kernels must be smaller yet. Copies look the same, unless they can be ruled out.
    if (IsKnown(width_))
      return width_ < limits_.small_kernel_sm_max * 2 / 3 && !(work_ >= limits_.small_kernel_work_max);
    return IsKnown(a_.engine) && IsKnown(a_.tensor) && work_ < limits_.small_kernel_work_max / 3 && power_ < 0.35;
  }

  bool ComputesWithoutTensorCores() const {
    if (!(a_.tensor < limits_.unused_tensor_max)) return false;
    if (IsKnown(a_.pipes)) return a_.pipes >= 0.15 && a_.pipes > 3 * a_.tensor;
    return !(a_.dram >= 0.45) && (IsKnown(power_) ? power_ >= 0.55 && !(a_.sm < 0.6) : a_.sm >= 0.6);
  }

  const Activity& a_;
  const Ratings& ratings_;
  const Thresholds& limits_;
  const double kernels_ = KnownOr(a_.engine, a_.busy);
  const double width_ = a_.sm / kernels_;  // The share of the multiprocessors that a kernel takes.
  const double work_ = IsKnown(a_.dram) ? a_.dram + KnownOr(a_.tensor, 0) : kUnknown;
  const double pcie_ = Larger(static_cast<float>(a_.pcie_sent), static_cast<float>(a_.pcie_received));
  const double power_ = a_.watts / ratings_.watts;
};

}  // namespace

std::optional<Kind> Classify(const Activity& activity, const Ratings& ratings, const Thresholds& limits) {
  return Judge(activity, ratings, limits).Classify();
}

double LostShare(Kind kind, const Activity& activity) {
  const double work = KnownOr(activity.dram, 0) + KnownOr(activity.tensor, 0);
  switch (kind) {
    case Kind::kInputStarved:
      return 1 - activity.busy;
    case Kind::kLaunchBound:
    case Kind::kTransferBound:
    case Kind::kCommunicationBound:
      return 1 - std::min(activity.busy, KnownOr(activity.sm, work));
    case Kind::kMemoryBound:  // The card gives what it can.
      return 0;
    case Kind::kNoTensorCores:  // Tensor cores are many times faster, but only some of the work can move to them.
      return 0.5;
    default:
      return 1;
  }
}

Evidence EvidenceOf(const Activity& activity) {
  return {{"busy", activity.busy},
          {"sm_active", activity.sm},
          {"tensor_active", activity.tensor},
          {"arithmetic_active", activity.pipes},
          {"dram_active", activity.dram},
          {"pcie_bytes_per_second", activity.pcie_sent + activity.pcie_received},
          {"nvlink_bytes_per_second", activity.nvlink},
          {"power_watts", activity.watts}};
}

ActivityMeter::ActivityMeter(const Gpu& gpu) : first_bin_(gpu.span.begin) {
  using enum Measure;
  const auto add = [&](double Activity::* mean, std::initializer_list<Measure> from, auto&& value_of) {
    if (std::ranges::none_of(from, [&](Measure measure) { return static_cast<bool>(gpu[measure]); })) return;
    std::vector<Total>& before = fields_.emplace_back(mean, std::vector<Total>(gpu.span.size() + 1)).before;
    for (uint32_t i = 0; i < gpu.span.size(); ++i) {
      const float value = value_of(first_bin_ + i);
      before[i + 1] = IsKnown(value) ? Total{before[i].sum + value, before[i].bins + 1} : before[i];
    }
  };
  for (const auto& [mean, measure] : {std::pair(&Activity::engine, kEngine),
                                      {&Activity::sm, kSm},
                                      {&Activity::tensor, kTensor},
                                      {&Activity::pcie_sent, kPcieSent},
                                      {&Activity::pcie_received, kPcieReceived},
                                      {&Activity::watts, kPower}}) {
    add(mean, {measure}, [&track = gpu[measure]](uint32_t bin) { return track[bin]; });
  }
  add(&Activity::busy, {kUtilization, kEngine, kSm}, [&](uint32_t bin) { return gpu.Busy(bin); });
  add(&Activity::pipes, {kFp32},
      [&](uint32_t bin) { return Larger(gpu[kFp32][bin], Larger(gpu[kFp64][bin], gpu[kFp16][bin])); });
  add(&Activity::video, {kEncoder, kDecoder},
      [&](uint32_t bin) { return Larger(gpu[kEncoder][bin], gpu[kDecoder][bin]); });
  add(&Activity::dram, {kDram, kMemoryBusy},
      [&](uint32_t bin) { return KnownOr(gpu[kDram][bin], kDramPerMemoryBusy * gpu[kMemoryBusy][bin]); });
  add(&Activity::nvlink, {kNvlinkSent, kNvlinkBoth},
      [&](uint32_t bin) { return KnownOr(2 * gpu[kNvlinkSent][bin], gpu[kNvlinkBoth][bin]); });
}

Activity ActivityMeter::Over(Span span) const {
  Activity activity;
  for (const auto& [mean, before] : fields_) {
    const Total& first = before[span.begin - first_bin_];
    const Total& last = before[span.end - first_bin_];
    if (last.bins > first.bins) activity.*mean = (last.sum - first.sum) / (last.bins - first.bins);
  }
  return activity;
}

}  // namespace kiln::doctor
