#include "sim/troubled_fleet.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "base/error.h"
#include "probe/names.h"
#include "sim/fleet.h"
#include "sim/random.h"

namespace kiln::sim {
namespace {

// Evenly spaced readings of one GPU in one state.
struct Readings {
  const State& state;
  uint64_t seed;
  int64_t since_ms;  // Of State::energy_mj.
  int64_t first_ms;
  int64_t interval_ms;
  std::span<double> values;
  const Load& load = state.load;

  void Steady(double value) const { std::ranges::fill(values, value); }

  // All fields share a moment's random bits, so that they rise and fall together.
  template <typename Reading>
  void Each(Reading&& reading) const {
    int64_t time_ms = first_ms;
    for (double& value : values) {
      value = static_cast<double>(reading(time_ms, Draw(seed, time_ms)));
      time_ms += interval_ms;
    }
  }

  // Whole numbers of `1 / per_unit`, up to `max`.
  void Noisy(double level, double swing, double per_unit = 1, double max = 1e15) const {
    const int64_t units = std::llround(level * per_unit);
    const int64_t reach = std::llround(level * per_unit * swing);
    const int64_t most = std::llround(max * per_unit);
    if (reach == 0) return Steady(static_cast<double>(std::min(units, most)) / per_unit);
    Each([&](int64_t, uint64_t bits) {
      return static_cast<double>(std::min(units + Triangular(bits, reach), most)) / per_unit;
    });
  }

  // A share near 1 has little room to stray.
  double SwingOf(double share) const { return std::min<double>(load.swing, (1 - share) / std::max(share, 0.01)); }
  void Ratio(double share) const { Noisy(share, SwingOf(share), 1e6, 1); }

  // The driver looks back for a fraction of a second only, so it sees a burst or misses it.
  void Percent(double share) const {
    if (!load.is_bursty) return Noisy(100 * std::min(share, 1.0), SwingOf(std::min(share, 1.0)), 1, 100);
    const int64_t seen = std::min<int64_t>(1000, std::llround(1300 * load.busy));
    const int64_t percent = std::llround(1e5 * share / static_cast<double>(seen));
    Each([&](int64_t, uint64_t bits) { return Uniform(bits << 32, 0, 999) < seen ? percent : 0; });
  }

  void Celsius(int above_core) const {
    const int64_t usual = 38 + static_cast<int64_t>(seed % 9) + std::llround(0.033 * load.watts);
    const int64_t celsius = above_core + ((state.held_by & 32) != 0 ? 87 : usual);
    Each([&](int64_t time_ms, uint64_t) { return celsius + Uniform(Draw(~seed, time_ms >> 14), 0, 2); });
  }

  bool IsAtDefaultCap() const { return load.watts > 680; }

  void Clock() const {
    if (state.held_by == 0 && !IsAtDefaultCap()) return Steady(state.used_mib == 0 ? 345 : 1980);
    // Some chips need more voltage than others.
    const double mhz = state.held_by != 0 ? state.held_mhz : 1620 + static_cast<double>(seed % 120);
    const int64_t reach = state.held_by == 2 ? 0 : 8;
    Each(
        [&, steps = std::llround(mhz / 15)](int64_t, uint64_t bits) { return 15 * (steps - Triangular(bits, reach)); });
  }

  void Energy() const {
    // Less than an idle card uses in one interval, so the counter never falls.
    const int64_t noise_mj = std::min(interval_ms, kSecondMs) * 20;
    Each([&](int64_t time_ms, uint64_t bits) {
      return static_cast<int64_t>(state.energy_mj + double{load.watts} * static_cast<double>(time_ms - since_ms)) +
             Uniform(bits, 0, noise_mj);
    });
  }
};

struct Field {
  std::string_view name;  // After "DCGM_FI_".
  void (*read)(const Readings&);
};
using R = const Readings&;

constexpr size_t kFastFields = 6;  // The first ones.
constexpr std::array<Field, TroubledFleet::kFields> kFieldTable = {{
    {"DEV_GPU_UTIL", [](R r) { r.Percent(r.load.busy); }},
    {"DEV_POWER_USAGE", [](R r) { r.Noisy(r.load.watts, r.IsAtDefaultCap() ? 0.01 : 0.004 + r.load.swing / 4, 1000); }},
    {"DEV_TOTAL_ENERGY_CONSUMPTION", [](R r) { r.Energy(); }},
    {"DEV_GPU_TEMP", [](R r) { r.Celsius(0); }},
    {"PROF_PIPE_TENSOR_ACTIVE", [](R r) { r.Ratio(r.load.tensor); }},
    {"PROF_DRAM_ACTIVE", [](R r) { r.Ratio(r.load.dram + 4e-6); }},
    {"PROF_GR_ENGINE_ACTIVE", [](R r) { r.Ratio(r.load.engine); }},
    {"PROF_PCIE_TX_BYTES", [](R r) { r.Noisy(r.load.pcie_sent, 0.05 + r.load.swing); }},
    {"PROF_PCIE_RX_BYTES", [](R r) { r.Noisy(r.load.pcie_received, 0.05 + r.load.swing); }},
    {"DEV_NVLINK_BANDWIDTH_TOTAL", [](R r) { r.Noisy(r.load.nvlink / 1e6, 0.3); }},
    {"DEV_MEM_COPY_UTIL", [](R r) { r.Percent(1.3 * r.load.dram); }},
    {"DEV_SM_CLOCK", [](R r) { r.Clock(); }},
    {"DEV_MEMORY_TEMP", [](R r) { r.state.is_garbled ? r.Steady(0x7ffffff2) : r.Celsius(4); }},
    {"DEV_MEM_CLOCK", [](R r) { r.Steady(3201); }},
    {"DEV_ENC_UTIL", [](R r) { r.Steady(0); }},
    {"DEV_DEC_UTIL", [](R r) { r.Steady(0); }},
    {"DEV_FB_USED", [](R r) { r.Steady(r.state.used_mib); }},
    {"DEV_FB_FREE", [](R r) { r.Steady(kCardMib - r.state.used_mib); }},
    {"DEV_FB_RESERVED", [](R r) { r.Steady(616); }},
    {"DEV_XID_ERRORS", [](R r) { r.Steady(r.state.xid); }},
    {"DEV_PCIE_REPLAY_COUNTER", [](R r) { r.Steady(static_cast<double>(r.state.pcie_replays + r.seed % 7)); }},
    {"DEV_CORRECTABLE_REMAPPED_ROWS", [](R r) { r.Steady(r.seed % 50 == 0 ? 1 : 0); }},
    {"DEV_UNCORRECTABLE_REMAPPED_ROWS", [](R r) { r.Steady(r.state.uncorrected_errors); }},
    {"DEV_ROW_REMAP_FAILURE", [](R r) { r.Steady(0); }},
    {"DEV_CLOCKS_EVENT_REASONS",
     [](R r) { r.Steady(r.state.held_by | (r.IsAtDefaultCap() ? 4 : 0) | (r.state.used_mib == 0 ? 1 : 0)); }},
    {"DEV_POWER_MGMT_LIMIT", [](R r) { r.Steady(r.state.limit_watts); }},
    {"DEV_ECC_DBE_VOL_TOTAL", [](R r) { r.Steady(r.state.uncorrected_errors); }},
    {"DEV_NVLINK_CRC_FLIT_ERROR_COUNT_TOTAL", [](R r) { r.Steady(r.state.nvlink_errors); }},
}};

// With what an H200 reaches.
constexpr std::array<std::pair<std::string_view, double>, 2> kProbed = {
    {{probe::kMemoryReadSeries, 4.5e12}, {probe::kTensorSeries, 9.5e14}}};

TimeRange TimesOf(std::span<const State> states, size_t i) {
  return {states[i].begin_ms, i + 1 < states.size() ? states[i + 1].begin_ms - 1 : kTimeMsMax};
}

}  // namespace

TroubledFleet::TroubledFleet(const StoryOptions& options, int64_t interval_ms, int64_t slow_interval_ms)
    : options_(options), interval_ms_(interval_ms), slow_interval_ms_(slow_interval_ms) {
  if (options.gpus == 0 || options.history.empty() || std::min(interval_ms, slow_interval_ms) <= 0) {
    throw Error(ErrorKind::kBadInput, "a simulated fleet needs GPUs, a history and positive intervals");
  }
  story_ = MakeStory(options);
  for (uint32_t gpu = 0; gpu < options.gpus; ++gpu) {
    const std::vector<State>& states = story_.states[gpu];
    std::map<uint32_t, TimeRange> by_job;
    for (size_t i = 0; i < states.size(); ++i) {
      const TimeRange times = Intersection(TimesOf(states, i), options.history);
      if (!times.empty()) by_job.try_emplace(states[i].job, times).first->second.Include(times);
    }
    for (const auto& [job, times] : by_job) {
      const Job& owner = job == State::kNoJob ? Job() : story_.jobs[job];
      const std::string key = LabelKeyOf(options.seed, gpu,
                                         {{"hpc_job", owner.name},
                                          {"tenant", owner.tenant},
                                          {"region", kRegions[story_.regions[gpu / kGpusPerHost]]}});
      postings_.push_back({gpu, job});
      for (const Field& field : kFieldTable) series_.push_back({"DCGM_FI_" + std::string(field.name), key, times});
    }
  }
  for (const Probes& probes : story_.probes) {
    std::vector<Label> labels = {{"DCGM_FI_DRIVER_VERSION", probes.driver}};
    for (const char* name : {"device", "instance", "job", "pci_bus_id", "region"}) labels.push_back({name, ""});
    const std::string key = LabelKeyOf(options.seed, probes.gpu, labels);
    const TimeRange times = {probes.speeds.times_ms.front(), probes.speeds.times_ms.back()};
    for (const auto& [name, best] : kProbed) series_.push_back({std::string(name), key, times});
  }
}

const Probes& TroubledFleet::ProbesOf(size_t series) const {
  return story_.probes[(series - postings_.size() * kFields) / kProbed.size()];
}

void TroubledFleet::Read(size_t series, TimeRange range, Samples& samples) const {
  if (series < postings_.size() * kFields) return Generate(series, Intersection(range, series_[series].range), samples);
  const double best = std::ranges::find(kProbed, series_[series].metric, [](auto p) { return p.first; })->second;
  const Samples& speeds = ProbesOf(series).speeds;
  samples.Clear();
  for (size_t i = 0; i < speeds.size(); ++i) {
    const int64_t time_ms = speeds.times_ms[i];
    if (range.Overlaps({time_ms, time_ms})) samples.Add(time_ms, std::round(best * speeds.values[i]));
  }
}

int64_t TroubledFleet::SkipGap(size_t series, int64_t from_ms) const {
  if (series < postings_.size() * kFields) return from_ms;
  const std::vector<int64_t>& times_ms = ProbesOf(series).speeds.times_ms;
  const auto next = std::ranges::lower_bound(times_ms, from_ms);
  return next == times_ms.end() ? from_ms : *next;
}

void TroubledFleet::Generate(size_t series, TimeRange range, Samples& samples) const {
  samples.Clear();
  const auto [gpu, job] = postings_[series / kFields];
  const std::vector<State>& states = story_.states[gpu];
  const int64_t interval_ms = series % kFields < kFastFields ? interval_ms_ : slow_interval_ms_;
  const int64_t phase_ms = Uniform(Draw(options_.seed, gpu / kGpusPerHost), 0, slow_interval_ms_ - 1);
  const auto read = [&](const State& state, int64_t first_ms, std::span<double> values) {
    const int64_t since_ms = std::max(state.begin_ms, options_.history.min_ms);
    kFieldTable[series % kFields].read({state, Draw(~options_.seed, gpu), since_ms, first_ms, interval_ms, values});
  };

  size_t i = std::ranges::upper_bound(states, range.min_ms, {}, &State::begin_ms) - states.begin() - 1;
  for (; i < states.size() && states[i].begin_ms <= range.max_ms; ++i) {
    const TimeRange times = Intersection(TimesOf(states, i), range);
    if (times.empty()) continue;
    int64_t time_ms = (FloorDiv(times.min_ms - 1 - phase_ms, interval_ms) + 1) * interval_ms + phase_ms;
    if (states[i].job != job || states[i].is_absent || time_ms > times.max_ms) continue;
    const size_t first = samples.size();
    samples.Resize(first + (times.max_ms - time_ms) / interval_ms + 1);
    const std::span<double> values = std::span(samples.values).subspan(first);
    size_t live = i;
    while (states[live].is_frozen) --live;
    if (live == i) {
      read(states[i], time_ms, values);
    } else {
      read(states[live], states[live + 1].begin_ms, values.first(1));
      std::ranges::fill(values, double{values[0]});
    }
    for (int64_t& sample_ms : std::span(samples.times_ms).subspan(first)) sample_ms = time_ms, time_ms += interval_ms;
  }
}

void TroubledFleet::Feed(TimeRange range, Sink& sink) const {
  constexpr size_t kSamplesPerBatch = 1 << 17;
  Batch batch;
  Samples samples;
  const auto flush = [&] {
    if (batch.events() > 0) sink.Write(batch);
    batch.Clear();
    for (size_t field = 0; field < kFields; ++field) batch.metrics.Add(series_[field].metric);
  };
  flush();
  for (size_t first = 0; first < postings_.size() * kFields; first += kFields) {
    if (series_[first].range.max_ms < options_.history.max_ms) continue;
    const uint32_t labels = batch.label_keys.Add(series_[first].label_key);
    for (uint32_t field = 0; field < kFields; ++field) {
      Generate(first + field, range, samples);
      for (size_t i = 0; i < samples.size(); ++i) {
        batch.AddField(field, samples.values[i]);
        batch.EndEvent(labels, samples.times_ms[i]);
      }
    }
    if (batch.samples() >= kSamplesPerBatch) flush();
  }
  flush();
}

}  // namespace kiln::sim
