#include "storage/log_record.h"

#include <array>
#include <utility>

#include "model/labels.h"
#include "storage/fields.h"

namespace kiln::storage {
namespace {

// Neighbouring entries are close, so a column holds their differences.
class DeltaWriter {
 public:
  [[gnu::flatten]] void Add(int64_t value) { AppendSignedVarint(bytes_, value - std::exchange(previous_, value)); }
  std::string_view bytes() const { return bytes_; }

 private:
  std::string bytes_;
  int64_t previous_ = 0;
};

class DeltaReader {
 public:
  explicit DeltaReader(std::string_view bytes) : reader_(bytes) {}
  bool empty() const { return reader_.empty(); }
  int64_t Next() { return static_cast<int64_t>(previous_ += static_cast<uint64_t>(reader_.SignedVarint())); }

 private:
  ByteReader reader_;
  uint64_t previous_ = 0;
};

// The number tells the partition, so that replay can pass over events whose labels it never saw.
int64_t NumberOfSet(uint32_t set, uint32_t partition, uint32_t partitions) {
  return int64_t{set} * partitions + partition;
}

void Spell(uint64_t number, std::string_view text, std::string& spellings) {
  AppendVarint(spellings, number);
  AppendString(spellings, text);
}

template <typename Numbers, typename AddToIndex>
void ReadSpellings(ByteReader spellings, Numbers& numbers, AddToIndex&& add) {
  std::vector<uint64_t> logged;
  StringList texts;
  while (!spellings.empty()) {
    logged.push_back(spellings.Varint());
    texts.Add(spellings.String());
  }
  const std::vector<uint32_t> added = add(std::span(logged), texts);
  for (size_t i = 0; i < added.size(); ++i) numbers[logged[i]] = added[i];
}

template <typename Numbers>
uint32_t Translate(const Numbers& numbers, uint64_t logged) {
  const auto found = numbers.find(logged);
  if (found == numbers.end()) FailDamaged("an event names labels or a metric that the log lacks");
  return found->second;
}

}  // namespace

DraftRecord::DraftRecord(const IndexedBatch& indexed, uint32_t partitions)
    : batch(indexed), event_sets(batch.event_ends.size()) {
  DeltaWriter label_sets;
  DeltaWriter times;
  DeltaWriter ends;
  DeltaWriter field_metrics;
  for (size_t event = 0, field = 0; event < batch.event_ends.size(); field = batch.event_ends[event++]) {
    event_sets[event] = batch.field_keys[field].label_set;
    label_sets.Add(NumberOfSet(event_sets[event], batch.event_partitions[event], partitions));
    times.Add(batch.event_times_ms[event]);
    ends.Add(batch.event_ends[event]);
  }
  std::array<uint32_t, 256> listed;
  listed.fill(index::kNotIndexed);
  for (const auto [metric, set] : batch.field_keys) {
    if (std::exchange(listed[metric % listed.size()], metric) != metric) metrics.push_back(metric);
    field_metrics.Add(metric);
  }
  for (const DeltaWriter* column : {&label_sets, &times, &ends, &field_metrics}) AppendString(columns, column->bytes());
}

void RecordEncoder::Append(const DraftRecord& record, std::string& frame) {
  std::string spellings;
  for (const uint32_t metric : record.metrics) {
    if (metric >= spelled_metrics_.size()) spelled_metrics_.resize(metric + 1);
    if (!spelled_metrics_[metric]) Spell(metric, index_.MetricName(metric), spellings);
    spelled_metrics_[metric] = true;
  }
  AppendString(frame, spellings);
  spellings.clear();
  for (size_t event = 0; event < record.event_sets.size(); ++event) {
    const uint32_t set = record.event_sets[event];
    if (set >= spelled_partitions_.size()) spelled_partitions_.resize(set + 1, kNotSpelled);
    if (spelled_partitions_[set] != kNotSpelled) continue;
    spelled_partitions_[set] = record.batch.event_partitions[event];
    Spell(NumberOfSet(set, spelled_partitions_[set], partitions_), index_.LabelKey(set), spellings);
  }
  AppendString(frame, spellings);
  frame.append(record.columns);
  AppendString(frame, AsChars(std::span(record.batch.field_values)));
}

void RecordEncoder::Forget(const std::vector<bool>& partitions) {
  spelled_metrics_.clear();
  for (uint8_t& partition : spelled_partitions_) {
    if (partition != kNotSpelled && partitions[partition]) partition = kNotSpelled;
  }
}

IndexedBatch RecordDecoder::Read(ByteReader& frame, const std::vector<bool>& wanted) {
  ReadSpellings(ByteReader(frame.String()), metrics_, [&](auto /*numbers*/, const StringList& names) {
    CheckMetricNames(names);
    return index_.AddMetrics(names);
  });
  ReadSpellings(ByteReader(frame.String()), label_sets_, [&](auto numbers, const StringList& keys) {
    CheckLabelKeys(keys);
    for (size_t i = 0; i < keys.size(); ++i) {
      if (numbers[i] % partitions_ != PartitionOf(keys[i], partitions_))
        FailDamaged("labels are in the wrong partition");
    }
    return index_.AddLabelSets(keys);
  });
  DeltaReader label_sets(frame.String());
  DeltaReader times(frame.String());
  DeltaReader ends(frame.String());
  DeltaReader metrics(frame.String());
  ByteReader values(frame.String());

  IndexedBatch batch;
  batch.field_keys.reserve(values.size() / sizeof(double));
  batch.field_values.reserve(values.size() / sizeof(double));
  for (int64_t field = 0; !label_sets.empty();) {
    const auto number = static_cast<uint64_t>(label_sets.Next());
    const int64_t time_ms = CheckedTime(times.Next());
    const bool keep = wanted[number % partitions_];
    const uint32_t set = keep ? Translate(label_sets_, number) : 0;
    const int64_t end = ends.Next();
    if (end <= field) FailDamaged("an event has no field");
    for (; field < end; ++field) {
      const int64_t metric = metrics.Next();
      const auto value = values.Fixed<double>();
      if (!keep) continue;
      batch.field_keys.push_back({Translate(metrics_, metric), set});
      batch.field_values.push_back(value);
    }
    if (keep) batch.EndEvent(static_cast<uint32_t>(number % partitions_), time_ms);
  }
  return batch;
}

}  // namespace kiln::storage
