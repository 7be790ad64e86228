#include "storage/store.h"

#include "base/error.h"
#include "base/shared_mutex.h"
#include "storage/archive.h"
#include "storage/folder.h"
#include "storage/journal.h"
#include "storage/maintainer.h"
#include "storage/snapshot.h"
#include "storage/tiering.h"

namespace kiln::storage {

struct Store::Parts {
  explicit Parts(Options given) : options(std::move(given)) {
    journal.Replay(archive.LogPositions());
    maintainer.emplace(options, journal, archive);
  }

  Reading reading() { return {options, index, published, pool}; }

  void RequireWritable() const {
    if (options.read_only) throw Error(ErrorKind::kBadInput, options.directory.string() + " is open only for reading");
  }

  const Options options;
  Folder folder{options};
  const uint32_t partition_count = static_cast<uint32_t>(folder.manifest().partitions.size());
  ThreadPool pool{options.threads};
  index::SeriesIndex index;
  Published published;
  Journal journal{options, partition_count, index, pool, published};
  Archive archive{options, folder, index, pool, journal, published};
  SharedMutex loading;  // Writes share it, and a load has it alone.
  std::optional<Maintainer> maintainer;
};

Store::Store(Options options) : parts_(std::make_unique<Parts>(std::move(options))) {}
Store::~Store() = default;

void Store::Write(const Batch& batch) {
  parts_->RequireWritable();
  const IndexedBatch indexed = IndexedBatch::From(batch, parts_->index);
  if (indexed.field_values.empty()) return;
  parts_->maintainer->AwaitRoom();
  const std::shared_lock lock(parts_->loading);
  parts_->journal.Commit(indexed);
}

void Store::Load(const History& history) {
  parts_->RequireWritable();
  const std::lock_guard lock(parts_->loading);
  parts_->maintainer->WithArchive([&](Archive& archive) {
    archive.Seal(std::vector<bool>(parts_->partition_count, true));
    archive.Load(history);
    archive.ApplyTierPolicy();
  });
}

void Store::Flush() {
  parts_->RequireWritable();
  parts_->maintainer->WithArchive([&](Archive& archive) {
    archive.Seal(std::vector<bool>(parts_->partition_count, true));
    archive.Merge(/*all=*/true);
    archive.ApplyTierPolicy();
  });
}

void Store::Settle() {
  parts_->maintainer->Settle();
  parts_->maintainer->WithArchive(&Archive::ApplyTierPolicy);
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
  }
  for (const PartitionVersion& partition : version->partitions()) {
    status.blocks += partition.blocks.size();
    for (const PlacedBlock& placed : partition.blocks) {
      TierUsage& usage = status.tiers[static_cast<size_t>(placed.tier)];
      usage.samples += placed.block->samples();
      usage.bytes += BytesOf(placed);
    }
  }
  const Journal::Load load = parts_->journal.load();
  status.log_bytes = load.log_bytes;
  status.log_syncs_total = load.syncs;
  status.seals_total = parts_->archive.seals();
  status.merges_total = parts_->archive.merges();
  status.maintenance_failures_total = parts_->maintainer->failures();
  return status;
}

}  // namespace kiln::storage
