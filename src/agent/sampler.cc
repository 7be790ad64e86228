#include "agent/sampler.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <numeric>
#include <thread>
#include <utility>

#include "agent/card_reader.h"
#include "agent/card_series.h"
#include "agent/xid_listener.h"
#include "base/env.h"
#include "base/log.h"
#include "base/time.h"
#include "catalogue/signals.h"
#include "ingest/exposition.h"
#include "ingest/text.h"

namespace kiln::agent {
namespace {

using std::chrono::milliseconds;

constexpr size_t kWaitingReportsMax = 600;  // For each card, while the sink holds the collector up.
constexpr milliseconds kXidWait{200};
constexpr milliseconds kXidRetryWait{2000};
constexpr milliseconds kLastReportWait{500};

}  // namespace

// What the threads of a sampler share. A card's threads may be stuck in NVML for good, so they are never joined, and
// keep this alive.
struct Station {
  struct Card {
    unsigned index = 0;
    nvmlDevice_t handle = nullptr;
    CardSeries series;
    std::deque<CardReport> reports;
    int64_t reported_ms = 0;           // The time of the last report.
    std::optional<Stopwatch> reading;  // While its thread is in NVML.
    bool is_stuck = false;
    int threads = 2;  // That have not ended.
  };

  // The next multiple of the interval after `last_ms`, once it has come; or the present one, if that is later. Empty on
  // a stop.
  std::optional<int64_t> AwaitInterval(std::unique_lock<std::mutex>& lock, int64_t last_ms) {
    while (!is_stopping) {
      const int64_t now_ms = Env::System().NowMs();
      const int64_t start_ms = IntervalOf(now_ms);
      if (start_ms != last_ms) return start_ms;
      stopping.wait_for(lock, milliseconds(start_ms + options.interval_ms - now_ms));
    }
    return std::nullopt;
  }
  int64_t IntervalOf(int64_t time_ms) const { return time_ms - time_ms % options.interval_ms; }

  const std::shared_ptr<const gpu::Nvml> nvml;
  const SamplerOptions options;
  const int64_t start_ms = Env::System().NowMs();

  std::mutex mutex;
  std::condition_variable stopping;
  std::condition_variable reported;
  bool is_stopping = false;
  std::deque<Card> cards;
};

namespace {

void ReadCard(Station& station, Station::Card& card) {
  CardReader reader(*station.nvml, card.index, station.options);
  std::unique_lock lock(station.mutex);
  for (std::optional<int64_t> time_ms = station.IntervalOf(station.start_ms);
       (time_ms = station.AwaitInterval(lock, *time_ms));) {
    card.reading.emplace();
    lock.unlock();
    if (reader.Identify()) {
      const std::lock_guard labelling(station.mutex);
      card.series.SetLabels(reader.labels());
    }
    CardReport report = reader.Read(*time_ms);
    lock.lock();
    card.reading.reset();
    // What a stuck card says at last belongs to no known time, and the next interval may be reported as stuck already.
    if (!std::exchange(card.is_stuck, false) && *time_ms != card.reported_ms &&
        card.reports.size() < kWaitingReportsMax) {
      card.reports.push_back(std::move(report));
      card.reported_ms = *time_ms;
    }
    station.reported.notify_one();
  }
}

// Apart from ReadCard, since an XID often tells why a card is stuck.
void ListenForXids(Station& station, Station::Card& card) {
  XidListener listener(*station.nvml, card.index);
  for (bool is_first = true;; is_first = false) {
    const nvmlReturn_t status = listener.Subscribe();
    if (status != NVML_SUCCESS && is_first) {
      LogWarning(fmt::format("GPU {}: cannot listen for XIDs: {}", card.index, station.nvml->Describe(status)));
    }
    if (status == NVML_SUCCESS) {
      const std::lock_guard lock(station.mutex);
      card.handle = listener.card();
      card.series.BeginXids();
    }
    const auto pause_end = std::chrono::steady_clock::now() + (status == NVML_SUCCESS ? kXidWait / 5 : kXidRetryWait);
    const std::optional<nvmlEventData_t> event = listener.Wait(kXidWait);
    std::unique_lock lock(station.mutex);
    if (event) {
      const auto named = std::ranges::find(station.cards, event->device, &Station::Card::handle);
      (named == station.cards.end() || event->device == nullptr ? card : *named).series.AddXid(event->eventData);
    } else {
      station.stopping.wait_until(lock, pause_end, [&] { return station.is_stopping; });
    }
    if (station.is_stopping) return;
  }
}

}  // namespace

class Sampler::Collector {
 public:
  Collector(std::shared_ptr<const gpu::Nvml> nvml, SamplerOptions options, Sink* sink)
      : station_(new Station{std::move(nvml), std::move(options)}), sink_(sink) {
    for (const unsigned index : station_->options.cards) {
      station_->cards.emplace_back(index).series.SetLabels(
          CardReader(*station_->nvml, index, station_->options).labels());
    }
    for (Station::Card& card : station_->cards) {
      for (const auto work : {ListenForXids, ReadCard}) {
        std::thread([station = station_, &card, work] {
          work(*station, card);
          const std::lock_guard lock(station->mutex);
          --card.threads;
          station->reported.notify_one();
        }).detach();
      }
    }
    thread_ = std::thread([this] { Run(); });
  }

  const LatestValues& latest() const { return latest_; }

  void Stop() {
    {
      const std::lock_guard lock(station_->mutex);
      station_->is_stopping = true;
    }
    station_->stopping.notify_all();
    station_->reported.notify_all();
    std::call_once(joined_, [this] { thread_.join(); });
  }

 private:
  void Run() {
    Station& station = *station_;
    const auto all_that_answer = [&](const auto& condition) {
      return std::ranges::all_of(station.cards, [&](const auto& card) { return card.is_stuck || condition(card); });
    };
    const milliseconds patience(std::min(station.options.interval_ms * 4 / 5, station.options.stuck_ms + 1));
    std::unique_lock lock(station.mutex);
    for (std::optional<int64_t> time_ms = station.IntervalOf(station.start_ms);
         (time_ms = station.AwaitInterval(lock, *time_ms));) {
      station.reported.wait_for(lock, patience, [&] {
        return station.is_stopping || all_that_answer([&](const auto& card) { return card.reported_ms == *time_ms; });
      });
      NoteStuckCards(*time_ms);
      GatherReports();
      lock.unlock();
      Write();
      lock.lock();
    }
    // So that the process does not exit under a call of NVML, unless that hangs.
    station.reported.wait_for(lock, kLastReportWait,
                              [&] { return all_that_answer([](const auto& card) { return card.threads == 0; }); });
    GatherReports();
    if (station.options.ends_series_at_stop) {
      const int64_t end_ms = std::max(Env::System().NowMs(), newest_ms_ + 1);
      for (Station::Card& card : station.cards) card.series.End(end_ms, batch_);
    }
    lock.unlock();
    Write();
  }

  void NoteStuckCards(int64_t time_ms) {
    for (Station::Card& card : station_->cards) {
      card.is_stuck = card.reading && card.reading->Seconds() >= Seconds(station_->options.stuck_ms);
      if (card.is_stuck && std::exchange(card.reported_ms, time_ms) != time_ms)
        card.reports.push_back({time_ms, "stuck"});
    }
  }

  // A report that comes late goes out with the next interval's, under its own time.
  void GatherReports() {
    for (Station::Card& card : station_->cards) {
      for (CardReport& report : card.reports) {
        newest_ms_ = std::max(newest_ms_, report.time_ms);
        card.series.Add(std::move(report), station_->options.interval_ms, batch_);
      }
      card.reports.clear();
    }
  }

  void Write() {
    if (batch_.events() == 0) return;
    latest_.Write(batch_);
    try {
      if (sink_ != nullptr) sink_->Write(batch_);
    } catch (const std::exception& error) {
      warning_.Log(fmt::format("the GPUs' readings are lost: {}", error.what()));
    }
    batch_.Clear();
  }

  const std::shared_ptr<Station> station_;
  Sink* const sink_;
  LatestValues latest_;
  Batch batch_;
  int64_t newest_ms_ = 0;
  RareWarning warning_;
  std::once_flag joined_;
  std::thread thread_;
};

LabelMap WithHostname(LabelMap labels) {
  std::array<char, HOST_NAME_MAX + 1> name{};
  if (gethostname(name.data(), HOST_NAME_MAX) == 0 && ingest::IsUtf8(name.data())) {
    labels.emplace(catalogue::kHostLabel, name.data());
  }
  return labels;
}

void CheckLabels(const SamplerOptions& options) {
  using namespace catalogue;
  constexpr std::array kOwn = {kGpuLabel,    kUuidLabel,     kBusLabel,     kDeviceLabel, kModelLabel,
                               kDriverLabel, kInstanceLabel, kProfileLabel, kXidLabel,    kReasonLabel};
  constexpr std::array kOwners = {kJobLabel,       kPodLabel, kPodUidLabel, kNamespaceLabel,
                                  kContainerLabel, kPidLabel, kProcessLabel};
  for (const auto& [name, value] : options.labels) {
    const auto refuse = [&](std::string_view why) {
      throw Error(ErrorKind::kBadInput, fmt::format("the label {} {}", ingest::Excerpt(name), why));
    };
    if (!ingest::IsLegacyName(name, false) || name.starts_with("__")) {
      refuse("needs a name of letters, digits and _, with no digit or __ in front");
    }
    if (!ingest::IsUtf8(value)) refuse("has a value that is not UTF-8");
    if (std::ranges::count(kOwn, name) > 0 || (options.finds_owners && std::ranges::count(kOwners, name) > 0)) {
      refuse("is one that the GPUs' series have already");
    }
  }
}

Sampler::Sampler(std::shared_ptr<const gpu::Nvml> nvml, SamplerOptions options, Sink* sink) {
  KILN_CHECK(options.interval_ms > 0);
  CheckLabels(options);
  options.labels = WithHostname(std::move(options.labels));
  if (options.cards.empty()) {
    options.cards.resize(nvml->CardCount());
    std::iota(options.cards.begin(), options.cards.end(), 0);
  }
  if (options.cards.empty()) throw Error(ErrorKind::kUnavailable, "the NVIDIA driver finds no GPU");
  collector_ = std::make_unique<Collector>(std::move(nvml), std::move(options), sink);
}

Sampler::~Sampler() { Stop(); }
Batch Sampler::Latest() const { return collector_->latest().Get(); }
void Sampler::Stop() { collector_->Stop(); }

}  // namespace kiln::agent
