#include "storage/store.h"

#include "base/error.h"
#include "base/shared_mutex.h"
#include "gpu/trace.h"
#include "storage/admission.h"
#include "storage/archive.h"
#include "storage/backup.h"
#include "storage/cold/location.h"
#include "storage/cold/spiller.h"
#include "storage/folder.h"
#include "storage/journal.h"
#include "storage/maintainer.h"
#include "storage/shards.h"
#include "storage/snapshot.h"
#include "storage/tiering.h"

namespace kiln::storage {

struct Store::Parts {
  explicit Parts(Options given) : options(std::move(given)) {
    WarnOfUnevenShards(options, partition_count);
    journal.Replay(archive.LogPositions());
    if (!options.read_only) {
      folder.RemoveUnlisted();
      RememberColdLocation();
    }
    // Most of a request's time goes to waiting for the answer.
    constexpr size_t kRemoteRequests = 32;
    if (!cold_store->PathOf("any")) remote_pool.emplace(std::max(kRemoteRequests, pool.threads()));
    maintainer.emplace(options, journal, archive);
    spiller.emplace(options, folder.layout(), *cold_store, archive, *maintainer);
    live.emplace(options, [this](const Batch& batch) { WriteSamples(batch, /*is_limited=*/false); });
  }

  void RememberColdLocation() {
    Manifest manifest = folder.manifest();
    if (std::exchange(manifest.cold_location, cold_location) != cold_location) folder.Commit(std::move(manifest));
  }

  void Write(const Batch& batch, const Deliveries& deliveries, bool is_limited) {
    const gpu::Trace trace("store batch");
    RequireWritable();
    live->Write(batch, deliveries, [&](const Batch& raw) { WriteSamples(raw, is_limited); });
  }

  void WriteSamples(const Batch& batch, bool is_limited) {
    if (batch.samples() > 0) maintainer->AwaitRoom();
    const std::shared_lock lock(writers);
    if (is_limited) {
      return admission.Write(batch, index, partition_count, [this](const IndexedBatch& kept) { journal.Commit(kept); });
    }
    const IndexedBatch indexed = IndexedBatch::From(batch, index, partition_count);
    if (!indexed.field_values.empty()) journal.Commit(indexed);
  }

  Reading reading() { return {options, published, pool, cold_reader, remote_pool ? *remote_pool : pool, *live}; }

  void RequireWritable() const {
    if (options.read_only) throw Error(ErrorKind::kBadInput, options.directory.string() + " is open only for reading");
  }

  std::string CheckpointLiveWindows(std::span<const compute::Selection> deleted = {}) {
    RequireWritable();
    return live->Checkpoint(deleted);
  }

  void Change(const std::function<void(Archive&)>& work) {
    RequireWritable();
    maintainer->WithArchive(work);
  }

  std::shared_ptr<const OwnSeries> own_series() {
    const std::lock_guard lock(own_mutex);
    return own;
  }

  void AddOwnSeries(const OwnSeries& added) {
    Change([&](Archive& changed) {
      changed.AddOwnSeries(added);
      auto all = std::make_shared<const OwnSeries>(changed.own_series());
      const std::lock_guard lock(own_mutex);
      own = std::move(all);
    });
  }

  const Options options;
  Folder folder{options};
  const uint32_t partition_count = static_cast<uint32_t>(folder.manifest().partitions.size());
  const std::string cold_location = ChooseColdLocation(options, folder.manifest());
  const std::unique_ptr<objects::ObjectStore> cold_store = OpenColdStore(*options.env, folder.layout(), cold_location);
  ColdReader cold_reader{*options.env, folder.layout(), *cold_store, RamShares(options).queries};
  ThreadPool pool{options.threads};
  std::optional<ThreadPool> remote_pool;
  SharedMutex writers;
  index::SeriesIndex index;  // Replaced only with the archive, and with `writers` held alone.
  Published published;
  Admission admission{*options.env, published};
  Journal journal{options, partition_count, index, pool, published};
  Archive archive{options, folder, index, pool, journal, published, writers};
  std::mutex own_mutex;  // Guards this copy, which writers read without waiting for the archive.
  std::shared_ptr<const OwnSeries> own = std::make_shared<const OwnSeries>(archive.own_series());
  std::optional<Maintainer> maintainer;
  std::optional<Spiller> spiller;
  std::optional<LiveWindows> live;
};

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
