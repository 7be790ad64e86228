#include "storage/cold/spiller.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <map>

#include "base/log.h"
#include "gpu/trace.h"
#include "storage/ram_shares.h"
#include "storage/window.h"

namespace kiln::storage {
namespace {

constexpr std::chrono::seconds kSpillInterval(2);
constexpr std::chrono::seconds kRetryIntervalMax(60);

DayTask NewTask(Archive& archive, const Version& version, int64_t day) {
  DayTask task = {
      .day = day, .number = archive.NewNumber(), .tombstones = version.cold()->tombstones, .index = archive.index()};
  const auto& days = version.cold()->days;
  if (const auto found = std::ranges::find(days, day, &ColdDay::day); found != days.end()) task.stored = *found;
  return task;
}

template <typename Wanted>
BlockList BlocksWhere(const Version& version, Wanted&& wanted) {
  BlockList blocks;
  for (const PartitionVersion& partition : version.partitions()) {
    for (const PlacedBlock& placed : partition.blocks) {
      if (wanted(placed)) blocks.push_back(placed.block);
    }
  }
  return blocks;
}

bool IsDueToSpill(const PlacedBlock& placed) {
  return placed.tier == compute::Tier::kCold && !placed.block->is_known_damaged();
}

// Throws kCorrupt, naming the file.
void RequireNoDamageLeftBehind(const Version& version) {
  const auto is_stuck = [](const PlacedBlock& placed) {
    return placed.tier == compute::Tier::kCold && placed.block->is_known_damaged();
  };
  for (const auto& block : BlocksWhere(version, is_stuck)) block->Verify();
}

// Keeps the oldest window and the next ones of its day, while they fit in `bytes_max`, since all are mapped in at once.
void KeepOldest(BlockList& blocks, uint64_t bytes_max) {
  std::map<int64_t, uint64_t> bytes_by_window;
  for (const auto& block : blocks) bytes_by_window[block->window()] += block->file().bytes().size();
  int64_t last_window = bytes_by_window.begin()->first;
  uint64_t total = 0;
  for (const auto& [window, bytes] : bytes_by_window) {
    total += bytes;
    if (total > bytes_max || DayOf(TimesOf(window).min_ms) != DayOf(TimesOf(last_window).min_ms)) break;
    last_window = window;
  }
  std::erase_if(blocks, [&](const auto& block) { return block->window() > last_window; });
}

}  // namespace

Spiller::Spiller(const Options& options, const Layout& layout, objects::ObjectStore& objects, const Archive& archive,
                 Maintainer& maintainer)
    : options_(options), layout_(layout), objects_(objects), archive_(archive), maintainer_(maintainer) {
  if (!options.read_only && options.spills && options.works_in_background) thread_ = std::thread([this] { Run(); });
}

Spiller::~Spiller() {
  {
    const std::lock_guard lock(waiting_);
    stopping_ = true;
  }
  stopped_.notify_all();
  if (thread_.joinable()) thread_.join();
}

// Not the store's pool, whose threads must not wait for the network.
ThreadPool& Spiller::Pass::pool() { return started_pool ? *started_pool : started_pool.emplace(threads); }

void Spiller::Settle(bool is_flush, const SpillTerms& terms) {
  if (options_.read_only || !options_.spills) return;
  const std::lock_guard lock(working_);
  Pass pass{RamShares(options_).spill_threads, terms, {0, [&] { return stopping_ || terms.is_abandoned(); }}};
  maintainer_.WithArchive([&](Archive& archive) {
    const std::optional<int64_t> horizon_ms = archive.RetentionHorizonMs();
    if (!horizon_ms) return;
    const int64_t kept_from_ms = is_flush ? *horizon_ms : DayOf(*horizon_ms) * kDayMs;
    pass.expiry = {{.range = {.max_ms = kept_from_ms - 1}}, UINT64_MAX};
  });
  // First, so that attempts during an outage do not list more and more.
  RemoveGarbage(pass);
  Purge(pass);
  Spill(pass);
  if (pass.damage) std::rethrow_exception(pass.damage);
  // The background reports a damaged block once, but no flush may succeed while it stays behind.
  if (is_flush) RequireNoDamageLeftBehind(*archive_.CurrentVersion());
}

void Spiller::ForgetPurges() {
  const std::lock_guard lock(working_);
  purged_through_ = 0;
}

void Spiller::Purge(Pass& pass) {
  std::vector<int64_t> days;
  uint64_t through = 0;
  {
    const std::shared_ptr<const ColdVersion> cold = archive_.CurrentVersion()->cold();
    if (!cold->tombstones.empty()) through = cold->tombstones.back().before;
    for (const auto& day : cold->days) {
      const auto is_due = [&](const Tombstone& tombstone) {
        return tombstone.before > purged_through_ && tombstone.selection.range.Overlaps(day->totals.times);
      };
      if (std::ranges::any_of(cold->tombstones, is_due) || (pass.expiry && is_due(*pass.expiry)))
        days.push_back(day->day);
    }
  }
  for (const int64_t day : days) {
    DayTask task;
    maintainer_.WithArchive([&](Archive& archive) { task = NewTask(archive, *archive.CurrentVersion(), day); });
    Rewrite(std::move(task), pass);
  }
  if (through == 0 || pass.damage) return;
  purged_through_ = through;
  maintainer_.WithArchive([&](Archive& archive) { archive.DropTombstonesThrough(through); });
}

void Spiller::Spill(Pass& pass) {
  if (BlocksWhere(*archive_.CurrentVersion(), IsDueToSpill).empty()) return;
  uint64_t numbers_end = 0;  // Blocks made from now on wait for the next pass, so that this one ends.
  maintainer_.WithArchive([&](Archive& archive) {
    // While the GPU is being filled, blocks count as cold that will fit in the warm tier.
    archive.ApplyTierPolicy();
    archive.Expire(/*exactly=*/false);
    numbers_end = archive.NewNumber();
  });
  while (std::optional<DayTask> task = NextSpill(pass, numbers_end)) {
    pass.pool().ParallelFor(task->blocks.size(), [&](size_t i) { task->blocks[i]->IsSound(); });
    std::erase_if(task->blocks, [](const auto& block) { return block->is_known_damaged(); });
    if (!task->blocks.empty()) Rewrite(*std::exchange(task, {}), pass);
    if (!pass.terms.has_time()) break;
  }
  RequireNoDamageLeftBehind(*archive_.CurrentVersion());
}

std::optional<DayTask> Spiller::NextSpill(const Pass& pass, uint64_t numbers_end) {
  const auto day_of = [](const Block& block) { return DayOf(block.times().min_ms); };
  std::optional<DayTask> task;
  maintainer_.WithArchive([&](Archive& archive) {
    const std::shared_ptr<const Version> version = archive.CurrentVersion();
    BlockList blocks = BlocksWhere(*version, [&](const PlacedBlock& placed) {
      return IsDueToSpill(placed) && placed.block->number() < numbers_end &&
             !pass.damaged_days.contains(day_of(*placed.block));
    });
    if (blocks.empty()) return;
    KeepOldest(blocks, RamShares(options_).spill_block_bytes);
    const int64_t day = day_of(*blocks.front());
    const BlockList of_day =
        BlocksWhere(*version, [&](const PlacedBlock& placed) { return day_of(*placed.block) == day; });
    task = NewTask(archive, *version, day);
    task->closes_day = of_day.size() == blocks.size() && DayOf(archive.NewestMs()) > day;
    task->blocks = std::move(blocks);
  });
  return task;
}

void Spiller::Rewrite(DayTask task, Pass& pass) {
  const gpu::Trace trace("spill");
  task.mark = pass.terms.mark;
  if (pass.expiry) task.tombstones.push_back(*pass.expiry);
  const auto announce = [this](std::span<const std::string> keys) {
    maintainer_.WithArchive([&](Archive& archive) { archive.ListGarbage(keys); });
  };
  try {
    if (const auto update = RewriteDay({options_, layout_, objects_, pass.pool(), pass.interrupt, announce}, task)) {
      maintainer_.WithArchive([&](Archive& archive) {
        if (archive.Commit(*update)) spilled_blocks_ += update->spilled.size();
      });
    }
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kCorrupt) throw;
    pass.damaged_days.insert(task.day);
    pass.damage = std::current_exception();
  }
  task = {};  // It counts as a reader of the replaced files.
  RemoveGarbage(pass);
}

void Spiller::RemoveGarbage(Pass& pass) {
  std::vector<std::string> keys;
  maintainer_.WithArchive([&](Archive& archive) { keys = archive.RemovableGarbage(); });
  if (keys.empty()) return;
  pass.pool().ParallelFor(keys.size(), [&](size_t i) {
    pass.interrupt.Check();
    // Other replicas may list the file. The cluster collects it.
    if (!options_.is_replica()) objects_.Remove(keys[i]);
  });
  maintainer_.WithArchive([&](Archive& archive) { archive.ForgetGarbage(keys); });
}

void Spiller::Run() {
  for (std::chrono::seconds interval = kSpillInterval;;) {
    {
      std::unique_lock lock(waiting_);
      if (stopped_.wait_for(lock, interval, [&] { return stopping_.load(); })) return;
    }
    try {
      Settle(/*is_flush=*/false);
      interval = kSpillInterval;
    } catch (const std::exception& error) {
      if (stopping_) return;
      ++failures_;
      interval = std::min(2 * interval, kRetryIntervalMax);
      LogError(
          fmt::format("cannot update the cold tier, and will try again in {} s: {}", interval.count(), error.what()));
    }
  }
}

}  // namespace kiln::storage
