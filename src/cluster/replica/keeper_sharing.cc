// A keeper's loading, adopting and publishing.
#include <fmt/format.h>

#include <algorithm>

#include "base/log.h"
#include "cluster/replica/keeper.h"

namespace kiln::cluster {
namespace {

// How often a partition looks for a manifest that it does not expect, and at most for one that it does.
constexpr int64_t kIdleLookIntervalMs = 30 * kSecondMs;
constexpr int64_t kLookIntervalMsMin = 50;
constexpr int64_t kTidyDelayMsMax = 10 * kMinuteMs;

bool IsDamage(const std::exception& error) {
  const auto* const known = dynamic_cast<const Error*>(&error);
  return known != nullptr && known->kind() == ErrorKind::kCorrupt;
}

}  // namespace

void Keeper::Look(const std::string& log_id) {
  const uint64_t before = newest().number;
  shelf_.Look();
  looked_at_ms_ = NowMs();
  if (newest().number != before && waiting_since_ms_) waiting_since_ms_ = looked_at_ms_;
  if (newest().log_id.empty() || newest().log_id == log_id) return;
  throw Error(ErrorKind::kCorrupt,
              fmt::format("{} follows the log {}, but this cluster's is {}: either the log was made anew, and what it "
                          "had from offset {} on is gone, or the store is another cluster's",
                          shelf_.objects().NameOf(""), newest().log_id, log_id, newest().state.offset));
}

// The copy has exactly the files of the newest manifest.
void Keeper::Hold() {
  held_manifest_ = newest().number;
  held_flush_done_ = newest().flush_done;
  outdated_since_ms_.reset();
  waiting_since_ms_.reset();
}

void Keeper::Load() {
  const bool is_resting = !reloads_.IsDue(NowMs());
  if (is_resting && NowMs() - looked_at_ms_ < kSecondMs) return;
  Look(around_.log.id());
  const SharedManifest& manifest = newest();
  if (manifest.number != loaded_manifest_) {
    reloads_.Reset();
  } else if (is_resting) {
    return;
  }

  const CacheFolders::Claim folder = around_.folders.Take(partition_);
  std::vector<std::filesystem::path> others = around_.folders.FoldersOf(partition_);
  std::erase(others, *folder);
  transfer_.FetchAll(manifest, *folder, others);
  const int64_t end_offset = around_.log.EndOffsets(interrupt_).at(partition_);
  if (end_offset < manifest.state.offset) {
    throw Error(ErrorKind::kCorrupt, fmt::format("the log ends at offset {}, but manifest {} holds it up to {}: it has "
                                                 "lost entries that it had acknowledged",
                                                 end_offset, manifest.number, manifest.state.offset));
  }
  const auto copy =
      std::make_shared<Copy>(around_, Copy::Origin{manifest, folder, shelf_.OpenColdStore(), sender_, end_offset});
  copy->store().Rebalance(/*sweeps=*/false);

  // The copy that is served goes on meanwhile, and the follower has little left to do.
  if (const std::shared_ptr<Copy> served = follower_.copies().sound) {
    const int64_t served_offset = served->progress().offset;
    while (copy->progress().offset < served_offset && copy->Advance(kSecondMs)) interrupt_.Check();
  }
  follower_.HandOver(copy);
  needs_load_ = false;
  loaded_manifest_ = manifest.number;
  proposed_offset_ = -1;
  next_rebalance_ms_ = 0;
  ++counts_.loads_total;
  tidying_.error.clear();
  Hold();
}

void Keeper::Reconcile(Copy& copy) {
  const int64_t now_ms = NowMs();
  Progress progress = copy.progress();
  if (IsSettled(progress)) {
    waiting_since_ms_.reset();
    if (now_ms - looked_at_ms_ < kIdleLookIntervalMs && sharing_.error.empty()) return;
  } else if (!waiting_since_ms_) {
    waiting_since_ms_ = now_ms;
  } else if (!IsOwnTurn(progress) && sharing_.error.empty() &&
             now_ms - looked_at_ms_ < kLookIntervalMsMin + (now_ms - *waiting_since_ms_) / 8) {
    return;
  }

  try {
    Look(copy.log_id());
  } catch (const Error&) {
    // However long this lasts, heads become blocks, and those are merged.
    if (IsOwnTurn(progress) || IsOverdue()) copy.store().Compact(/*is_flush=*/false);
    throw;
  }

  progress = copy.progress();
  const int64_t published = newest().state.offset;
  if (progress.cut_offset > published) {
    if (IsOwnTurn(progress) || IsOverdue()) Publish(copy, /*tidies=*/true);
  } else if (progress.offset < published && newest().number > held_manifest_ + 1) {
    needs_load_ = true;  // That is quicker than to replay what others have sealed.
  }
  if (!needs_load_ && held_manifest_ != newest().number && copy.progress().cut_offset == newest().state.offset) {
    Adopt(copy);
  }

  // It keeps missing its chance to adopt, and must not wait until its cold files are collected.
  if (held_manifest_ == newest().number) return;
  outdated_since_ms_ = outdated_since_ms_.value_or(now_ms);
  needs_load_ |= now_ms - *outdated_since_ms_ >= around_.options.grace_ms / 2;
}

void Keeper::Adopt(Copy& copy) {
  transfer_.FetchMissing(newest(), copy.folder());
  needs_load_ = true;  // If it throws.
  const storage::Adoption outcome = copy.store().Adopt(newest().state);
  needs_load_ = outcome == storage::Adoption::kMisfit;
  if (outcome != storage::Adoption::kDone) return;
  ++counts_.adoptions_total;
  tidying_.error.clear();  // It was about files that are gone.
  Hold();
}

void Keeper::Publish(Copy& copy, bool tidies) {
  const Progress progress = copy.progress();
  SharedManifest next = shelf_.Draft();
  next.log_id = copy.log_id();
  next.flush_asked = std::max(next.flush_asked, progress.flush_asked);
  const bool is_flush = progress.flush_at_marker > next.flush_done;
  if (tidies && Tidy(copy, is_flush, next.number) && is_flush) next.flush_done = progress.flush_at_marker;

  try {
    // Its cold files come from a manifest that was overtaken, and may be collected at any time.
    needs_load_ |= !transfer_.Upload(copy.store(), copy.folder(), next);
  } catch (const std::exception& error) {
    needs_load_ |= IsDamage(error);
    throw;
  }
  if (needs_load_) return;
  if (!shelf_.Publish(next)) {
    waiting_since_ms_ = NowMs();
    return Look(copy.log_id());
  }
  ++counts_.publishes_total;
  Hold();
}

// What fails here must not keep the cut from being published, since the log does not wait.
bool Keeper::Tidy(Copy& copy, bool is_flush, uint64_t manifest) {
  const int64_t end_ms = NowMs() + around_.options.patience_ms / 2;
  try {
    copy.store().Compact(is_flush);
    copy.store().Spill(is_flush, {MarkOf(manifest), [&] { return is_flush || NowMs() < end_ms; },
                                  [this] { return is_hurried_ || is_abandoned_(); }});
    tidying_ = {};
    return true;
  } catch (const std::exception& error) {
    interrupt_.Check();
    if (is_hurried_) return false;
    tidying_.error = fmt::format("cannot merge or update the cold tier: {}", error.what());
    ++counts_.failures_total;
    tidying_.retry.Delay(NowMs(), kTidyDelayMsMax);
    LogError(fmt::format("partition {} {}; it will try again", partition_, tidying_.error));
    return false;
  }
}

void Keeper::PublishRest() {
  constexpr int kAttemptsMax = 3;
  const std::shared_ptr<Copy> copy = follower_.copies().sound;
  if (!copy) return;
  copy->CutHere();
  Look(copy->log_id());
  for (int attempt = 0; attempt < kAttemptsMax && !needs_load_; ++attempt) {
    if (copy->progress().cut_offset > newest().state.offset) Publish(*copy, /*tidies=*/false);
  }
}

}  // namespace kiln::cluster
