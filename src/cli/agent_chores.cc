#include "cli/agent_chores.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <fmt/format.h>

#include <algorithm>
#include <condition_variable>
#include <iterator>
#include <map>
#include <mutex>

#include "base/error.h"
#include "base/log.h"
#include "base/process.h"
#include "base/time.h"
#include "catalogue/signals.h"
#include "cli/card_flags.h"
#include "cli/probe_results.h"
#include "model/labels.h"
#include "probe/schedule.h"

namespace kiln::cli {
namespace {

constexpr int64_t kLooksInSpanMin = 20;
constexpr int64_t kLookMsMin = 50;
constexpr int64_t kProbePatienceMs = 2 * kMinuteMs;
constexpr double kContextMibMin = 256;  // What a process holds that a container hides from NVML's list.

struct SeenCard {
  std::string uuid;
  power::Readings readings;  // Of the whole card; empty unless it answers.
};

std::map<unsigned, SeenCard> SeeCards(const agent::Sampler& sampler) {
  const Batch batch = sampler.Latest();
  std::map<unsigned, SeenCard> cards;
  for (size_t event = 0, field = 0; event < batch.events(); field = batch.event_ends[event++]) {
    std::map<std::string_view, std::string_view> labels;
    ForEachLabel(batch.label_keys[batch.event_labels[event]], [&](Label label) { labels[label.name] = label.value; });
    unsigned index = 0;
    if (labels.contains(catalogue::kInstanceLabel) || !absl::SimpleAtoi(labels[catalogue::kGpuLabel], &index)) continue;
    SeenCard& card = cards[index];
    card.uuid = labels[catalogue::kUuidLabel];
    for (; field < batch.event_ends[event]; ++field) {
      card.readings.emplace(batch.metrics[batch.field_metrics[field]], batch.field_values[field]);
    }
  }
  for (auto& [index, card] : cards) {
    if (card.readings[std::string(catalogue::kUpMetric)] != 1) card.readings.clear();
  }
  return cards;
}

// False once a stop is requested.
bool Rest(const std::stop_token& stop, int64_t time_ms) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, std::chrono::milliseconds(time_ms), [] { return false; });
  return !stop.stop_requested();
}

int64_t LookMsFor(int64_t span_ms) { return std::clamp(span_ms / kLooksInSpanMin, kLookMsMin, kSecondMs); }

// A card with MIG has neither reading, and so never looks idle.
bool LooksIdle(const power::Readings& readings) {
  const auto percent = readings.find("DCGM_FI_DEV_GPU_UTIL");
  const auto used_mib = readings.find("DCGM_FI_DEV_FB_USED");
  return percent != readings.end() && percent->second == 0 && used_mib != readings.end() &&
         used_mib->second < kContextMibMin && !readings.contains(catalogue::kProcessMemoryMetric);
}

// Asked anew, since the sampler's list may be seconds old.
bool HasNoProcess(const gpu::Nvml& nvml, unsigned index) {
  unsigned count = 0;
  const nvmlReturn_t status = nvml.get_compute_processes(nvml.Card(index), &count, nullptr);
  if (status != NVML_ERROR_INSUFFICIENT_SIZE) nvml.Check(status, "tell whether a process uses it");
  return status == NVML_SUCCESS && count == 0;
}

// In a child, so that the agent holds no CUDA context, and outlives whatever the card does to the probe.
std::vector<Measured> ProbeInChild(const std::string& uuid, const std::stop_token& stop) {
  ChildProcess child({"/proc/self/exe", "probe", "--gpu", uuid, "--format", "json"},
                     {.environment = {"CUDA_VISIBLE_DEVICES=" + uuid}});
  for (const Stopwatch stopwatch; child.Running();) {
    if (!Rest(stop, kLookMsMin)) return {};
    if (stopwatch.Seconds() > Seconds(kProbePatienceMs)) {
      throw Error(ErrorKind::kTimeout, "it did not end within " + FormatDuration(kProbePatienceMs));
    }
  }
  if (child.Wait() == 0) return ReadProbeJson(child.Output());
  const std::string errors = child.Errors();
  const std::vector<std::string_view> lines = absl::StrSplit(errors, '\n', absl::SkipEmpty());
  throw Error(ErrorKind::kUnavailable, lines.empty() ? fmt::format("it ended with status {}", child.Wait())
                                                     : std::string(absl::StripPrefix(lines.back(), "kiln: ")));
}

class Prober {
 public:
  Prober(const ChoreOptions& options, std::shared_ptr<const gpu::Nvml> nvml, agent::LabelMap labels,
         const agent::Sampler& sampler, Sink& sink)
      : schedule_(*options.probe_period_ms, options.probe_idle_ms),
        look_ms_(LookMsFor(options.probe_idle_ms)),
        nvml_(std::move(nvml)),
        labels_(std::move(labels)),
        sampler_(sampler),
        sink_(sink) {}

  // One card at a time, as neighbours share a bus.
  void operator()(const std::stop_token& stop) {
    while (Rest(stop, look_ms_)) {
      std::optional<std::pair<unsigned, std::string>> due;
      for (const auto& [index, card] : SeeCards(sampler_)) {
        if (schedule_.IsDue(card.uuid, LooksIdle(card.readings), Env::System().NowMs())) due.emplace(index, card.uuid);
      }
      if (!due) continue;
      const auto& [index, uuid] = *due;
      try {
        if (!ProbeIfAlone(index, uuid, stop)) {
          schedule_.Postpone(uuid);
          continue;
        }
      } catch (const std::exception& error) {
        LogWarning(fmt::format("the probe of GPU {} failed: {}", index, error.what()));
      }
      schedule_.Done(uuid, Env::System().NowMs());
    }
  }

 private:
  // Results that a job may have lowered would pass for a regression.
  bool ProbeIfAlone(unsigned index, const std::string& uuid, const std::stop_token& stop) {
    if (!HasNoProcess(*nvml_, index)) return false;
    std::vector<Measured> results = ProbeInChild(uuid, stop);
    if (results.empty()) return false;
    if (!HasNoProcess(*nvml_, index)) {
      LogInfo(fmt::format("a process came to GPU {} during its probe, whose results are dropped", index));
      return false;
    }
    Measured& measured = results.front();
    for (const auto& [name, value] : labels_) measured.labels[name] = value;
    sink_.Write(measured.ToBatch());
    LogInfo(fmt::format("probed GPU {}", index));
    return true;
  }

  probe::Schedule schedule_;
  int64_t look_ms_;
  std::shared_ptr<const gpu::Nvml> nvml_;
  agent::LabelMap labels_;
  const agent::Sampler& sampler_;
  Sink& sink_;
};

}  // namespace

std::vector<Flag> ChoreFlags() {
  std::vector<Flag> flags = {
      {"probe-every", "DURATION", "Runs `kiln probe` on each card this often, when it is idle; by default never"},
      {"probe-idle", "DURATION", "How long a card must have had no process and no work before a probe", "5m"},
      {"power-follow", "", "Sets each card's cap and clock as `kiln power` would advise, until the agent ends"},
      {"power-window", "DURATION", "The history that --power-follow goes by", "10m"},
  };
  std::ranges::move(PowerFlags(), std::back_inserter(flags));
  return flags;
}

ChoreOptions::ChoreOptions(const Arguments& arguments)
    : probe_period_ms(arguments.PositiveDuration("probe-every")), probe_idle_ms(*arguments.Duration("probe-idle")) {
  const int64_t window_ms = *arguments.Duration("power-window");
  if (window_ms < kLooksInSpanMin * kLookMsMin) arguments.Reject("power-window", "1s or more");
  if (arguments.IsOn("power-follow")) power = {*arguments.Text("power-state"), FloorsOf(arguments), window_ms};
}

AgentChores::AgentChores(const ChoreOptions& options, const std::shared_ptr<const gpu::Nvml>& nvml,
                         const agent::LabelMap& labels, const agent::Sampler& sampler, Sink& sink) {
  if (options.power) {
    following_ = std::jthread([follower = std::make_unique<power::Follower>(nvml, Env::System(), *options.power),
                               look_ms = LookMsFor(options.power->window_ms), &sampler](const std::stop_token& stop) {
      for (const Stopwatch stopwatch; Rest(stop, look_ms);) {
        const auto now_ms = static_cast<int64_t>(stopwatch.Seconds() * kSecondMs);
        for (const auto& [index, card] : SeeCards(sampler)) follower->Observe(index, card.readings, now_ms);
      }
    });
  }
  if (options.probe_period_ms) probing_ = std::jthread(Prober(options, nvml, labels, sampler, sink));
}

}  // namespace kiln::cli
