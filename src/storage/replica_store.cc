#include "storage/replica_store.h"

#include <algorithm>
#include <deque>

#include "storage/store_parts.h"
#include "storage/window.h"

namespace kiln::storage {
namespace {

[[noreturn]] void RefuseDirectChange() {
  throw Error(ErrorKind::kInternal, "a cluster's partition can be changed only through its log");
}

// Leaves the folder as a store expects to find it.
Options PreparedFor(Options options, const SealedState& state) {
  KILN_CHECK(options.is_replica() && options.cold_store);
  options.cold.clear();
  options.serves_clients = options.works_in_background = false;

  Env& env = *options.env;
  const Layout layout{options.directory};
  env.RemoveTree(layout.live());
  env.Remove(layout.manifest());
  env.CreateDirectory(layout.root);
  if (state.manifest.partitions.empty()) {
    for (const std::filesystem::path& directory : {layout.blocks(), layout.days()}) env.RemoveTree(directory);
  } else {
    env.Create(layout.manifest())->Append(state.manifest.Encode());
  }
  if (!state.live_checkpoint.empty()) {
    env.CreateDirectory(layout.live());
    env.Create(layout.live_checkpoint())->Append(state.live_checkpoint);
  }
  return options;
}

}  // namespace

ReplicaStore::ReplicaStore(const Options& options, const SealedState& state)
    : Store(PreparedFor(options, state)), cut_offset_(state.offset), cut_live_checkpoint_(state.live_checkpoint) {}

const Options& ReplicaStore::options() const { return parts_->options; }

void ReplicaStore::Deliver(const Batch& /*batch*/, const Deliveries& /*deliveries*/) { RefuseDirectChange(); }
void ReplicaStore::WriteOwn(const Batch& /*batch*/, const OwnSeries& /*own*/, bool /*is_limited*/) {
  RefuseDirectChange();
}
void ReplicaStore::Flush() { RefuseDirectChange(); }
void ReplicaStore::Delete(std::span<const compute::Selection> /*selections*/) { RefuseDirectChange(); }
std::string ReplicaStore::Backup() { RefuseDirectChange(); }

void ReplicaStore::Apply(std::span<const LoggedWrite> writes) {
  std::deque<Batch> thinned;
  std::vector<const Batch*> batches;
  for (const auto& [batch, deliveries, own, time_ms] : writes) {
    if (!own.empty() && !parts_->own_series()->Contains(own)) parts_->AddOwnSeries(own);
    std::optional<Batch> raw = parts_->live->Bin(batch, deliveries, time_ms);
    batches.push_back(raw ? &thinned.emplace_back(*std::move(raw)) : &batch);
    if (!parts_->live->has_closed_bins()) continue;
    parts_->AddUnlogged(std::exchange(batches, {}));
    parts_->live->StoreClosed();
  }
  parts_->AddUnlogged(batches);
}

void ReplicaStore::Cut(int64_t offset, bool expires) { CutAfter(offset, {}, expires); }

void ReplicaStore::DeleteAt(int64_t offset, std::span<const compute::Selection> selections) {
  CutAfter(offset, selections, /*expires=*/false);
}

void ReplicaStore::CutAfter(int64_t offset, std::span<const compute::Selection> deleted, bool expires) {
  std::string live_checkpoint = parts_->live->Checkpoint(deleted);
  parts_->Change([&](Archive& archive) {
    cut_offset_.reset();
    archive.FreezeAll();
    // These two seal the head, so they can be done only while nothing has followed the cut.
    archive.Delete(deleted);
    if (expires && parts_->options.retention_ms) {
      archive.SealFrozen();
      archive.Expire(/*exactly=*/true);
    }
    cut_offset_ = offset;
    cut_live_checkpoint_ = std::move(live_checkpoint);
  });
}

double ReplicaStore::head_pressure() const {
  Journal::Load load = parts_->journal.load();
  uint64_t samples = 0;
  for (Head::Usage& usage : load.partitions) {
    samples += usage.samples;
    usage.frozen_bytes = 0;
  }
  return samples == 0 ? 0 : parts_->maintainer->HeadPressure(load);
}

void ReplicaStore::Compact(bool is_flush) {
  // In turns, so that the next cut waits for only one.
  parts_->Change(&Archive::SealFrozen);
  parts_->Change([&](Archive& archive) {
    archive.Expire(/*exactly=*/false);
    archive.Merge(is_flush);
  });
  for (bool purged = true; purged;) parts_->Change([&](Archive& archive) { purged = archive.PurgeSome(); });
}

void ReplicaStore::Spill(bool is_flush, const SpillTerms& terms) {
  parts_->Change(&Archive::ApplyTierPolicy);
  if (!is_flush && !NeedsTidying()) return;
  const std::lock_guard lock(parts_->commons->spilling());
  parts_->spiller->Settle(is_flush, terms);
}

bool ReplicaStore::NeedsTidying() const {
  const std::shared_ptr<const Version> version = parts_->archive.CurrentVersion();
  const int64_t horizon_ms = parts_->archive.RetentionHorizonMs().value_or(-kTimeMsMax);
  const bool spills = parts_->options.spills;
  const auto is_due = [&](const PlacedBlock& placed) {
    return placed.block->times().max_ms < horizon_ms || (spills && placed.tier == compute::Tier::kCold);
  };
  const auto has_due = [&](const PartitionVersion& partition) { return std::ranges::any_of(partition.blocks, is_due); };
  const auto& [days, tombstones] = *version->cold();
  return std::ranges::any_of(version->partitions(), has_due) ||
         (spills && (!tombstones.empty() || (!days.empty() && days.front()->day < DayOf(horizon_ms))));
}

void ReplicaStore::Rebalance(bool sweeps) {
  parts_->Change([&](Archive& archive) {
    archive.ShedSeries();
    archive.ApplyTierPolicy();
    if (sweeps) archive.Sweep();
  });
}

SealedState ReplicaStore::Sealed(std::shared_ptr<const Version>& files) {
  SealedState state;
  parts_->Change([&](Archive& archive) {
    if (!cut_offset_) throw Error(ErrorKind::kUnavailable, "its last cut has failed");
    archive.SealFrozen();
    state = {*cut_offset_, parts_->folder.manifest(), cut_live_checkpoint_};
    files = archive.CurrentVersion()->WithoutDeviceCopies();
  });
  state.manifest.garbage.clear();
  return state;
}

Adoption ReplicaStore::Adopt(const SealedState& state) {
  Adoption outcome = Adoption::kOtherCut;
  parts_->Change([&](Archive& archive) {
    if (cut_offset_ != state.offset) return;
    const bool fits = state.live_checkpoint == cut_live_checkpoint_ && archive.Adopt(state.manifest);
    outcome = fits ? Adoption::kDone : Adoption::kMisfit;
  });
  if (outcome != Adoption::kDone) return outcome;
  parts_->spiller->ForgetPurges();
  if (!parts_->own_series()->Contains(state.manifest.own)) parts_->AddOwnSeries(state.manifest.own);
  return outcome;
}

}  // namespace kiln::storage
