#include "storage/maintainer.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <utility>

#include "base/log.h"
#include "storage/commons.h"
#include "storage/window.h"

namespace kiln::storage {
namespace {

// With the index, and the room that writers get during a seal, this keeps a series under 4 KiB.
constexpr uint64_t kHeadBytesPerSeries = 2048;
constexpr double kStallPressure = 1.4;
// Far below what an arena's offsets can address.
constexpr uint64_t kPartitionHeadBytesMax = uint64_t{8} << 30;
constexpr int64_t kTieringIntervalMs = kMinuteMs;
constexpr std::chrono::seconds kCheckInterval(5);

}  // namespace

Maintainer::Maintainer(const Options& options, Journal& journal, Archive& archive)
    : options_(options), journal_(journal), archive_(archive), next_timed_seal_ms_(options.env->NowMs() + kWindowMs) {
  if (!options.read_only && options.works_in_background) thread_ = std::thread([this] { Run(); });
}

Maintainer::~Maintainer() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  if (thread_.joinable()) thread_.join();
}

double Maintainer::HeadPressure(const Journal::Load& load) const {
  uint64_t bytes = 0;
  uint64_t series = 0;
  for (const Head::Usage& usage : load.partitions) {
    bytes += usage.bytes + usage.frozen_bytes;
    series += usage.active_series;
  }
  const uint64_t allowed =
      std::max({ShareOf(options_, options_.head_bytes_min), series * kHeadBytesPerSeries, uint64_t{1}});
  return static_cast<double>(bytes) /
         static_cast<double>(std::min(allowed, kPartitionHeadBytesMax * load.partitions.size()));
}

double Maintainer::Pressure(const Journal::Load& load) const {
  return std::max(HeadPressure(load),
                  static_cast<double>(load.log_bytes) / static_cast<double>(options_.log_bytes_max));
}

void Maintainer::AwaitRoom() {
  if (Pressure(journal_.load()) < 1) return;
  if (!options_.works_in_background) TrySettle();
  std::unique_lock lock(mutex_);
  while (true) {
    // After a failure the thread keeps its own pace, so that a full disk is not tried again for every write.
    if (failure_.empty() && !std::exchange(wanted_, true)) changed_.notify_all();
    if (Pressure(journal_.load()) < kStallPressure) return;
    if (!failure_.empty()) throw Error(ErrorKind::kUnavailable, "the head is full and cannot be sealed: " + failure_);
    if (!options_.works_in_background) return;
    changed_.wait(lock);
  }
}

// One partition at a time, which staggers the seals and keeps each small.
std::optional<uint32_t> Maintainer::PartitionToSeal() {
  const Journal::Load load = journal_.load();
  if (HeadPressure(load) >= 1) {
    const auto largest = std::ranges::max_element(load.partitions, {}, &Head::Usage::bytes);
    if (largest->samples > 0) return largest - load.partitions.begin();
  }
  // Even a quiet partition is sealed once in a window's length, so that its samples reach full chunks.
  const int64_t now_ms = options_.env->NowMs();
  if (now_ms >= next_timed_seal_ms_) {
    next_timed_seal_ms_ = now_ms + kWindowMs / std::ssize(load.partitions);
  } else if (load.log_bytes < options_.log_bytes_max) {
    return std::nullopt;
  }
  const std::vector<uint64_t> positions = archive_.LogPositions();
  return std::ranges::min_element(positions) - positions.begin();
}

void Maintainer::Settle() {
  // Each turn lets go of the archive, so that a flood of writes cannot keep a flush waiting.
  for (bool busy = !options_.read_only; busy && !stopping_;) {
    bool sealed = false;
    WithArchive([&](Archive& archive) {
      std::vector<bool> chosen(archive.LogPositions().size());
      const auto partition = archive.has_unfinished_seal() ? std::nullopt : PartitionToSeal();
      if (partition) chosen[*partition] = true;
      sealed = partition || archive.has_unfinished_seal();
      if (sealed) archive.Seal(chosen);
      busy = sealed || archive.PurgeSome();
    });
    if (sealed) WithArchive([](Archive& archive) { archive.Merge(/*all=*/false); });
  }
  WithArchive([&](Archive& archive) {
    const int64_t now_ms = options_.env->NowMs();
    if (now_ms < next_tiering_ms_) return;
    if (!options_.read_only) {
      archive.Expire(/*exactly=*/false);
      archive.ShedSeries();
    }
    archive.ApplyTierPolicy();
    next_tiering_ms_ = now_ms + kTieringIntervalMs;
  });
}

void Maintainer::WithArchive(const std::function<void(Archive&)>& work) {
  {
    const std::lock_guard lock(archive_mutex_);
    work(archive_);
  }
  NoteOutcome("");
}

void Maintainer::NoteOutcome(std::string failure) {
  const std::lock_guard lock(mutex_);
  failure_ = std::move(failure);
  changed_.notify_all();
}

void Maintainer::TrySettle() {
  try {
    Settle();
  } catch (const std::exception& error) {
    ++failures_;
    LogError(fmt::format("cannot seal or merge, and will try again: {}", error.what()));
    NoteOutcome(error.what());
  }
}

void Maintainer::Run() {
  while (true) {
    {
      std::unique_lock lock(mutex_);
      changed_.wait_for(lock, kCheckInterval, [&] { return wanted_ || stopping_; });
      if (stopping_) return;
      wanted_ = false;
    }
    TrySettle();
  }
}

}  // namespace kiln::storage
