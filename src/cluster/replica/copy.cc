#include "cluster/replica/copy.h"

#include <fmt/format.h>

#include <algorithm>
#include <deque>

#include "cluster/log/record.h"

namespace kiln::cluster {
namespace {

// Without a marker, a copy cuts by itself once it is this far past the bounds on size or age.
constexpr int kOverdueFactor = 2;
// Bounds the decoded entries that wait to be applied together.
constexpr size_t kAppliedSamplesMax = 1 << 20;

storage::Options StoreOptionsFor(const Surroundings& around, const Copy::Origin& origin) {
  storage::Options options = around.options.storage;
  options.directory = *origin.folder;
  options.commons = around.commons;
  options.cold_store = origin.cold_store;
  return options;
}

Record DecodeEntry(const LogEntry& entry) {
  try {
    return DecodeRecord(entry.bytes);
  } catch (const Error& error) {
    throw Error(error.kind(),
                fmt::format("the log's entry at offset {} cannot be read: {}", entry.offset, error.what()));
  }
}

// Writes that go to the store in one step.
class WriteGroup {
 public:
  explicit WriteGroup(storage::ReplicaStore& store) : store_(store) {}

  void Add(SamplesRecord record, int64_t time_ms) {
    const auto& [batch, deliveries, own] = records_.emplace_back(std::move(record));
    writes_.push_back({batch, deliveries, own, std::clamp(time_ms, -kTimeMsMax, kTimeMsMax)});
    samples_ += batch.samples();
    if (samples_ >= kAppliedSamplesMax) Apply();
  }

  void Apply() {
    store_.Apply(writes_);
    writes_.clear();
    records_.clear();
    samples_ = 0;
  }

 private:
  storage::ReplicaStore& store_;
  std::deque<SamplesRecord> records_;
  std::vector<storage::LoggedWrite> writes_;
  size_t samples_ = 0;
};

}  // namespace

Copy::Copy(Surroundings& around, const Origin& origin)
    : around_(around),
      folder_(origin.folder),
      log_id_(around.log.id()),
      sender_(origin.sender),
      end_offset_at_load_(origin.end_offset),
      store_(StoreOptionsFor(around, origin), origin.manifest.state),
      reader_(around.log.Read(origin.manifest.partition, origin.manifest.state.offset)),
      draft_{.offset = origin.manifest.state.offset,
             .end_offset = origin.end_offset,
             .marked_offset = origin.manifest.state.offset,
             .cut_offset = origin.manifest.state.offset,
             .flush_asked = origin.manifest.flush_asked,
             .flush_at_marker = origin.manifest.flush_done},
      shown_(draft_) {}

bool Copy::Advance(int64_t wait_ms) {
  const int64_t offset_before = draft_.offset;
  const std::vector<LogEntry> entries = reader_->Read(wait_ms);
  Apply(entries);
  draft_.offset = reader_->position();
  draft_.end_offset = std::max({draft_.end_offset, draft_.offset, reader_->known_end()});

  const int64_t now_ms = around_.env().NowMs();
  if (draft_.offset > draft_.cut_offset) {
    draft_.uncut_since_ms = std::min(draft_.uncut_since_ms.value_or(now_ms), now_ms);
    const uint64_t bytes_max = storage::ShareOf(store_.options(), store_.options().log_bytes_max);
    draft_.uncut_pressure =
        std::max(store_.head_pressure(), static_cast<double>(uncut_bytes_) / static_cast<double>(bytes_max + 1));
    // Old entries that are being replayed are no reason to cut after each.
    const bool is_too_old =
        entries.empty() && now_ms - *draft_.uncut_since_ms >= kOverdueFactor * around_.publish_interval_ms();
    if (is_too_old || draft_.uncut_pressure >= kOverdueFactor) CutHere();
  }
  Show();
  return draft_.offset != offset_before;
}

void Copy::Apply(std::span<const LogEntry> entries) {
  WriteGroup group(store_);
  for (const LogEntry& entry : entries) {
    const int64_t offset_after = entry.offset + 1;
    if (!draft_.uncut_since_ms) draft_.uncut_since_ms = std::max<int64_t>(entry.time_ms, 0);
    uncut_bytes_ += entry.bytes.size();

    if (const std::optional<CutMarker> marker = CutMarker::Decode(entry.bytes)) {
      group.Apply();
      Obey(*marker, offset_after);
      continue;
    }
    Record record = DecodeEntry(entry);
    if (auto* const samples = std::get_if<SamplesRecord>(&record)) {
      group.Add(std::move(*samples), entry.time_ms);
    } else if (const auto* const deletion = std::get_if<DeletionRecord>(&record)) {
      group.Apply();
      store_.DeleteAt(offset_after, deletion->selections);
      NoteCut(offset_after);
    } else {
      draft_.flush_asked = offset_after;
    }
  }
  group.Apply();
}

void Copy::Obey(const CutMarker& marker, int64_t offset_after) {
  if (marker.seen_offset < draft_.marked_offset) return;
  draft_.marked_offset = offset_after;
  store_.Cut(offset_after, /*expires=*/draft_.flush_asked > draft_.flush_at_marker);
  draft_.flush_at_marker = draft_.flush_asked;
  draft_.marker_sender = marker.sender == sender_ ? Sender::kThisOwner : Sender::kAnother;
  NoteCut(offset_after);
}

void Copy::CutHere() {
  if (draft_.offset == draft_.cut_offset) return;
  store_.Cut(draft_.offset);
  NoteCut(draft_.offset);
}

void Copy::NoteCut(int64_t offset) {
  draft_.offset = draft_.cut_offset = offset;
  draft_.end_offset = std::max(draft_.end_offset, offset);
  draft_.uncut_since_ms.reset();
  draft_.uncut_pressure = 0;
  uncut_bytes_ = 0;
  Show();
}

void Copy::Show() {
  const std::lock_guard lock(mutex_);
  shown_ = draft_;
}

Progress Copy::progress() const {
  const std::lock_guard lock(mutex_);
  return shown_;
}

}  // namespace kiln::cluster
