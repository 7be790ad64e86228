#include "cluster/replica/replicas.h"

#include <fmt/format.h>

#include <condition_variable>
#include <map>
#include <mutex>
#include <thread>

#include "base/log.h"
#include "cluster/log/record.h"
#include "cluster/replica/partition.h"
#include "cluster/replica/shared_store.h"
#include "cluster/status_sum.h"

namespace kiln::cluster {

struct Replicas::Parts {
  using Held = std::map<uint32_t, std::shared_ptr<HeldPartition>>;

  Parts(ReplicaOptions options, Log& log) : around(std::move(options), log) {
    objects::RequireCreateIfAbsent(*around.options.shared);
    for (uint32_t partition = 0; partition < log.partitions(); ++partition) left_at_ms[partition] = NowMs();
    reaper = std::thread([this] { Reap(); });
  }

  ~Parts() {
    {
      const std::lock_guard lock(mutex);
      is_ending = true;
      for (const auto& [number, partition] : held) partition->Abandon();
    }
    changed.notify_all();
    reaper.join();
  }

  int64_t NowMs() const { return around.env().NowMs(); }

  Held AllHeld() {
    const std::lock_guard lock(mutex);
    return held;
  }

  std::shared_ptr<HeldPartition> Find(uint32_t partition) {
    const std::lock_guard lock(mutex);
    const auto found = held.find(partition);
    return found == held.end() ? nullptr : found->second;
  }

  // Waits for the threads of lost partitions, and removes the files of those that have not come back.
  void Reap() {
    constexpr std::chrono::seconds kReapInterval(10);
    std::unique_lock lock(mutex);
    while (!is_ending) {
      std::vector<std::shared_ptr<HeldPartition>> ended = std::exchange(lost, {});
      std::vector<uint32_t> forgotten;
      for (const auto& [partition, time_ms] : left_at_ms) {
        if (NowMs() - time_ms >= around.options.grace_ms) forgotten.push_back(partition);
      }
      lock.unlock();
      for (const auto& partition : ended) partition->Join();
      ended.clear();
      for (const uint32_t partition : forgotten) RemoveFilesOf(partition);
      lock.lock();
      changed.wait_for(lock, kReapInterval, [this] { return is_ending || !lost.empty(); });
    }
  }

  void RemoveFilesOf(uint32_t partition) {
    try {
      around.folders.RemoveUnclaimed(partition);
      if (!around.folders.FoldersOf(partition).empty()) return;
      const std::lock_guard lock(mutex);
      left_at_ms.erase(partition);
    } catch (const Error& error) {
      static RareWarning warning;
      warning.Log(fmt::format("the files of partition {} stay for now: {}", partition, error.what()));
    }
  }

  // Empty once the partition shows the flush record at `offset`; else it says what holds that up. Throws if it
  // has failed since it had `failures_before`.
  std::optional<std::string> WhyUnflushed(Shelf& shelf, uint32_t number, int64_t offset, uint64_t failures_before) {
    if (const std::shared_ptr<HeldPartition> partition = Find(number)) {
      if (partition->keeper().flush_done() > offset) return std::nullopt;
      const PartitionStatus status = partition->keeper().status();
      if (status.error.empty()) return "its owners are still at work";
      if (status.state != PartitionState::kStuck && status.failures_total <= failures_before) return status.error;
      throw Error(ErrorKind::kUnavailable, fmt::format("partition {} is not flushed yet: {}", number, status.error));
    }
    shelf.Look();
    if (shelf.newest()->flush_done > offset && shelf.newest()->log_id == around.log.id()) return std::nullopt;
    return "no owner has published it";
  }

  Surroundings around;

  std::mutex mutex;  // Guards the rest.
  std::condition_variable changed;
  Held held;
  std::vector<std::shared_ptr<HeldPartition>> lost;
  std::map<uint32_t, int64_t> left_at_ms;  // Of the partitions that are not held, and may have files.
  bool is_stopped = false;
  bool is_ending = false;

  std::thread reaper;
};

Replicas::Replicas(ReplicaOptions options, Log& log) : parts_(std::make_unique<Parts>(std::move(options), log)) {}

Replicas::~Replicas() = default;

void Replicas::Gain(uint32_t partition) {
  KILN_CHECK(partition < parts_->around.log.partitions());
  const std::lock_guard lock(parts_->mutex);
  if (parts_->is_stopped || parts_->held.contains(partition)) return;
  parts_->around.commons->SetSharers(static_cast<uint32_t>(parts_->held.size() + 1));
  parts_->held.emplace(partition, std::make_shared<HeldPartition>(parts_->around, partition));
  parts_->left_at_ms.erase(partition);
}

void Replicas::Lose(uint32_t partition) {
  const std::lock_guard lock(parts_->mutex);
  const auto entry = parts_->held.extract(partition);
  if (!entry) return;
  entry.mapped()->Abandon();
  parts_->lost.push_back(std::move(entry.mapped()));
  parts_->around.commons->SetSharers(static_cast<uint32_t>(parts_->held.size()));
  parts_->left_at_ms[partition] = parts_->NowMs();
  parts_->changed.notify_all();
}

std::shared_ptr<storage::Database> Replicas::Reach(uint32_t partition, int64_t offset, int64_t wait_ms,
                                                   const Interrupt& interrupt) {
  const std::shared_ptr<HeldPartition> held = parts_->Find(partition);
  if (!held) throw Error(ErrorKind::kUnavailable, fmt::format("partition {} is not this node's", partition));
  return held->follower().Reach(offset, wait_ms, interrupt);
}

void Replicas::Flush(const Interrupt& interrupt) {
  constexpr int64_t kPauseMsMax = 500;
  Surroundings& around = parts_->around;
  const uint32_t partitions = around.log.partitions();
  std::vector<LogMessage> requests;
  requests.reserve(partitions);
  for (uint32_t partition = 0; partition < partitions; ++partition) {
    requests.push_back({partition, EncodeRecord(FlushRecord{})});
  }
  std::vector<uint64_t> failures(partitions);
  for (const PartitionStatus& status : this->partitions()) failures[status.partition] = status.failures_total;
  const std::vector<int64_t> offsets = around.log.Append(requests);

  const Stopwatch waited;
  for (uint32_t partition = 0; partition < partitions; ++partition) {
    Shelf shelf(*around.options.shared, partition, partitions);
    while (const std::optional<std::string> why =
               parts_->WhyUnflushed(shelf, partition, offsets[partition], failures[partition])) {
      interrupt.Check();
      const auto waited_ms = static_cast<int64_t>(1000 * waited.Seconds());
      std::unique_lock lock(parts_->mutex);
      if (waited_ms >= around.options.flush_wait_ms || parts_->is_stopped) {
        throw Error(ErrorKind::kUnavailable, fmt::format("partition {} is not flushed yet: {}", partition, *why));
      }
      parts_->changed.wait_for(lock, std::chrono::milliseconds(std::min(10 + waited_ms / 8, kPauseMsMax)));
    }
  }
}

std::string Replicas::Backup(const Interrupt& interrupt) {
  Flush(interrupt);
  Surroundings& around = parts_->around;
  return SnapshotSharedStore(around.env(), *around.options.shared, around.log.partitions(), interrupt);
}

void Replicas::Stop() {
  std::unique_lock lock(parts_->mutex);
  parts_->is_stopped = true;
  const Parts::Held retired = std::exchange(parts_->held, {});
  parts_->changed.notify_all();
  lock.unlock();
  for (const auto& [number, partition] : retired) partition->Retire();
  for (const auto& [number, partition] : retired) partition->Join();
}

std::vector<PartitionStatus> Replicas::partitions() const {
  std::vector<PartitionStatus> all;
  for (const auto& [number, partition] : parts_->AllHeld()) all.push_back(partition->keeper().status());
  return all;
}

storage::Status Replicas::status() const {
  storage::Status sum = {.directory = parts_->around.options.storage.directory};
  for (const auto& [number, partition] : parts_->AllHeld()) {
    if (const std::shared_ptr<Copy> copy = partition->follower().copies().sound)
      AddStoreStatus(copy->store().status(), sum);
    sum.maintenance_failures_total += partition->keeper().status().failures_total;
  }
  return sum;
}

}  // namespace kiln::cluster
