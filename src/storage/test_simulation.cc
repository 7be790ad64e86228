#include "storage/test_simulation.h"

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <utility>

#include "base/error.h"
#include "storage/backup.h"
#include "storage/test_files.h"
#include "storage/verify.h"

namespace kiln::storage {
namespace {

constexpr std::string_view kPlanted = "a planted fault";
constexpr size_t kOutcomesMax = 8;

constexpr std::array<std::string_view, 18> kActionNames = {
    "wait",       "write",   "write",    "late write", "write after delete",
    "load",       "delete",  "delete",   "query",      "hold",
    "checkpoint", "settle",  "flush",    "backup",     "restore",
    "restart",    "restart", "power cut"};
static_assert(kActionNames.size() == static_cast<size_t>(Action::kCutPower) + 1);

std::string_view KindOfFile(const std::string& path) {
  for (const std::string_view kind : {"snapshots", "cold", "days", "blocks", "wal"}) {
    if (path.find(kind) != std::string::npos) return kind;
  }
  return "manifest";
}

}  // namespace

Simulation::Simulation(uint64_t seed, Reached& reached)
    : reached_(reached), workload_(seed), checker_(~seed), power_(seed) {
  options_ = {.directory = "/data",
              .env = &env_,
              .threads = 1,
              .partitions = workload_.Pick<uint32_t>({1, 2, 3}),
              .cold = workload_.Pick({"", "/cold"}),
              .accelerated_series_min = 0,
              .works_in_background = false};
  workload_.ChangePolicy(options_);
  if (workload_.OneIn(3)) env_.RefuseLinks();
  env_.SetNowMs(workload_.now_ms());
  env_.Intercept([this](const std::filesystem::path& path, bool changes) { PassOperation(path, changes); });
}

void Simulation::Fail(uint64_t first, uint64_t count) {
  operations_ = 0;
  first_failing_ = first;
  failing_ = count;
}

void Simulation::PassOperation(const std::filesystem::path& path, bool changes) {
  if (is_checking_) return;
  const uint64_t number = operations_++;
  if (number < first_failing_ || number - first_failing_ >= failing_) return;
  if (number == first_failing_) {
    ++reached_[fmt::format("{} fails to {} {}", doing_, changes ? "change" : "read", KindOfFile(path))];
    power_.seed(power_() + number);
  }
  ++faults_met_;
  checks_ = true;
  throw Error(ErrorKind::kUnavailable, fmt::format("cannot use {}: {}", path.string(), kPlanted));
}

template <typename Look>
void Simulation::WithoutFaults(Look&& look) {
  const bool was_checking = std::exchange(is_checking_, true);
  try {
    look();
  } catch (const Error& error) {
    ADD_FAILURE() << "without a fault: " << error.what();
  }
  is_checking_ = was_checking;
}

void Simulation::Do(Action action) {
  if (testing::Test::HasFailure()) return;
  const std::string_view name = kActionNames.at(static_cast<size_t>(action));
  SCOPED_TRACE(name);
  try {
    if (!store_) Start();
    doing_ = name;
    Perform(action);
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), ErrorKind::kUnavailable) << error.what();
    EXPECT_THAT(error.what(), testing::HasSubstr(kPlanted));
  }
  if (store_ && checks_) WithoutFaults([&] { Check(); });
  if (ledger_.outcomes() >= kOutcomesMax) Crash();
}

void Simulation::Perform(Action action) {
  const Contents& stored = ledger_.likely();
  switch (action) {
    case Action::kWaitADay:
      return workload_.Wait(kDayMs);
    case Action::kWrite:
      return Write(workload_.NextSamples(), /*loads=*/false);
    case Action::kWriteShortLived:
      return Write(workload_.ShortLivedSamples(), /*loads=*/false);
    case Action::kWriteLate:
      return Write(workload_.LateSamples(stored), /*loads=*/false);
    case Action::kWriteDeleted:
      if (!deleted_.empty() && store_->status().deletions_to_purge > 0) ++reached_["write between delete and purge"];
      return Write(workload_.SamplesAgain(deleted_), /*loads=*/workload_.OneIn(4));
    case Action::kLoad:
      return Write(workload_.OneIn(2) ? workload_.NextSamples() : workload_.LateSamples(stored), /*loads=*/true);
    case Action::kDeleteSeries:
    case Action::kDeleteRange:
      return Delete(/*whole_series=*/action == Action::kDeleteSeries);
    case Action::kQuery:
      store_->EmptyColdCache();
      EXPECT_EQ(ledger_.Observe(ContentsOf(*store_)), "");
      return;
    case Action::kHold:
      ReleaseSnapshot();
      return WithoutFaults([&] {
        held_contents_ = ContentsOf(*store_);
        held_ = store_->Open(SelectAll(), {});
      });
    case Action::kCheckpoint:
      return store_->Checkpoint();
    case Action::kSettle:
      return store_->Settle();
    case Action::kFlush:
      return Flush();
    case Action::kBackup:
      backup_ = Kept{options_.directory / "snapshots" / store_->Backup(), ledger_};
      return;
    case Action::kRestore:
      return RestoreBackup();
    case Action::kRestart:
    case Action::kChangePolicy:
      Stop();
      if (action == Action::kChangePolicy) workload_.ChangePolicy(options_);
      return Start();
    case Action::kCutPower:
      Stop();
      env_.CutPower(power_);
      return Start();
  }
}

void Simulation::Write(const std::vector<TestSample>& samples, bool loads) {
  if (samples.empty()) return;
  env_.SetNowMs(workload_.now_ms());
  ledger_.Write(samples, [&] { loads ? LoadSamples(*store_, samples) : store_->Write(BatchOf(samples)); });
}

void Simulation::Delete(bool whole_series) {
  std::vector<compute::Selection> selections(workload_.Pick({1, 1, 2}));
  for (auto& [matchers, range] : selections) {
    matchers = workload_.Matchers(ledger_.likely());
    if (!whole_series) range = workload_.Range(ledger_.likely());
  }
  deleted_ = SelectFrom(ledger_.likely(), selections.front());
  ledger_.Delete(selections, [&] { store_->Delete(selections); });
}

void Simulation::Flush() {
  const uint64_t faults_before = faults_met_;
  const Status before = store_->status();
  const uint64_t counted_before = SamplesInAllTiers(*store_);
  const uint64_t likely = CountOf(ledger_.likely());
  store_->Flush();
  // A flush may pass over a file that it cannot remove, and one that does not spill leaves the cold tier alone.
  if (faults_met_ > faults_before || !options_.spills) return;
  WithoutFaults([&] {
    const Contents all = ContentsOf(*store_);
    if (options_.retention_ms) ledger_.AllowExpiry(env_.NowMs(), *options_.retention_ms);
    ASSERT_EQ(ledger_.Observe(all), "");
    ledger_.NoteFlushed(all);
    if (options_.retention_ms && !all.empty()) {
      EXPECT_GE(TimesOf(all).min_ms, std::min(TimesOf(all).max_ms, env_.NowMs()) - *options_.retention_ms);
    }
    if (!checks_) return;
    // If clearing up after a fault has failed too, a file may stay until the next start.
    if (!held_ && faults_met_ <= faults_before_start_ + 1) ExpectFlushedFolder(options_, *store_, all);
    const Status after = store_->status();
    const auto cold = static_cast<size_t>(compute::Tier::kCold);
    const bool cold_shrank = after.tiers[cold].samples < before.tiers[cold].samples;
    reached_["flush purges cold samples"] += cold_shrank && before.deletions_to_purge > 0 && !options_.retention_ms;
    reached_["flush expires cold samples"] += cold_shrank && before.deletions_to_purge == 0 && CountOf(all) < likely;
    reached_["flush drops repeats of cold samples"] +=
        before.deletions_to_purge == 0 && !options_.retention_ms && counted_before > CountOf(all);
  });
}

void Simulation::RestoreBackup() {
  if (!backup_) return;
  Stop();
  Options target = options_;
  target.directory = fmt::format("/restored{}", ++folders_);
  target.cold = workload_.OneIn(2) ? "" : fmt::format("/cold{}", folders_);
  try {
    Restore(backup_->folder, target);
  } catch (const Error& error) {
    EXPECT_THAT(error.what(), testing::HasSubstr(kPlanted));
    if (checker_.OneIn(2)) env_.CutPower(power_);
    WithoutFaults([&] {
      // Only a fault in its very last steps leaves a data folder, which must then be whole.
      if (!env_.Exists(target.directory / "MANIFEST")) Restore(backup_->folder, target);
    });
  }
  if (workload_.OneIn(2)) env_.CutPower(power_);
  ++reached_["restored"];
  options_ = target;
  ledger_ = backup_->ledger;
  Start();
}

void Simulation::Start() {
  doing_ = "start";
  if (checks_) {
    WithoutFaults([&] {
      if (!env_.Exists(options_.directory / "MANIFEST")) return;
      EXPECT_THAT(VerifyFolder(options_).faults, testing::IsEmpty());
    });
  }
  store_.emplace(options_);
  faults_before_start_ = faults_met_;
  WithoutFaults([&] {
    if (options_.retention_ms) ledger_.AllowExpiry(env_.NowMs(), *options_.retention_ms);
    EXPECT_EQ(ledger_.ObserveAfterRestart(ContentsOf(*store_)), "") << "after a start";
  });
}

void Simulation::Stop() {
  ReleaseSnapshot();
  if (store_ && options_.retention_ms) ledger_.AllowExpiry(env_.NowMs(), *options_.retention_ms);
  store_.reset();
}

void Simulation::Crash() {
  SCOPED_TRACE("crash");
  for (uint64_t crashes = 1 + power_() % 3; crashes > 0 && !testing::Test::HasFailure(); --crashes) {
    Stop();
    if (power_() % 4 != 0) env_.CutPower(power_);
    if (crashes == 1) break;
    Fail(power_() % (power_() % 2 == 0 ? 30 : 120), UINT64_MAX);
    Do(Action::kSettle);
  }
  Fail(0, 0);
}

void Simulation::Finish() {
  Fail(0, 0);
  ReleaseSnapshot();
  if (!options_.spills || faults_met_ > faults_before_start_ + 1) Stop();
  options_.spills = true;
  Do(Action::kFlush);
  Do(Action::kCutPower);
}

void Simulation::ReleaseSnapshot() {
  if (!held_) return;
  WithoutFaults([&] {
    store_->EmptyColdCache();
    EXPECT_EQ(Difference(ContentsOf(*held_), held_contents_), "") << "in an old snapshot";
    if (!held_contents_.empty()) ExpectScansMatch(*held_, held_contents_, WindowsOver(TimesOf(held_contents_), 7));
  });
  held_.reset();
}

void Simulation::Check() {
  if (checker_.OneIn(6)) store_->EmptyColdCache();
  const Contents all = ContentsOf(*store_);
  if (options_.retention_ms) ledger_.AllowExpiry(env_.NowMs(), *options_.retention_ms);
  EXPECT_EQ(ledger_.Observe(all), "");
  if (!all.empty()) CheckSelection(all);
  NoteStates(all);
}

void Simulation::CheckSelection(const Contents& all) {
  std::vector<compute::Selection> selections = SelectAll(checker_.OneIn(2) ? TimesOf(all) : checker_.Range(all));
  auto& [matchers, range] = selections.front();
  if (checker_.OneIn(2)) matchers = checker_.Matchers(all);
  range = {std::max(range.min_ms, TimesOf(all).min_ms - kDayMs), std::min(range.max_ms, TimesOf(all).max_ms + kDayMs)};
  compute::Windows windows = WindowsOver(range, checker_.Pick<uint32_t>({1, 3, 20}));
  windows.range_ms = std::max<int64_t>(windows.range_ms * checker_.Pick({2, 2, 1, 7}) / 2, 1);
  if (windows.steps > 1) range = windows.Extent();
  if (windows.steps == 1) windows.range_ms = windows.step_ms;
  SCOPED_TRACE(fmt::format("from {} to {}", range.min_ms, range.max_ms));

  const Contents expected = SelectFrom(all, selections.front());
  const auto snapshot = store_->Open(selections, {});
  ExpectScansMatch(*snapshot, expected, windows);
  ExpectSumsMatch(*snapshot, expected, windows, checker_.Pick({"__name__", "zone", "id", "value"}));
  EXPECT_EQ(Difference(ContentsOf(*snapshot), expected), "");

  // Series without samples in the range may be listed too, if they pass the matchers.
  Contents listed;
  for (const int series : SeriesIn(store_->Series(selections))) listed[series][0] = 0;
  EXPECT_EQ(SelectFrom(listed, {matchers, {}}).size(), listed.size());
  for (const auto& [series, samples] : expected) EXPECT_TRUE(listed.contains(series)) << series << " is not listed";
}

void Simulation::NoteStates(const Contents& all) {
  const Status status = store_->status();
  const bool has_cold = status.cold_files > 0;
  reached_["spilled by age"] += status.spilled_blocks_total > 0 && !options_.warm_bytes;
  reached_["spilled by bytes"] += status.spilled_blocks_total > 0 && options_.warm_age_ms > 100 * kDayMs;
  reached_["cold before 1970"] += has_cold && status.times.min_ms < 0;
  reached_["blocks wait to be spilled"] += status.blocks_to_spill > 0;
  reached_["deletion over cold files"] += has_cold && status.deletions_to_purge > 0;
  reached_["series left the index"] += status.series < all.size();
  reached_["merged"] += status.merges_total > 0;
  reached_["change in doubt"] += ledger_.outcomes() > 1;
  reached_["samples in all four tiers"] +=
      has_cold && std::ranges::all_of(status.tiers, [](const TierUsage& tier) { return tier.samples > 0; });
}

}  // namespace kiln::storage
