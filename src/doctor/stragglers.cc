#include <algorithm>

#include "doctor/peers.h"

namespace kiln::doctor {
namespace {

class StragglerFinder {
 public:
  StragglerFinder(const Case& of, const PeerGroup& peers, Episodes& found) : of_(of), peers_(peers), found_(found) {}

  void Run() {
    using enum Measure;
    const PeerMedians clocks(of_.history, peers_, 2, ClockAtWork);
    // Neighbours may run other programs, so they must be further ahead, and their activity says nothing.
    const double clock_max = of_.limits.straggler_clock_max - (peers_.is_job ? 0 : 0.1);
    for (const Stint& member : peers_.members) {
      Find(member, kClock, clocks, clock_max, ClockAtWork);
    }
    if (!peers_.is_job) return;

    const Gpu& first = of_.history.gpus[peers_.members.front().gpu];
    const bool by_tensor = first[kTensor].Mean(peers_.members.front().span) >= 0.05;
    const Measure measure = by_tensor ? kTensor : first[kSm] ? kSm : first[kUtilization] ? kUtilization : kEngine;
    const auto work_of = [&](const Gpu& gpu, uint32_t bin) {
      return gpu.Busy(bin) > of_.limits.idle_busy_max ? gpu[measure][bin] : kUnknown;
    };
    const PeerMedians work(of_.history, peers_, 3, work_of);
    const float peers_min = by_tensor ? 0.1F : 0.6F;
    for (const Stint& member : peers_.members) {
      Find(member, measure, work, of_.limits.straggler_work_max,
           [&](const Gpu& gpu, uint32_t bin) { return work[bin] >= peers_min ? work_of(gpu, bin) : kUnknown; });
    }
  }

 private:
  template <typename ValueOf>
  void Find(const Stint& member, Measure measure, const PeerMedians& medians, double ratio_max, ValueOf&& value_of) {
    const Gpu& gpu = of_.history.gpus[member.gpu];
    const auto lags = [&](uint32_t bin) { return value_of(gpu, bin) < ratio_max * medians[bin]; };
    for (const Span run : of_.LastingRuns(gpu, member.span, lags)) {
      const Stint stint = {member.gpu, run};
      const double ratio = gpu[measure].Mean(run) / medians.Mean(run);
      const auto is_known = [&](const Episode& other) {
        return other.where.gpu == member.gpu && other.where.span.Overlaps(run);
      };
      if (!(ratio < ratio_max) || std::any_of(found_.begin() + first_found_, found_.end(), is_known)) continue;
      if (!peers_.is_job && WorksHarderThanPeers(of_.history, peers_, stint)) continue;
      found_.push_back(
          {VerdictOf(stint, ratio), stint, gpu.OriginOf(measure), 1 - ratio, peers_.is_job ? members_ : nullptr});
    }
  }

  std::string CauseOf(Stint stint) const {
    using enum Measure;
    const Gpu& gpu = of_.history.gpus[stint.gpu];
    const auto own = [&](Measure measure) { return gpu[measure].Mean(stint.span); };
    const auto peers = [&](Measure measure) { return MeanOfPeers(of_.history, peers_, stint, measure); };
    const auto rose = [&](Measure measure) {
      return gpu[measure].Max(stint.span) - gpu[measure][stint.span.begin] >= of_.limits.link_errors_min;
    };
    const bool is_slowed = own(kClock) < 0.95 * peers(kClock);
    const bool is_hot = own(kTemperature) >= of_.limits.hot_celsius_min ||
                        own(kTemperature) >= peers(kTemperature) + 12 ||
                        own(kMemoryTemperature) >= of_.limits.hot_memory_celsius_min;
    if (own(kHeatSlowdown) >= of_.limits.throttled_share_min || (is_slowed && is_hot)) return "heat";
    if (own(kHardwareSlowdown) >= of_.limits.throttled_share_min) return "hardware";
    const bool is_capped = own(kCapped) >= of_.limits.throttled_share_min || own(kPower) >= 0.95 * own(kPowerLimit);
    if (own(kPowerLimit) < 0.97 * UsualPowerLimit(of_.history, peers_, gpu) || (is_slowed && is_capped))
      return "power_cap";
    if (own(kLinkWidth) < peers(kLinkWidth) || own(kLinkWidth) < own(kLinkWidthMax) ||
        own(kLinkGeneration) < peers(kLinkGeneration) - 0.5 ||
        std::ranges::any_of(std::array{kPcieReplays, kNvlinkFlitErrors, kNvlinkDataErrors, kNvlinkReplays}, rose)) {
      return "link";
    }
    return is_slowed ? "clocks" : "unknown";
  }

  Verdict VerdictOf(Stint stint, double ratio) const {
    const Gpu& gpu = of_.history.gpus[stint.gpu];
    Verdict verdict = {.kind = Kind::kStraggler, .cause = CauseOf(stint), .evidence = {{"speed_of_peers", ratio}}};
    for (const auto& [measure, own, of_peers] :
         {std::tuple<Measure, std::string_view, std::string_view>(Measure::kClock, "clock_mhz", "peers_clock_mhz"),
          {Measure::kTemperature, "temperature_celsius", "peers_temperature_celsius"},
          {Measure::kPower, "power_watts", "peers_power_watts"},
          {Measure::kTensor, "tensor_active", "peers_tensor_active"}}) {
      verdict.evidence.Add(own, gpu[measure].Mean(stint.span));
      verdict.evidence.Add(of_peers, MeanOfPeers(of_.history, peers_, stint, measure));
    }
    return verdict;
  }

  const Case& of_;
  const PeerGroup& peers_;
  Episodes& found_;
  const size_t first_found_ = found_.size();
  const std::shared_ptr<const std::vector<Stint>> members_ = std::make_shared<std::vector<Stint>>(peers_.members);
};

}  // namespace

void FindStragglers(const Case& of, const PeerGroup& peers, Episodes& found) {
  StragglerFinder(of, peers, found).Run();
}

}  // namespace kiln::doctor
