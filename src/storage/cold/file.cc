#include "storage/cold/file.h"

#include <absl/container/btree_set.h>
#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include <algorithm>

#include "base/time.h"
#include "model/labels.h"
#include "storage/cold/reader.h"
#include "storage/frame.h"

namespace kiln::storage {
namespace {

constexpr uint64_t kRequestBytes = 4 << 20;

struct SampleChecksums {
  uint32_t times = 0;
  uint32_t values = 0;

  void Add(const Samples& samples) {
    times = Checksum(AsChars(std::span(samples.times_ms)), times);
    values = Checksum(AsChars(std::span(samples.values)), values);
  }
  friend bool operator==(SampleChecksums, SampleChecksums) = default;
};

// Shows all of the file, in pieces that cut no row group's samples, and then checks its checksum.
void ForEachPiece(objects::ObjectStore& objects, const ColdFile& file,
                  const std::function<void(uint64_t offset, std::string_view bytes)>& visit) {
  const auto fail = [&](std::string_view why) { FailDamaged(fmt::format("{} is {}", objects.NameOf(file.key), why)); };
  const std::optional<uint64_t> size = objects.SizeOf(file.key);
  if (size != file.bytes) fail(size ? fmt::format("damaged: it has {} bytes, not {}", *size, file.bytes) : "missing");
  uint32_t checksum = 0;
  uint64_t offset = 0;
  const auto read_to = [&](uint64_t end) {
    const std::string bytes = objects.Read(file.key, offset, end - offset);
    checksum = Checksum(bytes, checksum);
    visit(std::exchange(offset, end), bytes);
  };
  for (const auto& group : file.groups) {
    if (group->place.offset - offset >= kRequestBytes) read_to(group->place.offset);
  }
  read_to(file.bytes);
  if (checksum != file.checksum) fail("damaged: its checksum is wrong");
}

SampleChecksums ReadBack(objects::ObjectStore& objects, const ColdFile& file) {
  SampleChecksums checksums;
  columnar::RowGroupDecoder decoder;
  auto group = file.groups.begin();
  ForEachPiece(objects, file, [&](uint64_t offset, std::string_view bytes) {
    for (; group != file.groups.end() && (*group)->place.offset < offset + bytes.size(); ++group) {
      const columnar::RowGroup& place = (*group)->place;
      checksums.Add(DecodeGroup(objects, **group, bytes.substr(place.offset - offset, place.bytes()), decoder));
    }
  });
  return checksums;
}

std::vector<std::string> LabelNamesOf(std::span<const std::string_view> label_keys) {
  absl::btree_set<std::string_view> names;
  for (const std::string_view key : label_keys) ForEachLabel(key, [&](Label label) { names.insert(label.name); });
  return {names.begin(), names.end()};
}

class ColdFileWriter {
 public:
  ColdFileWriter(objects::ObjectStore& objects, const ColdFilePlan& plan)
      : plan_(plan),
        file_{plan.key, plan.number},
        object_(objects.Create(plan.key)),
        parquet_([this](std::string_view bytes) { Append(bytes); }, LabelNamesOf(plan.label_keys)) {}

  // A series is cut only if it is longer than a row group, so that reading one wastes little.
  void Add(uint32_t series, const Samples& samples) {
    const size_t pieces = CeilDiv<size_t>(samples.size(), plan_.group_rows);
    for (size_t i = 0; i < pieces; ++i) {
      const size_t begin = samples.size() * i / pieces;
      const size_t rows = samples.size() * (i + 1) / pieces - begin;
      if (open_rows_ + rows > plan_.group_rows) EndGroup();
      const auto times_ms = std::span(samples.times_ms).subspan(begin, rows);
      parquet_.Add(plan_.metric, plan_.label_keys[series - plan_.first_series], times_ms,
                   std::span(samples.values).subspan(begin, rows));
      open_runs_.push_back({series, static_cast<uint32_t>(rows), {times_ms.front(), times_ms.back()}});
      open_rows_ += rows;
    }
  }

  ColdFile Finish() {
    EndGroup();
    parquet_.Finish();
    object_->Finish();
    return std::move(file_);
  }

 private:
  void Append(std::string_view bytes) {
    object_->Append(bytes);
    file_.bytes += bytes.size();
    file_.checksum = Checksum(bytes, file_.checksum);
  }

  void EndGroup() {
    file_.groups.push_back(
        std::make_shared<const ColdGroup>(plan_.key, parquet_.EndRowGroup(), std::exchange(open_runs_, {})));
    open_rows_ = 0;
  }

  const ColdFilePlan& plan_;
  ColdFile file_;
  std::unique_ptr<objects::ObjectWriter> object_;
  columnar::ParquetWriter parquet_;
  std::vector<ColdRun> open_runs_;
  size_t open_rows_ = 0;
};

// As Hive escapes a partition's value. A name too long for a folder is cut; the file's own column has it whole.
std::string EscapedMetric(std::string_view metric) {
  constexpr size_t kBytesMax = 200;
  std::string escaped;
  for (size_t i = 0; i < metric.size(); ++i) {
    const auto byte = static_cast<unsigned char>(metric[i]);
    const bool starts_character = (byte & 0xc0) != 0x80;
    if (starts_character && escaped.size() >= kBytesMax) return fmt::format("{}-{:08x}", escaped, Checksum(metric));
    const bool is_plain = absl::ascii_isalnum(byte) || byte == '_' || byte == '-' || byte == '.';
    escaped += is_plain ? std::string(1, metric[i]) : fmt::format("%{:02X}", byte);
  }
  return escaped;
}

}  // namespace

std::string ColdKey(int64_t day, std::string_view metric, std::string_view file) {
  const std::string midnight = FormatRfc3339(day * kDayMs);
  return fmt::format("day={}/metric={}/{}.parquet", midnight.substr(0, midnight.find('T')), EscapedMetric(metric),
                     file);
}

std::optional<ColdFile> WriteColdFile(objects::ObjectStore& objects, const ColdFilePlan& plan) {
  std::optional<ColdFileWriter> writer;
  SampleChecksums written;
  Samples samples;
  for (uint32_t series = plan.first_series; series < plan.first_series + plan.label_keys.size(); ++series) {
    plan.read(series, samples);
    if (samples.empty()) continue;
    if (!writer) writer.emplace(objects, plan);
    writer->Add(series, samples);
    written.Add(samples);
  }
  if (!writer) return std::nullopt;
  ColdFile file = writer->Finish();
  writer.reset();
  if (ReadBack(objects, file) != written) {
    FailDamaged(fmt::format("{} does not read back as it was written", objects.NameOf(plan.key)));
  }
  return file;
}

void CheckColdFile(objects::ObjectStore& objects, const ColdFile& file) { ReadBack(objects, file); }

void CheckColdBytes(objects::ObjectStore& objects, const ColdFile& file) {
  ForEachPiece(objects, file, [](uint64_t /*offset*/, std::string_view /*bytes*/) {});
}

void CopyColdFile(objects::ObjectStore& from, objects::ObjectStore& to, const ColdFile& file) {
  const auto copy = to.Create(file.key);
  ForEachPiece(from, file, [&](uint64_t /*offset*/, std::string_view bytes) { copy->Append(bytes); });
  copy->Finish();
}

}  // namespace kiln::storage
