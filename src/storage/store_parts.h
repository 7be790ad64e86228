#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>

#include "base/error.h"
#include "base/shared_mutex.h"
#include "gpu/trace.h"
#include "storage/admission.h"
#include "storage/archive.h"
#include "storage/cold/location.h"
#include "storage/cold/spiller.h"
#include "storage/commons.h"
#include "storage/folder.h"
#include "storage/journal.h"
#include "storage/maintainer.h"
#include "storage/selected_series.h"
#include "storage/shards.h"
#include "storage/store.h"

namespace kiln::storage {

// What a store is made of, in the order in which it is opened.
struct Store::Parts {
  explicit Parts(Options given) : options(std::move(given)) {
    WarnOfUnevenShards(options, partition_count);
    journal.Replay(archive.LogPositions());
    if (!options.read_only) {
      folder.RemoveUnlisted();
      RememberColdLocation();
    }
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
    if (options.is_replica()) return AddUnlogged({&batch});
    if (batch.samples() > 0) maintainer->AwaitRoom();
    const std::shared_lock lock(writers);
    if (is_limited) {
      return admission.Write(batch, index, partition_count, [this](const IndexedBatch& kept) { journal.Commit(kept); });
    }
    const IndexedBatch indexed = IndexedBatch::From(batch, index, partition_count);
    if (!indexed.field_values.empty()) journal.Commit(indexed);
  }

  void AddUnlogged(const std::vector<const Batch*>& batches) {
    const std::shared_lock lock(writers);
    std::vector<IndexedBatch> indexed;
    indexed.reserve(batches.size());
    for (const Batch* batch : batches) {
      if (batch->samples() > 0) indexed.push_back(IndexedBatch::From(*batch, index, partition_count));
    }
    if (!indexed.empty()) journal.AddUnlogged(indexed);
  }

  Reading reading() { return {options, published, pool, cold_reader, cold_pool, *live}; }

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
  const std::shared_ptr<Commons> commons = options.is_replica() ? options.commons : std::make_shared<Commons>(options);
  const uint32_t partition_count = static_cast<uint32_t>(folder.manifest().partitions.size());
  const std::string cold_location = ChooseColdLocation(options, folder.manifest());
  const std::shared_ptr<objects::ObjectStore> cold_store =
      options.is_replica() ? options.cold_store : OpenColdStore(*options.env, folder.layout(), cold_location);
  ColdReader cold_reader{*options.env, folder.layout(), *cold_store, commons->cold_memory()};
  ThreadPool& pool = commons->pool();
  ThreadPool& cold_pool = cold_store->PathOf("any") ? pool : commons->remote_pool();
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

}  // namespace kiln::storage
