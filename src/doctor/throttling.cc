#include <algorithm>

#include "doctor/peers.h"

namespace kiln::doctor {
namespace {

class ThrottlingFinder {
 public:
  ThrottlingFinder(const Case& of, const PeerGroup& host, const PeerMedians& clocks, uint32_t gpu, Episodes& found)
      : of_(of), host_(host), peers_clocks_(clocks), number_(gpu), gpu_(of.history.gpus[gpu]), found_(found) {
    for (uint32_t bin = gpu_.span.begin; bin < gpu_.span.end; ++bin)
      best_clock_ = std::fmax(best_clock_, ClockAtWork(gpu_, bin));
  }

  void Run() {
    using enum Measure;
    Find("heat", kHeatSlowdown,
         [&](uint32_t bin) { return gpu_[kHeatSlowdown] ? Holds(kHeatSlowdown, bin) : SeemsTooHot(bin); });
    Find("hardware", kHardwareSlowdown, [&](uint32_t bin) { return Holds(kHardwareSlowdown, bin); });
    Find("power_cap", kCapped,
         [&](uint32_t bin) { return IsCapped(bin) && gpu_[kPowerLimit][bin] < 0.97 * usual_limit_; });
    Find(
        "power_cap", kCapped, [&](uint32_t bin) { return IsCapped(bin) && IsSlow(bin, peers_clocks_[bin]); },
        /*by_peers=*/true);
  }

 private:
  bool Holds(Measure slowdown, uint32_t bin) const { return gpu_[slowdown][bin] >= of_.limits.throttled_share_min; }
  bool IsSlow(uint32_t bin, double usual_mhz) const {
    return ClockAtWork(gpu_, bin) < of_.limits.straggler_clock_max * usual_mhz;
  }
  bool IsAtLimit(uint32_t bin) const {
    return gpu_[Measure::kPower][bin] >= 0.95 * KnownOr(gpu_[Measure::kPowerLimit][bin], rated_watts_);
  }
  bool IsCapped(uint32_t bin) const {
    return (gpu_[Measure::kCapped] ? Holds(Measure::kCapped, bin) : IsAtLimit(bin)) &&
           !(gpu_.Busy(bin) <= of_.limits.idle_busy_max);
  }

  // For an exporter that gives no reasons.
  bool SeemsTooHot(uint32_t bin) const {
    const bool is_hot = gpu_[Measure::kTemperature][bin] >= of_.limits.hot_celsius_min ||
                        gpu_[Measure::kMemoryTemperature][bin] >= of_.limits.hot_memory_celsius_min;
    const double nominal_mhz = gpu_.card == nullptr ? kUnknown : gpu_.card->boost_mhz * of_.limits.straggler_clock_max;
    return is_hot &&
           (IsSlow(bin, peers_clocks_[bin]) || (!IsAtLimit(bin) && IsSlow(bin, std::fmax(best_clock_, nominal_mhz))));
  }

  template <typename Test>
  void Find(std::string_view cause, Measure reason, Test&& test, bool by_peers = false) {
    using enum Measure;
    for (const Span run : of_.LastingRuns(gpu_, gpu_.span, [&](uint32_t bin) { return !taken_[bin] && test(bin); })) {
      if (by_peers && WorksHarderThanPeers(of_.history, host_, {number_, run})) continue;
      std::fill(taken_.begin() + run.begin, taken_.begin() + run.end, true);
      const double clock = gpu_[kClock].Mean(run);
      const double peers_clock = peers_clocks_.Mean(run);
      const double usual_clock = peers_clock > clock ? peers_clock : best_clock_;
      Verdict verdict = {.kind = Kind::kThrottled,
                         .severity = cause == "hardware" ? Severity::kCritical : Severity::kWarning,
                         .cause = std::string(cause),
                         .evidence = {{"throttled", gpu_[reason].Mean(run)},
                                      {"clock_mhz", clock},
                                      {"usual_clock_mhz", usual_clock},
                                      {"temperature_celsius", gpu_[kTemperature].Mean(run)},
                                      {"power_watts", gpu_[kPower].Mean(run)},
                                      {"power_limit_watts", gpu_[kPowerLimit].Mean(run)},
                                      {"usual_power_limit_watts", usual_limit_}},
                         .is_resolved = run.end + gpu_.spacing < gpu_.span.end};
      const Measure shown = gpu_[kClock] ? kClock : gpu_[reason] ? reason : kPower;
      found_.push_back({std::move(verdict),
                        {number_, run},
                        gpu_.OriginOf(shown),
                        clock < usual_clock ? 1 - clock / usual_clock : 0});
    }
  }

  const Case& of_;
  const PeerGroup& host_;
  const PeerMedians& peers_clocks_;
  const uint32_t number_;
  const Gpu& gpu_;
  Episodes& found_;
  const double usual_limit_ = UsualPowerLimit(of_.history, host_, gpu_);
  const double rated_watts_ = gpu_.RatedWatts();
  double best_clock_ = kUnknown;
  std::vector<bool> taken_ = std::vector<bool>(gpu_.span.end);
};

}  // namespace

void FindThrottling(const Case& of, const PeerGroup& host, Episodes& found) {
  const PeerMedians clocks(of.history, host, 2, ClockAtWork);
  for (const Stint& member : host.members) ThrottlingFinder(of, host, clocks, member.gpu, found).Run();
}

}  // namespace kiln::doctor
