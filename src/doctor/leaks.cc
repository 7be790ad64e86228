#include <algorithm>
#include <span>

#include "base/time.h"
#include "doctor/episode.h"

namespace kiln::doctor {
namespace {

// A bin in which the memory in use passed all that it had been since it was last given back.
struct NewHigh {
  uint32_t bin;
  float rise_mib;
};
using Highs = std::span<const NewHigh>;

template <typename Of>
double MedianOf(size_t count, Of&& of) {
  std::vector<double> values(count);
  for (size_t i = 0; i < count; ++i) values[i] = of(i);
  std::nth_element(values.begin(), values.begin() + count / 2, values.end());
  return values[count / 2];
}

// A leak is many new highs at an even pace. A jump at start-up is one.
class LeakFinder {
 public:
  LeakFinder(const Case& of, Stint within, Episodes& found)
      : of_(of), within_(within), gpu_(of.history.gpus[within.gpu]), found_(found) {}

  void Run() {
    constexpr float kGivenBack = 0.75F;
    std::vector<NewHigh> highs;
    float highest = kUnknown;
    const auto close = [&](uint32_t end) {
      held_until_ = end;
      Split(highs, 8 * of_.Lasting(gpu_));
      highs.clear();
    };
    used_.ForEachKnown(within_.span, [&](uint32_t bin, float mib) {
      if (mib > highest) highs.push_back({bin, mib - highest});
      if (mib < kGivenBack * highest) close(bin);
      if (!(mib <= highest && mib >= kGivenBack * highest)) highest = mib;
    });
    close(within_.span.end);
  }

 private:
  static constexpr size_t kHighsMin = 4;

  // Allocators grow in steps, so a slow leak has long pauses. What is no leak as a whole is tried with shorter ones.
  void Split(Highs highs, uint32_t pause_max) {
    for (size_t begin = 0, end = 1; begin + kHighsMin <= highs.size(); begin = end++) {
      while (end < highs.size() && highs[end].bin - highs[end - 1].bin <= pause_max) ++end;
      const Highs chain = highs.subspan(begin, end - begin);
      if (chain.size() < kHighsMin || Report(Trimmed(chain))) continue;
      if (pause_max > of_.Lasting(gpu_)) Split(chain, pause_max / 4);
    }
  }

  // Without the jumps and the stray rises at its ends.
  static Highs Trimmed(Highs highs) {
    const double rise = MedianOf(highs.size(), [&](size_t i) { return highs[i].rise_mib; });
    const double pause = MedianOf(highs.size() - 1, [&](size_t i) { return highs[i + 1].bin - highs[i].bin; });
    const auto is_odd = [&](const NewHigh& end, const NewHigh& next) {
      return end.rise_mib > 6 * rise || next.rise_mib > 6 * rise ||
             std::max(end.bin, next.bin) - std::min(end.bin, next.bin) > 6 * pause;
    };
    while (highs.size() > 1 && is_odd(highs[0], highs[1])) highs = highs.subspan(1);
    while (highs.size() > 1 && is_odd(highs.back(), highs[highs.size() - 2])) highs = highs.first(highs.size() - 1);
    return highs;
  }

  // A cache that filled, after which the work goes on for longer than that took.
  bool HasSettled(Span span) const {
    uint32_t working = 0;
    for (uint32_t bin = span.end; bin < held_until_; ++bin)
      working += gpu_.Busy(bin) <= of_.limits.idle_busy_max ? 0 : 1;
    return working > span.size();
  }

  bool Report(Highs highs) {
    if (highs.size() < kHighsMin) return false;
    const Span span = {highs.front().bin - std::min(highs.front().bin - within_.span.begin, gpu_.spacing),
                       highs.back().bin + 1};
    std::array<double, 3> by_third = {};
    for (const NewHigh high : highs) by_third[3 * uint64_t{high.bin - span.begin} / span.size()] += high.rise_mib;
    const double growth = by_third[0] + by_third[1] + by_third[2];
    const uint32_t third = span.size() / 3;
    const double mean_growth = used_.Mean({span.end - third, span.end}) - used_.Mean({span.begin, span.begin + third});
    const double capacity = gpu_.MemoryMib();
    constexpr double kUsualMib = 32 << 10;
    if (!of_.Lasts(gpu_, span) || growth < of_.limits.leak_growth_min * KnownOr(capacity, kUsualMib) ||
        std::ranges::min(by_third) < growth / 8 || !(mean_growth > growth / 3)) {
      return false;
    }
    if (HasSettled(span)) return true;

    const double seconds = Seconds((highs.back().bin - highs.front().bin) * of_.history.grid.bin_ms);
    const double mib_per_second = (growth - highs.front().rise_mib) / seconds;
    const double used = used_[highs.back().bin];
    const double seconds_left = (capacity - used) / mib_per_second;
    Verdict verdict = {.kind = Kind::kMemoryLeak,
                       .evidence = {{"memory_used_mib", used},
                                    {"memory_total_mib", capacity},
                                    {"growth_mib_per_hour", mib_per_second * Seconds(kHourMs)},
                                    {"seconds_left", seconds_left < 0 ? 0 : seconds_left}}};
    if (seconds_left < Seconds(kHourMs)) verdict.severity = Severity::kCritical;
    found_.push_back({std::move(verdict), {within_.gpu, span}, gpu_.OriginOf(Measure::kMemoryUsed)});
    return true;
  }

  const Case& of_;
  const Stint within_;
  const Gpu& gpu_;
  Episodes& found_;
  const Track& used_ = gpu_[Measure::kMemoryUsed];
  uint32_t held_until_ = 0;  // Where the memory of the highs at hand is given back.
};

}  // namespace

void FindLeaks(const Case& of, Stint within, Episodes& found) { LeakFinder(of, within, found).Run(); }

}  // namespace kiln::doctor
