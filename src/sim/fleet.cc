#include "sim/fleet.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

#include "base/error.h"
#include "model/labels.h"
#include "sim/card.h"
#include "sim/random.h"

namespace kiln::sim {
namespace {

constexpr size_t kHostsPerJob = 4;
// Groups of hosts beyond this many share schedules, each from its own offset.
constexpr size_t kSchedulesMax = 128;
constexpr int64_t kUptimeMs = 30 * kDayMs;  // At the start of the history.
constexpr size_t kBatchSamples = 1 << 17;
constexpr size_t kBatchGpus = 4096;

enum class Stream : uint64_t { kSchedule, kOffset, kHost, kCard, kUuid };

uint64_t SeedOf(uint64_t seed, Stream stream, size_t index) {
  return Draw(Draw(seed, static_cast<uint64_t>(stream)), index);
}

// The hosts of a group lie in one region and run the same jobs.
size_t GroupOf(size_t host) {
  return host / (kRegions.size() * kHostsPerJob) * kRegions.size() + host % kRegions.size();
}

// When one host is scraped.
class ScrapeClock {
 public:
  ScrapeClock(const FleetOptions& options, size_t host)
      : seed_(SeedOf(options.seed, Stream::kHost, host)),
        interval_ms_(options.interval_ms),
        jitter_ms_(options.jitter_ms),
        phase_ms_(Uniform(seed_, 0, interval_ms_ - 1)) {}

  int64_t TimeOf(int64_t tick) const {
    const int64_t due_ms = tick * interval_ms_ + phase_ms_;
    return jitter_ms_ == 0 ? due_ms : due_ms + Uniform(Draw(seed_, tick), -jitter_ms_, jitter_ms_);
  }

  int64_t FirstTickFrom(int64_t time_ms) const {
    int64_t tick = FloorDiv(time_ms - phase_ms_ - jitter_ms_, interval_ms_);
    while (TimeOf(tick) < time_ms) ++tick;
    return tick;
  }

 private:
  uint64_t seed_;
  int64_t interval_ms_;
  int64_t jitter_ms_;
  int64_t phase_ms_;
};

void Check(const FleetOptions& options) {
  const auto require = [](bool condition, const char* need) {
    if (!condition) throw Error(ErrorKind::kBadInput, fmt::format("a simulated fleet needs {}", need));
  };
  require(options.gpus > 0, "at least one GPU");
  require(!options.metrics.empty() &&
              std::set(options.metrics.begin(), options.metrics.end()).size() == options.metrics.size(),
          "some metrics, each listed once");
  require(options.interval_ms > 0 && options.interval_ms <= kDayMs, "an interval from 1ms to 1d");
  require(options.jitter_ms >= 0 && options.jitter_ms <= (options.interval_ms - 1) / 2,
          "a jitter under half its interval");
}

}  // namespace

std::string HostName(size_t host) { return fmt::format("gpu-node-{:05}", host); }

std::string LabelKeyOf(uint64_t seed, size_t gpu, std::vector<Label> labels) {
  const size_t host = gpu / kGpusPerHost;
  const size_t slot = gpu % kGpusPerHost;
  const uint64_t high = SeedOf(seed, Stream::kUuid, gpu);
  const uint64_t low = Draw(high, 0);
  const std::string uuid = fmt::format("GPU-{:08x}-{:04x}-{:04x}-{:04x}-{:012x}", high >> 32, (high >> 16) & 0xffff,
                                       high & 0xffff, low >> 48, low & 0xffff'ffff'ffff);
  const std::string host_name = HostName(host);
  const std::string index = std::to_string(slot);
  const std::string device = "nvidia" + index;
  const std::string instance = host_name + ":9400";
  const std::string bus = fmt::format("00000000:{:02X}:00.0", 0x19 + 0x1b * slot);
  const std::array<Label, 10> usual = {{
      {"DCGM_FI_DRIVER_VERSION", "580.65.06"},
      {"Hostname", host_name},
      {"UUID", uuid},
      {"device", device},
      {"gpu", index},
      {"instance", instance},
      {"job", "dcgm-exporter"},
      {"modelName", "NVIDIA H200"},
      {"pci_bus_id", bus},
      {"region", kRegions[host % kRegions.size()]},
  }};
  for (const Label& label : usual) {
    if (std::ranges::count(labels, label.name, &Label::name) == 0) labels.push_back(label);
  }
  std::string key;
  AppendLabelKey(labels, key);
  return key;
}

Fleet::Fleet(FleetOptions options) : options_(std::move(options)) {
  Check(options_);
  const size_t groups = CeilDiv(options_.gpus, kGpusPerHost * kHostsPerJob * kRegions.size()) * kRegions.size();
  for (size_t i = 0; i < std::min(groups, kSchedulesMax); ++i) {
    schedules_.emplace_back(SeedOf(options_.seed, Stream::kSchedule, i));
  }

  series_.resize(options_.metrics.size() * options_.gpus);
  for (size_t gpu = 0; gpu < options_.gpus; ++gpu) {
    const std::string key = LabelKeyOf(options_.seed, gpu);
    for (size_t m = 0; m < options_.metrics.size(); ++m) {
      series_[m * options_.gpus + gpu] = {std::string(MetricName(options_.metrics[m])), key, options_.history};
    }
  }
}

void Fleet::Read(size_t series, TimeRange range, Samples& samples) const {
  const TimeRange held = options_.history;
  Generate(series, Intersection(range, held), samples);
}

void Fleet::Generate(size_t series, TimeRange range, Samples& samples) const {
  if (range.empty()) return samples.Clear();
  const size_t gpu = series % options_.gpus;
  const size_t host = gpu / kGpusPerHost;

  const ScrapeClock clock(options_, host);
  const int64_t first_tick = clock.FirstTickFrom(range.min_ms);
  samples.Resize(clock.FirstTickFrom(range.max_ms + 1) - first_tick);
  int64_t tick = first_tick;
  for (int64_t& time_ms : samples.times_ms) time_ms = clock.TimeOf(tick++);

  const size_t group = GroupOf(host);
  const Schedule& schedule = schedules_[group % schedules_.size()];
  const int64_t offset_ms = Uniform(SeedOf(options_.seed, Stream::kOffset, group), 0, schedule.length_ms());
  const int64_t boot_ms = options_.history.empty() ? 0 : options_.history.min_ms - kUptimeMs;
  const Card card(SeedOf(options_.seed, Stream::kCard, gpu), schedule, offset_ms, options_.interval_ms, boot_ms);
  card.Read(options_.metrics[series / options_.gpus], first_tick, samples.values);
}

void Fleet::Feed(TimeRange range, size_t gpu_begin, size_t gpu_end, Sink& sink) const {
  if (gpu_begin >= gpu_end) return;
  const size_t metrics = options_.metrics.size();
  const size_t ticks = std::max<size_t>(1, kBatchSamples / ((gpu_end - gpu_begin) * metrics));
  const int64_t slice_ms = static_cast<int64_t>(ticks) * options_.interval_ms;
  std::vector<Samples> columns(metrics);
  Batch batch;

  const auto add_gpu = [&](size_t gpu, TimeRange slice) {
    for (size_t m = 0; m < metrics; ++m) Generate(m * options_.gpus + gpu, slice, columns[m]);
    if (columns[0].empty()) return;
    const uint32_t labels = batch.label_keys.Add(series_[gpu].label_key);
    for (size_t i = 0; i < columns[0].size(); ++i) {
      for (uint32_t m = 0; m < metrics; ++m) batch.AddField(m, columns[m].values[i]);
      batch.EndEvent(labels, columns[0].times_ms[i]);
    }
  };

  for (int64_t from_ms = range.min_ms; from_ms <= range.max_ms; from_ms += slice_ms) {
    const TimeRange slice = {from_ms, std::min(from_ms + slice_ms - 1, range.max_ms)};
    for (size_t first = gpu_begin; first < gpu_end; first += kBatchGpus) {
      batch.Clear();
      for (const Metric metric : options_.metrics) batch.metrics.Add(MetricName(metric));
      for (size_t gpu = first; gpu < std::min(first + kBatchGpus, gpu_end); ++gpu) add_gpu(gpu, slice);
      if (batch.events() > 0) sink.Write(batch);
    }
  }
}

}  // namespace kiln::sim
