#include "agent/pusher.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <random>
#include <utility>
#include <vector>

#include "base/error.h"
#include "ingest/remote_write_sink.h"

namespace kiln::agent {
namespace {

constexpr size_t kGatheredSamplesMax = 200'000;
constexpr int64_t kFlushMsMax = 5 * kSecondMs;
constexpr int64_t kFirstPauseMs = 250;
// Such a request stays below Kafka's usual limit of a megabyte, even where every sample is a series of its own.
constexpr size_t kParcelSamplesMax = 4096;

void AppendEvents(const Batch& from, size_t first, size_t end, Batch& to) {
  for (size_t event = first; event < end; ++event) {
    for (size_t field = event == 0 ? 0 : from.event_ends[event - 1]; field < from.event_ends[event]; ++field) {
      to.AddField(to.metrics.Add(from.metrics[from.field_metrics[field]]), from.field_values[field]);
    }
    to.EndEvent(to.label_keys.Add(from.label_keys[from.event_labels[event]]), from.event_times_ms[event]);
  }
}

std::vector<Parcel> ParcelsOf(const Batch& batch) {
  std::vector<Parcel> parcels;
  Batch part;
  ingest::RemoteWriteSink encoder(
      [&](std::string_view body) { parcels.push_back({std::string(body), part.samples()}); }, SIZE_MAX);
  for (size_t event = 0; event < batch.events(); ++event) {
    AppendEvents(batch, event, event + 1, part);
    if (part.samples() < kParcelSamplesMax && event + 1 < batch.events()) continue;
    encoder.Write(part);
    part.Clear();
  }
  return parcels;
}

}  // namespace

Pusher::Pusher(Destination& destination, Spool& spool, PusherOptions options)
    : destination_(destination), spool_(spool), options_(options), spool_has_parcels_(spool.status().parcels > 0) {
  sender_ = std::jthread([this](const std::stop_token& stop) { SendAll(stop); });
  flusher_ = std::jthread([this](const std::stop_token& stop) {
    std::condition_variable_any timer;
    Lock lock(mutex_);
    for (;;) {
      const std::chrono::milliseconds wait(std::max(options_.flush_ms, std::min(2 * answer_ms_, kFlushMsMax)));
      if (timer.wait_for(lock, stop, wait, [&] { return stop.stop_requested(); })) return;
      SpoolLiveParcels(lock);
      Flush(lock);
    }
  });
}

void Pusher::Write(const Batch& batch) {
  const std::lock_guard lock(mutex_);
  if (gathered_.samples() > kGatheredSamplesMax)
    throw Error(ErrorKind::kUnavailable, "the spool's disk does not answer");
  AppendEvents(batch, 0, batch.events(), gathered_);
}

void Pusher::SpoolLiveParcels(Lock& lock) {
  if (live_.empty()) return;
  const auto parcels = std::exchange(live_, {});
  lock.unlock();
  for (const auto& parcel : parcels) spool_.Add(*parcel);
  lock.lock();
  spool_has_parcels_ = true;
  changed_.notify_all();
}

void Pusher::Flush(Lock& lock) {
  if (gathered_.events() == 0) return;
  const Batch batch = std::exchange(gathered_, {});
  const bool is_long_catch_up = answering_ && answering_->Seconds() >= Seconds(options_.catch_up_ms);
  const bool goes_live = !has_failed_ && (!spool_has_parcels_ || is_long_catch_up);
  lock.unlock();
  std::vector<Parcel> parcels = ParcelsOf(batch);
  if (!goes_live) {
    for (Parcel& parcel : parcels) spool_.Add(std::move(parcel));
    parcels.clear();
  }
  lock.lock();
  for (Parcel& parcel : parcels) live_.push_back(std::make_shared<const Parcel>(std::move(parcel)));
  spool_has_parcels_ |= !goes_live;
  changed_.notify_all();
}

// False if the attempt failed.
bool Pusher::SendOne(Lock& lock, const std::stop_token& stop) {
  const std::shared_ptr<const Parcel> live = live_.empty() ? nullptr : live_.front();
  lock.unlock();
  const std::optional<Spool::Item> spooled = live ? std::nullopt : spool_.Oldest();
  const Parcel* parcel = live ? live.get() : spooled ? &spooled->parcel : nullptr;
  const Stopwatch sending;
  const Destination::Answer answer = parcel ? destination_.Send(parcel->body, stop) : Destination::Answer();
  const bool is_refused = answer.outcome == Destination::Outcome::kRefused;
  const bool is_settled = is_refused || answer.outcome == Destination::Outcome::kTaken;
  if (spooled && is_settled) spool_.Remove(spooled->number);
  // Or one request that the server cannot bear would hold all others up.
  if (spooled && answer.outcome == Destination::Outcome::kFailed) spool_.MoveToBack(spooled->number);
  const bool spool_seems_empty = !live && spool_.status().parcels == 0;
  lock.lock();
  // Flush may have added one since, and only then is it worth waiting for the spool under the lock.
  if (spool_seems_empty) spool_has_parcels_ = spool_.status().parcels > 0;
  changed_.notify_all();
  if (parcel == nullptr) return true;

  if (!is_settled) {
    if (!stop.stop_requested()) {
      away_warning_.Log(fmt::format("cannot send to {}: {}; samples are spooled", destination_.name(), answer.cause));
    }
    answering_.reset();
    has_failed_ = true;
    return false;
  }
  if (is_refused) refusal_warning_.Log(fmt::format("{} refused samples: {}", destination_.name(), answer.cause));
  if (std::exchange(has_failed_, false)) LogInfo(destination_.name() + " answers again");
  if (!answering_) answering_.emplace();
  answer_ms_ = static_cast<int64_t>(sending.Seconds() * kSecondMs);
  (is_refused ? totals_.refused_samples : totals_.sent_samples) += parcel->samples;
  if (live && !live_.empty() && live_.front() == live) live_.pop_front();
  return true;
}

void Pusher::SendAll(const std::stop_token& stop) {
  std::minstd_rand random(std::random_device{}());
  int64_t pause_ms = 0;
  Lock lock(mutex_);
  while (changed_.wait(lock, stop, [&] { return HasWork(); }) && !stop.stop_requested()) {
    const bool was_stopping = is_stopping_;
    if (SendOne(lock, stop)) {
      pause_ms = 0;
      continue;
    }
    if (was_stopping) break;
    // Not all agents of a fleet come back at once.
    pause_ms = std::min(std::max(2 * pause_ms, kFirstPauseMs), options_.pause_ms_max);
    const std::chrono::milliseconds pause(std::uniform_int_distribution(pause_ms / 2, pause_ms)(random));
    changed_.wait_for(lock, stop, pause, [&] { return is_stopping_; });
  }
  has_given_up_ = true;
  changed_.notify_all();
}

bool Pusher::Stop() {
  if (!flusher_.joinable()) return spool_.status().parcels == 0;
  flusher_ = {};
  Lock lock(mutex_);
  Flush(lock);
  is_stopping_ = true;
  changed_.notify_all();
  changed_.wait_for(lock, std::chrono::milliseconds(options_.stop_ms), [&] { return has_given_up_ || !HasWork(); });
  lock.unlock();
  sender_ = {};
  lock.lock();
  SpoolLiveParcels(lock);
  return spool_.status().parcels == 0;
}

Pusher::Totals Pusher::totals() const {
  const std::lock_guard lock(mutex_);
  return totals_;
}

}  // namespace kiln::agent
