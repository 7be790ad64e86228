#include "sim/story.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <span>

#include "sim/fleet.h"
#include "sim/random.h"

namespace kiln::sim {
namespace {

using Gpus = std::span<const uint32_t>;

constexpr Load kWaiting = {.watts = 126};
constexpr Load kSpinning = {.busy = 1, .engine = 1, .watts = 134, .swing = 0};
constexpr Load kLoadingWeights = {.busy = 0.4, .engine = 0.01, .dram = 0.01, .watts = 135, .pcie_received = 9e9};

// clang-format off
enum class Fault {
  kLeak, kHang, kStarved, kLaunchBound, kTransferBound, kCommunicationBound, kMemoryBound, kNoTensorCores, kForgotten,
  kHeat, kLoweredCap, kPowerBrake, kLockedClocks, kFrozen, kXid, kMemoryErrors, kLinkErrors, kGarbage, kFallsOff,
  kUnused, kSlowDriver, kNone };
// clang-format on
static_assert(static_cast<size_t>(Fault::kNone) == kShowcaseHosts);

// `work` for a share of the time, and `other` for the rest.
Load Mixed(const Load& work, double share, const Load& other) {
  Load load = work;
  for (float Load::* level : {&Load::busy, &Load::engine, &Load::tensor, &Load::dram, &Load::watts, &Load::pcie_sent,
                              &Load::pcie_received, &Load::nvlink}) {
    load.*level = static_cast<float>(std::lerp(double{other.*level}, double{work.*level}, share));
  }
  return load;
}

class Author {
 public:
  explicit Author(const StoryOptions& options) : options_(options) { story_.states.assign(options.gpus, {State()}); }

  Story Write() {
    for (uint32_t first = 0, group = 0; first < options_.gpus; ++group) {
      const bool is_on_show = options_.is_showcase && group < kShowcaseHosts;
      const size_t hosts = is_on_show ? 1 : OneOf({1, 1, 1, 1, 2, 2, 4, 8});
      std::vector<uint32_t> gpus(std::min(hosts * kGpusPerHost, options_.gpus - first));
      std::iota(gpus.begin(), gpus.end(), first);
      first += gpus.size();
      story_.regions.insert(story_.regions.end(), hosts, group % kRegions.size());
      if (options_.is_showcase) {
        Show(gpus, is_on_show ? static_cast<Fault>(group) : Fault::kNone);
      } else {
        RunJobs(gpus);
        Probe(gpus, kDayMs, Chance(0.1));
      }
    }
    for (std::vector<State>& states : story_.states) CountEnergy(states);
    return std::move(story_);
  }

 private:
  double Unit() { return static_cast<double>(Draw(options_.seed, draws_++) >> 11) * 0x1p-53; }
  bool Chance(double probability) { return Unit() < probability; }
  float Between(double low, double high) { return static_cast<float>(std::lerp(low, high, Unit())); }
  float Strength(double plain, double faint) {
    return options_.is_showcase ? static_cast<float>(std::lerp(plain, faint, 0.25)) : Between(plain, faint);
  }
  // Each doubling is as likely as the next.
  int64_t Length(int64_t low, int64_t high) { return std::llround(low * std::pow(1.0 * high / low, Unit())); }
  template <typename Item>
  Item OneOf(std::initializer_list<Item> items) {
    return items.begin()[static_cast<size_t>(Unit() * items.size())];
  }
  Gpus AnyOf(Gpus gpus) { return gpus.subspan(static_cast<size_t>(Unit() * gpus.size()), 1); }

  // What reaches the end of the history goes on for ever.
  template <typename Change>
  void Edit(Gpus gpus, TimeRange times, Change&& change) {
    if (times.empty() || times.min_ms > end_ms_) return;
    for (const uint32_t gpu : gpus) {
      std::vector<State>& states = story_.states[gpu];
      const auto split_at = [&](int64_t time_ms) -> size_t {
        auto state = std::ranges::upper_bound(states, time_ms, {}, &State::begin_ms) - 1;
        if (state->begin_ms < time_ms) state = states.insert(state + 1, *state);
        state->begin_ms = time_ms;
        return state - states.begin();
      };
      const size_t begin = split_at(times.min_ms);
      const size_t end = times.max_ms >= end_ms_ ? states.size() : split_at(times.max_ms + 1);
      for (size_t i = begin; i < end; ++i) change(states[i]);
    }
  }
  void Put(Gpus gpus, TimeRange times, const Load& load) {
    Edit(gpus, times, [&](State& state) { state.load = load; });
  }
  // Only what is over within the history, so that no pause goes on for ever.
  void PutBriefly(Gpus gpus, TimeRange times, const Load& load) {
    if (times.max_ms < end_ms_) Put(gpus, times, load);
  }
  void Note(std::string_view kind, Gpus gpus, TimeRange times) {
    times = {std::max(times.min_ms, start_ms_), std::min(times.max_ms, end_ms_)};
    if (!times.empty() && !gpus.empty()) story_.troubles.push_back({kind, {gpus.begin(), gpus.end()}, times});
  }
  static std::vector<uint32_t> Without(Gpus gpus, Gpus one) {
    std::vector<uint32_t> others(gpus.begin(), gpus.end());
    std::erase(others, one[0]);
    return others;
  }

  void RunJobs(Gpus gpus) {
    std::vector<uint32_t> free(gpus.begin(), gpus.end());
    for (int64_t free_ms = start_ms_ - Length(kHourMs, 6 * kHourMs), gap_ms = 0; free_ms <= end_ms_;) {
      const int64_t begin_ms = free_ms + gap_ms;
      const TimeRange times = {begin_ms, begin_ms + Length(3 * kHourMs, 2 * kDayMs)};
      const int64_t work_ms = StartJob(gpus, times);
      Note("idle", free, {free_ms, begin_ms});
      free.assign(gpus.begin(), gpus.end());
      free_ms = times.max_ms + 1;
      gap_ms = Length(20 * kSecondMs, 2 * kHourMs);

      const TimeRange open = {std::max(start_ms_, work_ms + 15 * kMinuteMs), std::min(end_ms_, times.max_ms)};
      if (open.empty() || !Chance(0.7)) continue;
      const auto fault = static_cast<Fault>(Unit() * static_cast<int>(Fault::kUnused));
      const int64_t length_ms = std::min(Length(12 * kMinuteMs, 6 * kHourMs), open.max_ms - open.min_ms);
      if (fault == Fault::kFallsOff) {  // That ends the job, and the next waits for the repair.
        gap_ms = Length(5 * kMinuteMs, 6 * kHourMs);
        free = FallOff(gpus, {free_ms, free_ms + gap_ms - 1});
        continue;
      }
      const bool ends_job = fault == Fault::kLeak || fault == Fault::kHang || fault == Fault::kForgotten;
      const int64_t until_ms =
          open.max_ms - (ends_job ? 0 : std::llround(Unit() * (open.max_ms - open.min_ms - length_ms)));
      Plant(fault, gpus, {until_ms - length_ms, until_ms});
    }
  }

  void Show(Gpus gpus, Fault fault) {
    const int64_t length_ms = end_ms_ - start_ms_ + 1;
    const TimeRange times = {end_ms_ - std::llround(Between(0.3, 0.6) * std::min(length_ms, 6 * kHourMs)), end_ms_};
    const bool is_ended = fault == Fault::kUnused || fault == Fault::kFallsOff;
    StartJob(gpus, {start_ms_ - kHourMs, is_ended ? times.min_ms - 1 : end_ms_}, fault != Fault::kNone);
    if (is_ended) Note("idle", fault == Fault::kUnused ? gpus : Gpus(FallOff(gpus, times)), times);
    Plant(fault, gpus, times);
    if (fault != Fault::kNone) Probe(gpus, length_ms / 31, fault == Fault::kSlowDriver);
  }

  // A healthy one. Returns when its start-up is over.
  int64_t StartJob(Gpus gpus, TimeRange times, bool must_train = false) {
    const bool serves = !must_train && gpus.size() <= kGpusPerHost && Chance(0.3);
    const auto job = static_cast<uint32_t>(story_.jobs.size());
    const char* model = OneOf({"llm", "vision", "speech", "ranker", "diffusion"});
    story_.jobs.push_back({OneOf({"research", "search", "ads", "robotics", "assistant", "genomics"}),
                           fmt::format("{}-{}-{}", serves ? "serve" : "train", model, 1000 + job)});
    const float effort = Between(0, 1);
    const float busy = serves ? Between(0.8, 0.97) : Between(0.93, 0.995);
    work_ = {.busy = busy,
             .engine = busy - 0.007F,
             .tensor = serves ? 0.15F + 0.2F * effort : 0.3F + 0.35F * effort,
             .dram = serves ? Between(0.3, 0.5) : Between(0.2, 0.4),
             .watts = serves ? 400 + 150 * effort : std::min(692.0F, 540 + 300 * effort),
             .pcie_sent = Between(5e6, 5e7),
             .pcie_received = Between(2e7, 6e8),
             .nvlink = Between(5e9, 8e10),
             .swing = serves ? 0.2F : Between(0.01, 0.1)};
    used_mib_ = std::round(kCardMib * (serves ? 0.9F : Between(0.3, 0.85)));
    Edit(gpus, times, [&](State& state) { state.job = job, state.load = work_, state.used_mib = used_mib_; });

    // Imports, then weights, and then the allocator's cache fills in a few steps.
    const int64_t weights_ms = times.min_ms + Length(15 * kSecondMs, 3 * kMinuteMs);
    const int64_t work_ms = weights_ms + Length(15 * kSecondMs, 3 * kMinuteMs);
    const int64_t step_ms = Length(2 * kSecondMs, 2 * kMinuteMs);
    PutBriefly(gpus, {times.min_ms, weights_ms}, kWaiting);
    PutBriefly(gpus, {weights_ms, work_ms}, kLoadingWeights);
    for (int step = 6; step >= 0; --step) {
      const float mib = step == 0 ? 520 : std::round(used_mib_ * (1 - 0.5F / static_cast<float>(step * step)));
      const int64_t until_ms = step == 0 ? weights_ms : work_ms + step * step_ms;
      if (!serves || step == 0) Edit(gpus, {times.min_ms, until_ms}, [&](State& state) { state.used_mib = mib; });
    }

    const int64_t period_ms = serves ? 10 * kMinuteMs : Length(20 * kMinuteMs, 2 * kHourMs);
    const int64_t pause_ms = Length(10 * kSecondMs, 4 * kMinuteMs);
    const bool waits_in_barrier = Chance(0.5);
    for (int64_t at_ms = work_ms + period_ms; at_ms + period_ms < std::min(times.max_ms, end_ms_ + period_ms);
         at_ms += period_ms) {
      if (serves) {  // Demand wanders.
        Put(gpus, {at_ms, at_ms + period_ms - 1}, Mixed(work_, Between(0.85, 1), kWaiting));
        continue;
      }
      // A checkpoint, which the first rank writes, and at times an evaluation.
      PutBriefly(gpus, {at_ms, at_ms + pause_ms}, waits_in_barrier ? kSpinning : kWaiting);
      PutBriefly(gpus.first(1), {at_ms, at_ms + pause_ms}, kWaiting);
      const TimeRange evaluation = {at_ms + pause_ms, at_ms + pause_ms + Length(30 * kSecondMs, 5 * kMinuteMs)};
      if (Chance(0.25)) PutBriefly(gpus, evaluation, Mixed(work_, Between(0.4, 0.9), kWaiting));
    }
    return work_ms;
  }

  // On the job that was started last.
  void Plant(Fault fault, Gpus gpus, TimeRange times) {
    const auto run = [&](std::string_view kind, const Load& load) {
      Put(gpus, times, load);
      Note(kind, gpus, times);
    };
    const Gpus one = AnyOf(gpus);
    switch (fault) {
      case Fault::kLeak:
        return Leak(Chance(0.5) ? gpus : one, times);
      case Fault::kHang:
        run("hung", kSpinning);
        if (Strength(0, 1) < 0.7) Put(one, times, kWaiting);
        return;
      case Fault::kStarved: {
        Load load = Mixed(work_, Strength(0.1, 0.8), kWaiting);
        load.swing = 0.6, load.is_bursty = true;
        return run("input_starved", load);
      }
      case Fault::kLaunchBound: {  // Kernels of a few microseconds. The larger they are, the more they do.
        const float size = Strength(0, 1);
        const Load kernels = {1, 1, 0.06F * size * Between(0, 1), 0.12F * size, 135 + 150 * size, 9e7, 7e8, 0, 0.15};
        return run("launch_bound", Mixed(kernels, 0.08 + 0.5 * size, kWaiting));
      }
      case Fault::kTransferBound: {  // From pageable memory at the low end, and from pinned at the high.
        const float bytes = Between(9e9, 55e9);
        const Load copies = {0.99, 0, 0, bytes / 2.6e12F, 142, bytes / 17, bytes};
        return run("transfer_bound", Mixed(work_, Strength(0.01, 0.5), copies));
      }
      case Fault::kCommunicationBound: {
        const Load collective = {1, 1, 0, Between(0.01, 0.1), Between(150, 230), 1e7, 2e7, Between(2e10, 4e11)};
        return run("communication_bound", Mixed(work_, Strength(0.05, 0.5), collective));
      }
      case Fault::kMemoryBound: {
        const float dram = Strength(0.9, 0.5);
        return run("memory_bound", {0.96, 0.96, Between(0.01, 0.12), dram, 200 + 500 * dram, 1.2e7, 5e7, work_.nvlink});
      }
      case Fault::kNoTensorCores:
        return run("no_tensor_cores", {0.998, 0.998, Between(0, 0.05), Between(0.08, 0.4), Strength(680, 380), 3.5e6,
                                       8e6, work_.nvlink / 8, 0.2});
      case Fault::kForgotten:
        return run("idle_holding_memory", kWaiting);
      case Fault::kHeat:
        return Slow(gpus, one, times, Strength(0.4, 0.93), 32);
      case Fault::kLoweredCap:
        return Slow(gpus, one, times, Strength(0.5, 0.93), 4);
      case Fault::kPowerBrake:
        return Slow(gpus, one, times, OneOf({0.25F, 0.5F}), 8 | 128);
      case Fault::kLockedClocks:
        return Slow(gpus, one, times, Strength(0.5, 0.9), 2);
      case Fault::kFrozen: {
        const Gpus host = gpus.first(std::min(gpus.size(), kGpusPerHost));
        Edit(host, times, [](State& state) { state.is_frozen = true; });
        return Note("frozen_telemetry", host, times);
      }
      case Fault::kXid:
        return RaiseXid(one, times.min_ms, OneOf({13, 31, 31, 43, 62, 109, 119}));
      case Fault::kMemoryErrors:
        Edit(one, {times.min_ms}, [](State& state) { ++state.uncorrected_errors; });
        Note("memory_errors", one, {times.min_ms, times.min_ms});
        return RaiseXid(one, times.min_ms, OneOf({48, 94, 95}));
      case Fault::kLinkErrors: {
        uint32_t State::* const counter = OneOf({&State::pcie_replays, &State::nvlink_errors});
        const auto errors = static_cast<int64_t>(std::pow(10, Strength(4, 0)));
        for (int64_t at_ms = times.min_ms; at_ms < times.max_ms; at_ms += Length(kMinuteMs, 15 * kMinuteMs)) {
          Edit(one, {at_ms}, [&, more = Length(errors, 4 * errors)](State& state) { state.*counter += more; });
        }
        return Note("link_errors", one, times);
      }
      case Fault::kGarbage:
        times.max_ms = std::min(times.max_ms, times.min_ms + Length(30 * kSecondMs, kHourMs));
        Edit(one, times, [](State& state) { state.is_garbled = true; });
        return Note("bad_samples", one, times);
      default:
        return;
    }
  }

  // The allocator takes memory in steps. The fastest leaks end with a full card.
  void Leak(Gpus gpus, TimeRange times) {
    const int64_t steps = options_.is_showcase ? 100 : Length(6, 150);
    const float step_mib = std::ceil((kCardMib - used_mib_) * std::pow(10.0F, Strength(0, -1.5)) / steps) - 1;
    for (int64_t step = 0; step < steps; ++step) {
      const int64_t at_ms =
          times.min_ms + std::llround((step + Between(0, 0.6)) * (times.max_ms - times.min_ms) / steps);
      Edit(gpus, {at_ms, times.max_ms}, [&](State& state) { state.used_mib += step_mib; });
    }
    Note("memory_leak", gpus, times);
  }

  // The slow card is as active as ever, at a lower clock. The others wait for it in their collectives.
  void Slow(Gpus gpus, Gpus one, TimeRange times, float speed, uint16_t reason) {
    const float watts = kWaiting.watts + (work_.watts - kWaiting.watts) * speed * speed;
    Edit(Without(gpus, one), times, [&](State& state) {
      if (state.load.tensor > 0) state.load = Mixed(state.load, speed, kSpinning);
    });
    Edit(one, times, [&](State& state) {
      if (reason == 4) state.limit_watts = 10 * std::ceil(std::max(watts, 200.0F) / 10);
      if (state.load.tensor == 0) return;
      state.held_mhz = speed * (work_.watts > 680 ? 1680 : 1980);
      state.held_by = reason;
      state.load.watts = reason == 4 ? state.limit_watts - 5 : watts;
    });
    if (reason != 2) Note("throttled", one, times);
    if (gpus.size() > 1) Note("straggler", one, times);
  }

  void RaiseXid(Gpus one, int64_t time_ms, int code) {
    Edit(one, {time_ms}, [&](State& state) { state.xid = static_cast<uint16_t>(code); });
    Note("xid", one, {time_ms, time_ms});
  }

  // Returns the GPUs that are left.
  std::vector<uint32_t> FallOff(Gpus gpus, TimeRange times) {
    const Gpus one = AnyOf(gpus);
    Edit(one, times, [](State& state) { state.is_absent = true; });
    Note("missing_gpu", one, times);
    return Without(gpus, one);
  }

  // Many hosts get a new driver that changes nothing. Now and then other work disturbs a probe.
  void Probe(Gpus gpus, int64_t period_ms, bool gets_slower) {
    constexpr int kProbes = 30;
    const int upgrade = gets_slower || Chance(0.4) ? static_cast<int>(Strength(8, 27)) : kProbes;
    const float speed = gets_slower ? 1 - std::pow(10.0F, Strength(-0.5, -1.5)) : 1;
    for (const uint32_t gpu : gpus) {
      const int64_t first_ms = end_ms_ - kProbes * period_ms + std::llround(Unit() * period_ms);
      const float own = Between(0.98, 1);
      for (int i = 0; i < kProbes; ++i) {
        if (i == 0 || i == upgrade) story_.probes.push_back({gpu, i < upgrade ? "575.57.08" : "580.65.06"});
        const float noise = Between(0.99, 1) * Between(0.99, 1) * (Chance(0.02) ? Between(0.4, 0.95) : 1);
        story_.probes.back().speeds.Add(first_ms + i * period_ms, own * noise * (i < upgrade ? 1 : speed));
      }
    }
    const TimeRange times = {end_ms_ - (kProbes - upgrade) * period_ms, end_ms_};
    if (gets_slower) story_.troubles.push_back({"regression", {gpus.begin(), gpus.end()}, times});
  }

  void CountEnergy(std::vector<State>& states) {
    states[0].energy_mj = std::round(Between(1e11, 2e12));
    for (size_t i = 1; i < states.size(); ++i) {
      const int64_t length_ms = std::max(states[i].begin_ms, start_ms_) - std::max(states[i - 1].begin_ms, start_ms_);
      states[i].energy_mj = states[i - 1].energy_mj + double{states[i - 1].load.watts} * static_cast<double>(length_ms);
    }
  }

  const StoryOptions& options_;
  const int64_t start_ms_ = options_.history.min_ms;
  const int64_t end_ms_ = options_.history.max_ms;
  uint64_t draws_ = 0;
  Story story_;
  // Of the job that was started last.
  Load work_;
  float used_mib_ = 0;
};

}  // namespace

Story MakeStory(const StoryOptions& options) { return Author(options).Write(); }

}  // namespace kiln::sim
