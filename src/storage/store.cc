#include "storage/store.h"

#include "storage/backup.h"
#include "storage/snapshot.h"
#include "storage/store_parts.h"
#include "storage/tiering.h"

namespace kiln::storage {

Store::Store(Options options) : parts_(std::make_unique<Parts>(std::move(options))) {}
Store::~Store() = default;

void Store::Deliver(const Batch& batch, const Deliveries& deliveries) {
  parts_->Write(batch, deliveries, parts_->options.serves_clients);
}

void Store::WriteOwn(const Batch& batch, const OwnSeries& own, bool is_limited) {
  // First, so that no crash leaves a sample that passes for a user's.
  if (!parts_->own_series()->Contains(own)) parts_->AddOwnSeries(own);
  parts_->Write(batch, {}, is_limited && parts_->options.serves_clients);
}

void Store::Load(const History& history) {
  parts_->Change([&](Archive& archive) {
    archive.Load(history);
    archive.ApplyTierPolicy();
  });
}

void Store::Checkpoint() {
  parts_->CheckpointLiveWindows();
  parts_->Change(&Archive::SealAll);
}

void Store::Flush() {
  parts_->CheckpointLiveWindows();
  parts_->Change([](Archive& archive) {
    archive.SealAll();
    archive.Expire(/*exactly=*/true);
    archive.Merge(/*all=*/true);
  });
  for (bool purged = true; purged;) parts_->Change([&](Archive& archive) { purged = archive.PurgeSome(); });
  parts_->Change(&Archive::ApplyTierPolicy);
  parts_->spiller->Settle(/*is_flush=*/true);
  parts_->Change(&Archive::ShedSeries);
}

void Store::Delete(std::span<const compute::Selection> selections) {
  parts_->CheckpointLiveWindows(selections);  // Or a replay would store deleted bins again.
  parts_->Change([&](Archive& archive) { archive.Delete(selections); });
}

std::string Store::Backup() {
  const std::string live_checkpoint = parts_->CheckpointLiveWindows();
  std::shared_ptr<const Version> version;
  uint64_t next_number = 0;
  parts_->Change([&](Archive& archive) {
    archive.SealAll();
    version = archive.CurrentVersion()->WithoutDeviceCopies();
    next_number = archive.NewNumber();
  });
  return WriteBackup(parts_->options, parts_->folder.layout(), *parts_->cold_store, *version, next_number,
                     *parts_->own_series(), live_checkpoint);
}

void Store::Settle() {
  parts_->maintainer->Settle();
  if (parts_->options.read_only) return parts_->maintainer->WithArchive(&Archive::ApplyTierPolicy);
  parts_->Change([](Archive& archive) {
    archive.Expire(/*exactly=*/false);
    archive.ApplyTierPolicy();
  });
  parts_->spiller->Settle(/*is_flush=*/false);
  parts_->Change(&Archive::ShedSeries);
}

std::unique_ptr<compute::Snapshot> Store::Open(std::span<const compute::Selection> selections,
                                               const compute::QueryLimits& limits) {
  return OpenSnapshot(parts_->reading(), selections, limits);
}

LabelTable Store::Series(std::span<const compute::Selection> selections) {
  return SelectSeries(parts_->reading(), selections);
}

Status Store::status() const {
  Status status;
  std::shared_ptr<const Version> version;
  {
    const std::shared_lock lock(parts_->published.mutex);
    status = parts_->published.status;
    version = parts_->published.version;
    status.index_bytes = parts_->published.index.bytes();
  }
  status.directory = parts_->options.directory;
  if (parts_->options.serves_clients) status.active_series = parts_->admission.CountActive(status.series);
  const auto count = [&](compute::Tier tier, TierUsage all, TierUsage user) {
    TierUsage& usage = status.tiers[static_cast<size_t>(tier)];
    usage.samples += user.samples;
    usage.bytes += user.bytes;
    status.own.samples += all.samples - user.samples;
    status.own.bytes += all.bytes - user.bytes;
  };
  for (const PartitionVersion& partition : version->partitions()) {
    status.blocks += partition.blocks.size();
    for (const PlacedBlock& placed : partition.blocks) {
      const Block& block = *placed.block;
      count(placed.tier, {block.samples(), BytesOf(placed)},
            {block.user().samples, ProRata(BytesOf(placed), block.user().bytes, block.words().size_bytes())});
      if (placed.tier == compute::Tier::kCold) ++status.blocks_to_spill;
    }
  }
  for (const auto& day : version->cold()->days) {
    count(compute::Tier::kCold, {day->totals.samples, day->totals.bytes}, {day->user.samples, day->user.bytes});
    status.cold_files += day->totals.files;
  }
  status.deletions_to_purge = version->cold()->tombstones.size();
  status.live_rules = parts_->live->status();
  status.cold_cache_bytes = parts_->cold_reader.cache().bytes();
  status.cold_read_bytes_total = parts_->cold_reader.read_bytes();
  const Journal::Load load = parts_->journal.load();
  status.log_bytes = load.log_bytes;
  status.log_waiting_batches = load.waiting_batches;
  status.log_syncs_total = load.syncs;
  status.seals_total = parts_->archive.seals();
  status.merges_total = parts_->archive.merges();
  status.maintenance_failures_total = parts_->maintainer->failures();
  status.spilled_blocks_total = parts_->spiller->spilled_blocks();
  status.cold_failures_total = parts_->spiller->failures();
  return status;
}

void Store::EmptyColdCache() { parts_->cold_reader.cache().Clear(); }

}  // namespace kiln::storage
