#include "storage/cold/day_list.h"

#include <algorithm>
#include <utility>

#include "storage/fields.h"
#include "storage/frame.h"
#include "storage/window.h"

namespace kiln::storage {
namespace {

void AppendGroup(std::string& out, const ColdGroup& group) {
  AppendVarint(out, group.place.offset);
  AppendVarint(out, group.place.time_bytes);
  AppendVarint(out, group.place.value_bytes);
  AppendFixed(out, group.place.checksum);
  AppendVarint(out, group.runs.size());
  ColdRun previous = {.times = {0, 0}};
  for (const ColdRun& run : group.runs) {
    AppendSignedVarint(out, int64_t{run.series} - previous.series);
    AppendVarint(out, run.rows);
    AppendSignedVarint(out, run.times.min_ms - previous.times.min_ms);
    AppendVarint(out, run.times.max_ms - run.times.min_ms);
    previous = run;
  }
}

ColdGroup ReadGroup(ByteReader& reader, const std::string& key, size_t series_count) {
  ColdGroup group{key};
  group.place.offset = reader.Varint();
  group.place.time_bytes = static_cast<uint32_t>(reader.Varint());
  group.place.value_bytes = static_cast<uint32_t>(reader.Varint());
  group.place.checksum = reader.Fixed<uint32_t>();
  group.runs.resize(reader.Count());
  ColdRun previous = {.times = {0, 0}};
  for (ColdRun& run : group.runs) {
    run.series = previous.series + static_cast<uint32_t>(reader.SignedVarint());
    run.rows = static_cast<uint32_t>(reader.Varint());
    run.times.min_ms = CheckedTime(previous.times.min_ms, reader.SignedVarint());
    run.times.max_ms = CheckedTime(run.times.min_ms, static_cast<int64_t>(reader.Varint()));
    if (run.series >= series_count || run.rows == 0) FailDamaged("it lists rows of no series");
    if (run.times.empty() || DayOf(run.times.min_ms) != DayOf(run.times.max_ms) ||
        run.rows > columnar::kRowGroupRowsMax - group.place.rows) {
      FailDamaged("it lists rows that no file can have");
    }
    group.place.rows += run.rows;
    previous = run;
  }
  if (group.runs.empty()) FailDamaged("it lists a row group without rows");
  return group;
}

ColdFile ReadListedFile(ByteReader& reader, size_t series_count) {
  ColdFile file = {ReadColdKey(reader), reader.Varint(), reader.Varint(), reader.Fixed<uint32_t>()};
  file.groups.resize(reader.Count());
  uint64_t end = 0;
  for (auto& group : file.groups) {
    group = std::make_shared<const ColdGroup>(ReadGroup(reader, file.key, series_count));
    const columnar::RowGroup& place = group->place;
    if (place.offset < end || place.offset >= file.bytes || place.bytes() > file.bytes - place.offset) {
      FailDamaged("it lists a row group outside its file");
    }
    end = place.offset + place.bytes();
  }
  if (file.groups.empty()) FailDamaged("it lists a file without rows");
  return file;
}

}  // namespace

ColdTotals ColdFile::totals() const {
  ColdTotals totals{.bytes = bytes, .files = 1};
  for (const auto& group : groups) {
    totals.samples += group->place.rows;
    for (const ColdRun& run : group->runs) totals.times.Include(run.times);
  }
  return totals;
}

uint64_t MetricDay::bytes() const {
  uint64_t total = sizeof(*this);
  for (size_t i = 0; i < label_keys.size(); ++i) total += sizeof(size_t) + label_keys[i].size();
  for (const ColdFile& file : files) {
    total += sizeof(file) + file.key.size();
    for (const auto& group : file.groups)
      total += sizeof(*group) + file.key.size() + group->runs.size() * sizeof(ColdRun);
  }
  return total;
}

const DayContents::Metric* DayContents::Find(std::string_view name) const {
  const auto found = std::ranges::lower_bound(metrics, name, {}, &Metric::name);
  return found != metrics.end() && found->name == name ? &*found : nullptr;
}

uint64_t DayContents::bytes() const {
  uint64_t total = sizeof(*this);
  for (const Metric& metric : metrics) total += sizeof(metric) + metric.name.size();
  return total;
}

DayContents DayListReader::Contents() const {
  return InFile(path_, [&] {
    const StoredIndex index = ReadIndex(FrameKind::kDayList, path_, bytes());
    ByteReader reader(index.plain);
    DayContents contents{std::vector<DayContents::Metric>(reader.Count())};
    if (contents.metrics.empty()) FailDamaged("it lists no metric");
    std::string_view previous;
    for (DayContents::Metric& metric : contents.metrics) {
      metric = {std::string(reader.String()), reader.Varint(), ColdTotals::Read(reader), reader.Varint()};
      if (metric.name <= std::exchange(previous, metric.name)) FailDamaged("its metrics are out of order");
    }
    return contents;
  });
}

std::string_view DayListReader::Stored(const DayContents::Metric& metric) const {
  return InFile(path_, [&] {
    const auto stored = ReadFrame(FrameKind::kDayList, bytes(), metric.offset);
    if (!stored) FailDamaged("the checksum of a metric's part is wrong");
    return *stored;
  });
}

MetricDay DayListReader::Read(const DayContents::Metric& metric) const {
  const std::string_view stored = Stored(metric);
  return InFile(path_, [&] {
    const std::string plain = Decompress(stored);
    ByteReader reader(plain);
    MetricDay day{ReadLabelKeys(reader), std::vector<ColdFile>(reader.Count())};
    if (day.files.empty()) FailDamaged("it lists a metric without files");
    for (ColdFile& file : day.files) {
      file = ReadListedFile(reader, day.label_keys.size());
      if (!Covers(metric.totals.times, file.totals().times)) FailDamaged("a metric has rows outside its times");
    }
    return day;
  });
}

void DayListWriter::Add(std::string_view name, const MetricDay& metric, uint64_t small_files) {
  if (metric.files.empty()) return;
  ColdTotals totals;
  std::string plain;
  AppendList(plain, metric.label_keys);
  AppendVarint(plain, metric.files.size());
  for (const ColdFile& file : metric.files) {
    totals.Add(file.totals());
    AppendString(plain, file.key);
    AppendVarint(plain, file.number);
    AppendVarint(plain, file.bytes);
    AppendFixed(plain, file.checksum);
    AppendVarint(plain, file.groups.size());
    for (const auto& group : file.groups) AppendGroup(plain, *group);
  }
  Append({std::string(name), 0, totals, small_files}, Compress(plain));
}

void DayListWriter::Copy(const DayListReader& from, const DayContents::Metric& metric) {
  Append(metric, from.Stored(metric));
}

void DayListWriter::Append(DayContents::Metric metric, std::string_view stored) {
  if (!file_) file_ = env_.Create(path_);
  file_->Append(FrameHeader(FrameKind::kDayList, bytes_, stored).append(stored));
  metric.offset = bytes_;
  bytes_ += kFrameHeaderBytes + stored.size();
  contents_.metrics.push_back(std::move(metric));
}

ColdTotals DayListWriter::Finish() {
  ColdTotals totals;
  if (!file_) return totals;
  std::ranges::sort(contents_.metrics, {}, &DayContents::Metric::name);
  std::string plain;
  AppendVarint(plain, contents_.metrics.size());
  for (const DayContents::Metric& metric : contents_.metrics) {
    totals.Add(metric.totals);
    AppendString(plain, metric.name);
    AppendVarint(plain, metric.offset);
    metric.totals.AppendTo(plain);
    AppendVarint(plain, metric.small_files);
  }
  file_->Append(EncodeIndex(FrameKind::kDayList, path_, bytes_, plain));
  file_->Sync();
  return totals;
}

}  // namespace kiln::storage
