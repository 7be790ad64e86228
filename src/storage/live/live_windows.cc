#include "storage/live/live_windows.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/log.h"
#include "model/partial_write.h"
#include "storage/indexed_batch.h"
#include "storage/whole_file.h"

namespace kiln::storage {
namespace {

// Keeps a frame far below its limit of 4 GiB.
constexpr size_t kGroupBytesMax = 64 << 20;
// Writes are refused while this many closed bins cannot be stored.
constexpr size_t kClosedBinsMax = 1 << 20;
// A checkpoint forgets idle groups, so one is due when their number has doubled.
constexpr uint64_t kGroupsWithoutCheckpoint = 4096;

}  // namespace

LiveWindows::LiveWindows(const Options& options, std::function<void(const Batch&)> store)
    : options_(options), layout_{options.directory}, store_(std::move(store)) {
  Env& env = *options.env;
  const auto is_logged = [](const std::string& name) { return name.ends_with(kLogSuffix); };
  if (env.Exists(layout_.live_checkpoint())) {
    // A killed process may have replaced the checkpoint without syncing. The log is about to be dropped on its word.
    if (!options.read_only) env.SyncDirectory(layout_.live());
    Load();
  } else if (env.Exists(layout_.live()) && std::ranges::any_of(env.List(layout_.live()), is_logged)) {
    FailDamaged(fmt::format("{} is missing", layout_.live_checkpoint().string()));
  }
  for (const LiveWindow& window : windows_) rules_.push_back(window.rule());
  if (options.read_only) return;
  if (options.live_rules && !AreSameRules(rules_, *options.live_rules)) {
    ChangeRules(*options.live_rules);
  } else if (log_bytes() > 0) {
    TidyUp(/*always_checkpoints=*/true);
  } else if (log_) {
    Install(Save(), /*on_gpu=*/true);
  }
}

// Open bins are kept if they still mean the same. Otherwise they are stored as they are, and stay closed.
void LiveWindows::ChangeRules(std::span<const LiveRule> rules) {
  LiveCheckpoint next{.positions = positions_};
  for (const LiveRule& rule : rules) {
    CheckLiveRule(rule);
    next.windows.push_back({rule});
  }
  for (LiveWindow& window : windows_) {
    const LiveRule& old = window.rule();
    const auto heir = std::ranges::find(rules, old.name, &LiveRule::name);
    if (heir == rules.end() || heir->by != old.by || heir->bin_ms != old.bin_ms) window.CloseAll();
    if (heir == rules.end()) continue;
    SavedWindow saved = window.Save();
    const int64_t first_open_bin = -FloorDiv(-saved.first_open_bin * old.bin_ms, heir->bin_ms);
    next.windows[heir - rules.begin()] = {*heir, first_open_bin, std::move(saved.open)};
  }
  StoreClosed();
  if (!log_) {
    options_.env->CreateDirectory(layout_.live());
    log_.emplace(*options_.env, layout_.live());
  }
  rules_.assign(rules.begin(), rules.end());
  Replace(std::move(next));
}

void LiveWindows::Load() {
  KILN_CHECK(!options_.is_replica() || !log_);
  is_stale_ = true;
  if (log_) log_->Cut();  // A write that failed must not come back.
  LiveCheckpoint checkpoint = LiveCheckpoint::Read(*options_.env, layout_.live_checkpoint());
  const uint64_t position = checkpoint.log_position;
  Install(std::move(checkpoint), /*on_gpu=*/false);
  is_stale_ = true;
  Log log(*options_.env, layout_.live());
  std::vector<LiveRuleStatus> counted_before(windows_.size());
  log.Replay(position, !options_.read_only, [&](uint64_t /*segment*/, std::string_view frame) {
    for (ByteReader records(frame); !records.empty();)
      Apply(LiveRecord::Read(records, windows_.size()), counted_before);
  });
  log_.emplace(std::move(log));
  is_stale_ = false;
}

void LiveWindows::Install(LiveCheckpoint checkpoint, bool on_gpu) {
  is_stale_ = true;
  compute::Accelerator* const accelerator = options_.is_replica() ? nullptr : options_.accelerator.get();
  windows_.clear();
  checkpoint_groups_ = 0;
  for (const SavedWindow& saved : checkpoint.windows) {
    try {
      windows_.emplace_back(
          saved, on_gpu && accelerator != nullptr && !accelerator->device().is_lost() ? accelerator : nullptr);
    } catch (const gpu::DeviceError&) {
      windows_.emplace_back(saved, nullptr);
    }
    checkpoint_groups_ += windows_.back().groups();
  }
  positions_ = std::move(checkpoint.positions);
  counts_.resize(windows_.size());
  is_stale_ = false;
}

void LiveWindows::WithBins(const std::function<void()>& work) {
  const std::lock_guard lock(bins_mutex_);
  if (is_stale_) Load();
  try {
    work();
  } catch (const gpu::DeviceError&) {
    Load();
    work();
  }
}

void LiveWindows::Write(const Batch& batch, const Deliveries& deliveries,
                        const std::function<void(const Batch&)>& store_raw) {
  if (rules_.empty()) return store_raw(batch);
  for (const int64_t time_ms : batch.event_times_ms) CheckSampleTime(time_ms);
  const SplitBatch split = SplitByRules(rules_, batch, deliveries, options_.env->NowMs());
  // In this order, a sender who tries again after a failure in between is not counted twice, even without a position.
  try {
    store_raw(split.raw ? *split.raw : batch);
  } catch (PartialWrite& partial) {
    if (split.raw) {
      for (PartialWrite::Loss& loss : partial.losses) loss.event = split.raw_events[loss.event];
    }
    if (!partial.is_worth_retrying() && !split.record.empty()) Commit(split.record);
    throw;
  }
  if (!split.record.empty()) Commit(split.record);
}

std::optional<Batch> LiveWindows::Bin(const Batch& batch, const Deliveries& deliveries, int64_t now_ms) {
  if (rules_.empty()) return std::nullopt;
  SplitBatch split = SplitByRules(rules_, batch, deliveries, now_ms);
  if (!split.record.empty()) WithBins([&] { Apply(split.record, counts_); });
  return std::move(split.raw);
}

bool LiveWindows::has_closed_bins() const {
  const std::lock_guard lock(bins_mutex_);
  return std::ranges::any_of(windows_, [](const LiveWindow& window) { return window.closed_bins() > 0; });
}

// Whoever gets the lock commits all that has queued up, so those who waited for a sync share the next one.
void LiveWindows::Commit(const LiveRecord& record) {
  Pending self{record};
  record.AppendTo(self.encoded);
  {
    const std::lock_guard lock(queue_mutex_);
    queue_.push_back(&self);
  }
  const std::lock_guard lock(writing_);
  while (!self.done) {
    std::vector<Pending*> group;
    {
      const std::lock_guard queueing(queue_mutex_);
      auto end = queue_.begin();
      for (size_t bytes = 0; end != queue_.end() && bytes < kGroupBytesMax; ++end) bytes += (*end)->encoded.size();
      group.assign(queue_.begin(), end);
      queue_.erase(queue_.begin(), end);
    }
    std::exception_ptr error;
    try {
      CommitGroup(group);
    } catch (...) {
      error = std::current_exception();
    }
    for (Pending* pending : group) {
      pending->done = true;
      pending->error = error;
    }
  }
  if (self.error) std::rethrow_exception(self.error);
}

void LiveWindows::CommitGroup(std::span<Pending* const> group) {
  size_t closed_bins = 0;
  WithBins([&] {
    for (const LiveWindow& window : windows_) closed_bins += window.closed_bins();
  });
  if (closed_bins >= kClosedBinsMax) StoreClosed();
  std::string frame;
  for (const Pending* pending : group) frame += pending->encoded;
  log_->Append(frame);
  try {
    const std::lock_guard lock(bins_mutex_);
    // If the GPU fails, here or in a query meanwhile, the next use of the bins replays the log, with this frame.
    if (!std::exchange(is_stale_, true)) {
      for (const Pending* pending : group) Apply(pending->record, counts_);
      is_stale_ = false;
    }
  } catch (const gpu::DeviceError& error) {
    LogWarning(fmt::format("live windows move to the CPU for now: {}", error.what()));
  }
  TidyUp(/*always_checkpoints=*/false);
}

void LiveWindows::Apply(const LiveRecord& record, std::span<LiveRuleStatus> counts) {
  const std::vector<bool> are_new = positions_.Advance(record.deliveries);
  for (size_t i = 0; i < windows_.size(); ++i) windows_[i].Add(record.by_rule[i], are_new, record.now_ms, counts[i]);
}

void LiveWindows::StoreClosed() {
  Batch batch;
  WithBins([&] {
    for (const LiveWindow& window : windows_) window.AppendClosed(batch);
  });
  if (batch.events() == 0) return;
  store_(batch);
  const std::lock_guard lock(bins_mutex_);
  for (LiveWindow& window : windows_) window.ForgetClosed();
}

// The events are safe in the log, so a failure here is no reason to fail their write.
void LiveWindows::TidyUp(bool always_checkpoints) {
  try {
    StoreClosed();
    uint64_t groups = 0;
    {
      const std::lock_guard lock(bins_mutex_);
      for (const LiveWindow& window : windows_) groups += window.groups();
    }
    if (always_checkpoints || log_->bytes() >= std::max(options_.live_log_bytes_max, 4 * checkpoint_bytes_) ||
        groups >= 2 * checkpoint_groups_ + kGroupsWithoutCheckpoint) {
      Replace(Save());
    }
  } catch (const Error& error) {
    static RareWarning warning;
    warning.Log(fmt::format("cannot store or checkpoint live windows, and will try again: {}", error.what()));
  }
}

// Loading again brings back the bins that closed since the checkpoint, so they are stored until none is left.
LiveCheckpoint LiveWindows::Save() {
  LiveCheckpoint checkpoint;
  for (bool has_closed = true; has_closed;) {
    StoreClosed();
    WithBins([&] {
      checkpoint = {.positions = positions_};
      for (LiveWindow& window : windows_) checkpoint.windows.push_back(window.Save());
      has_closed = std::ranges::any_of(windows_, [](const LiveWindow& window) { return window.closed_bins() > 0; });
    });
  }
  return checkpoint;
}

void LiveWindows::Replace(LiveCheckpoint checkpoint) {
  const uint64_t position = checkpoint.log_position = log_->Cut();
  const std::string bytes = checkpoint.Encode();
  try {
    if (!options_.is_replica()) ReplaceFile(*options_.env, layout_.live_checkpoint(), bytes);
  } catch (...) {
    // Either checkpoint may be the one on disk now, and the bins must follow that one.
    const std::lock_guard lock(bins_mutex_);
    is_stale_ = true;
    throw;
  }
  checkpoint_bytes_ = bytes.size();
  {
    const std::lock_guard lock(bins_mutex_);
    Install(std::move(checkpoint), /*on_gpu=*/true);
  }
  log_->DropBefore(position);
}

std::string LiveWindows::Checkpoint(std::span<const compute::Selection> deleted) {
  const std::lock_guard lock(writing_);
  if (!log_) return {};
  LiveCheckpoint checkpoint = Save();
  for (SavedWindow& saved : checkpoint.windows) {
    for (const compute::Selection& selection : deleted) DeleteBins(selection, saved);
    if (options_.is_replica()) SortGroups(saved.open);  // So that replicas can compare their checkpoints.
  }
  std::string bytes = checkpoint.Encode();
  Replace(std::move(checkpoint));
  return bytes;
}

std::vector<OpenSeries> LiveWindows::Read(const compute::Selection& selection) {
  const auto is_wanted = [&](const LiveRule& rule) { return MayPickSeriesOf(rule, selection); };
  std::vector<OpenSeries> found;
  if (std::ranges::none_of(rules_, is_wanted)) return found;
  const auto read = [&] {
    found.clear();
    for (LiveWindow& window : windows_) {
      if (is_wanted(window.rule())) window.Read(selection, found);
    }
  };
  if (const std::lock_guard lock(bins_mutex_); !is_stale_) {
    try {
      read();
      return found;
    } catch (const gpu::DeviceError&) {
      is_stale_ = true;
    }
  }
  const std::lock_guard lock(writing_);
  WithBins(read);
  return found;
}

std::vector<LiveRuleStatus> LiveWindows::status() const {
  const std::lock_guard lock(bins_mutex_);
  std::vector<LiveRuleStatus> status = counts_;
  for (size_t i = 0; i < status.size(); ++i) {
    status[i].name = rules_[i].name;
    status[i].groups = i < windows_.size() ? windows_[i].groups() : 0;
  }
  return status;
}

}  // namespace kiln::storage
