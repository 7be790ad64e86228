#include "cluster/log/cutting.h"

#include <absl/container/flat_hash_map.h>
#include <fmt/format.h>

#include <algorithm>
#include <span>
#include <utility>

#include "cluster/log/record.h"
#include "cluster/partitioning.h"

namespace kiln::cluster {
namespace {

// The most that each thing adds to an encoded record.
constexpr size_t kRecordCost = 64;
constexpr size_t kTextCost = 4;      // Besides its bytes.
constexpr size_t kMessageCost = 48;  // With the suffix of a piece's stream.
constexpr size_t kEventCost = 16;
constexpr size_t kFieldCost = 12;

size_t EmptyRecordCost(const storage::OwnSeries& own) {
  std::string bytes;
  own.AppendTo(bytes);
  return kRecordCost + bytes.size();
}

// Those entries of a batch's list that a record uses, each text once.
class UsedTexts {
 public:
  explicit UsedTexts(const StringList& all) : all_(all), firsts_(all.size()), positions_(all.size(), kUnused) {
    absl::flat_hash_map<std::string_view, uint32_t> by_text;
    by_text.reserve(all.size());
    for (uint32_t i = 0; i < all.size(); ++i) firsts_[i] = by_text.try_emplace(all[i], i).first->second;
  }

  size_t size() const { return used_.size(); }
  size_t CostOf(uint32_t entry) const { return PositionOf(entry) == kUnused ? kTextCost + all_[entry].size() : 0; }
  uint32_t PositionOf(uint32_t entry) const { return positions_[firsts_[entry]]; }

  // Returns what that costs.
  size_t Use(uint32_t entry) {
    const size_t cost = CostOf(entry);
    if (cost == 0) return 0;
    positions_[firsts_[entry]] = static_cast<uint32_t>(used_.size());
    used_.push_back(firsts_[entry]);
    return cost;
  }
  void KeepFirst(size_t count) {
    for (; used_.size() > count; used_.pop_back()) positions_[used_.back()] = kUnused;
  }
  StringList List() const {
    StringList list;
    for (const uint32_t entry : used_) list.Add(all_[entry]);
    return list;
  }

 private:
  static constexpr uint32_t kUnused = UINT32_MAX;

  const StringList& all_;
  std::vector<uint32_t> firsts_;  // By entry: the first with its text.
  std::vector<uint32_t> positions_;
  std::vector<uint32_t> used_;
};

class Cutter {
 public:
  Cutter(const Batch& batch, const Deliveries& deliveries, const storage::OwnSeries& own, size_t bytes_max)
      : batch_(batch), deliveries_(deliveries), own_(own), bytes_max_(bytes_max) {}

  // Takes one partition's events, ascending.
  std::vector<std::string> Cut(std::span<uint32_t> events) {
    const std::vector<Deliveries::Message>& messages = deliveries_.messages;
    for (auto next = messages.begin(); !events.empty();) {
      next = std::ranges::upper_bound(next, messages.end(), events.front(), {}, &Deliveries::Message::events_end);
      const Deliveries::Message* message = next == messages.end() ? nullptr : &*next;
      const auto end = message == nullptr ? events.end() : std::ranges::lower_bound(events, message->events_end);
      AddShare(message, {events.begin(), end});
      events = {end, events.end()};
    }
    Close();
    return std::exchange(records_, {});
  }

 private:
  // Some of an event's fields.
  struct Slice {
    uint32_t event;
    uint32_t begin;
    uint32_t end;
  };
  // Of a message.
  struct Piece {
    const Deliveries::Message* message;
    uint32_t number;
    uint32_t slices_end;
  };

  uint32_t FirstFieldOf(uint32_t event) const { return event == 0 ? 0 : batch_.event_ends[event - 1]; }

  // `message` is null for the events after the last one.
  void AddShare(const Deliveries::Message* message, std::span<uint32_t> events) {
    if (TryAddWhole(message, events)) return;
    if (!slices_.empty()) {
      Close();
      if (TryAddWhole(message, events)) return;
    }
    AddInPieces(message, events);
  }

  bool TryAddWhole(const Deliveries::Message* message, std::span<const uint32_t> events) {
    const auto [cost, slices, keys, metrics, streams] =
        std::tuple(cost_, slices_.size(), keys_.size(), metrics_.size(), streams_.size());
    BeginPiece(message);
    for (size_t i = 0; i < events.size() && cost_ <= bytes_max_; ++i) {
      const Slice slice = {events[i], FirstFieldOf(events[i]), batch_.event_ends[events[i]]};
      slices_.push_back(slice);
      cost_ += kEventCost + keys_.Use(batch_.event_labels[slice.event]) + kFieldCost * (slice.end - slice.begin);
      for (uint32_t field = slice.begin; field < slice.end; ++field) cost_ += metrics_.Use(batch_.field_metrics[field]);
    }
    if (cost_ <= bytes_max_) {
      EndPiece(message, 0);
      return true;
    }
    cost_ = cost;
    slices_.resize(slices);
    keys_.KeepFirst(keys);
    metrics_.KeepFirst(metrics);
    streams_.KeepFirst(streams);
    return false;
  }

  // The oldest first, or a live window would close its bins on one piece, and find the next one late.
  void AddInPieces(const Deliveries::Message* message, std::span<uint32_t> events) {
    const auto time_of = [this](uint32_t event) { return batch_.event_times_ms[event]; };
    if (!std::ranges::is_sorted(events, {}, time_of)) std::ranges::stable_sort(events, {}, time_of);
    uint32_t number = 0;
    BeginPiece(message);
    for (const uint32_t event : events) {
      for (uint32_t field = FirstFieldOf(event); field < batch_.event_ends[event]; ++field) {
        if (TryAddField(event, field)) continue;
        EndPiece(message, number++);
        Close();
        BeginPiece(message);
        KILN_CHECK(TryAddField(event, field));
      }
    }
    EndPiece(message, number);
  }

  bool TryAddField(uint32_t event, uint32_t field) {
    const uint32_t key = batch_.event_labels[event];
    const uint32_t metric = batch_.field_metrics[field];
    const bool starts_slice = slices_.empty() || slices_.back().event != event;
    const size_t cost = kFieldCost + metrics_.CostOf(metric) + (starts_slice ? kEventCost + keys_.CostOf(key) : 0);
    if (cost_ + cost > bytes_max_) return false;
    cost_ += cost;
    metrics_.Use(metric);
    if (starts_slice) {
      keys_.Use(key);
      slices_.push_back({event, field, field});
    }
    ++slices_.back().end;
    return true;
  }

  void BeginPiece(const Deliveries::Message* message) {
    if (message != nullptr) cost_ += kMessageCost + streams_.Use(message->stream);
  }

  void EndPiece(const Deliveries::Message* message, uint32_t number) {
    if (message == nullptr) return;
    pieces_.push_back({message, number, static_cast<uint32_t>(slices_.size())});
    if (number > 0) streams_.KeepFirst(0);  // It opened the record, and has paid for a name of its own.
  }

  void Close() {
    if (slices_.empty()) return;
    records_.push_back(EncodeRecord(SamplesRecord{GatherBatch(), GatherDeliveries(), own_}));
    KILN_CHECK(records_.back().size() <= bytes_max_);
    cost_ = empty_cost_;
    slices_.clear();
    pieces_.clear();
    for (UsedTexts* texts : {&keys_, &metrics_, &streams_}) texts->KeepFirst(0);
  }

  Batch GatherBatch() const {
    Batch gathered{.label_keys = keys_.List(), .metrics = metrics_.List()};
    size_t samples = 0;
    for (const Slice& slice : slices_) samples += slice.end - slice.begin;
    gathered.field_metrics.reserve(samples);
    gathered.field_values.reserve(samples);
    for (const auto [event, begin, end] : slices_) {
      for (uint32_t field = begin; field < end; ++field) {
        gathered.AddField(metrics_.PositionOf(batch_.field_metrics[field]), batch_.field_values[field]);
      }
      gathered.EndEvent(keys_.PositionOf(batch_.event_labels[event]), batch_.event_times_ms[event]);
    }
    return gathered;
  }

  Deliveries GatherDeliveries() const {
    Deliveries gathered{.streams = streams_.List(), .are_requests = deliveries_.are_requests};
    for (const auto [message, number, slices_end] : pieces_) {
      const uint32_t stream =
          number == 0 ? streams_.PositionOf(message->stream)
                      : gathered.streams.Add(fmt::format("{}{}{}", deliveries_.streams[message->stream], '\0', number));
      gathered.messages.push_back({stream, slices_end, message->position});
    }
    return gathered;
  }

  const Batch& batch_;
  const Deliveries& deliveries_;
  const storage::OwnSeries& own_;
  const size_t bytes_max_;
  const size_t empty_cost_ = EmptyRecordCost(own_);
  std::vector<std::string> records_;

  // The open record.
  size_t cost_ = empty_cost_;
  UsedTexts keys_{batch_.label_keys};
  UsedTexts metrics_{batch_.metrics};
  UsedTexts streams_{deliveries_.streams};
  std::vector<Slice> slices_;
  std::vector<Piece> pieces_;
};

}  // namespace

size_t SeriesBytesMax(const Deliveries& deliveries, const storage::OwnSeries& own, size_t record_bytes_max) {
  size_t stream_bytes = 0;
  for (size_t i = 0; i < deliveries.streams.size(); ++i) {
    stream_bytes = std::max(stream_bytes, deliveries.streams[i].size());
  }
  const size_t taken = EmptyRecordCost(own) + kMessageCost + stream_bytes + kEventCost + kFieldCost + 3 * kTextCost;
  if (taken > record_bytes_max / 2) {
    throw Error(ErrorKind::kLimitExceeded,
                fmt::format("a write needs {} bytes in each record besides its samples, and a message of the cluster's "
                            "log has {}; raise the topic's max.message.bytes",
                            taken, record_bytes_max));
  }
  return record_bytes_max - taken;
}

std::vector<std::vector<std::string>> CutIntoRecords(const Batch& batch, const Deliveries& deliveries,
                                                     const storage::OwnSeries& own, uint32_t partitions,
                                                     size_t record_bytes_max) {
  uint32_t delivered = 0;
  for (const Deliveries::Message& message : deliveries.messages) {
    KILN_CHECK(message.stream < deliveries.streams.size() && message.events_end <= batch.events());
    KILN_CHECK(std::exchange(delivered, message.events_end) <= message.events_end);
  }
  std::vector<uint32_t> key_partitions(batch.label_keys.size());
  for (size_t i = 0; i < key_partitions.size(); ++i) {
    key_partitions[i] = ClusterPartitionOf(batch.label_keys[i], partitions);
  }
  std::vector<std::vector<uint32_t>> events(partitions);
  for (uint32_t event = 0, field = 0; event < batch.events(); field = batch.event_ends[event++]) {
    if (batch.event_ends[event] > field) events[key_partitions[batch.event_labels[event]]].push_back(event);
  }
  Cutter cutter(batch, deliveries, own, record_bytes_max);
  std::vector<std::vector<std::string>> records(partitions);
  for (uint32_t partition = 0; partition < partitions; ++partition) records[partition] = cutter.Cut(events[partition]);
  return records;
}

}  // namespace kiln::cluster
