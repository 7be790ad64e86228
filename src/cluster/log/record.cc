#include "cluster/log/record.h"

#include <fmt/format.h>
#include <zstd.h>

#include <utility>

#include "storage/fields.h"

namespace kiln::cluster {
namespace {

using storage::FailDamaged;
using storage::FrameKind;

enum class RecordKind : char { kSamples = 'S', kDeletion = 'D', kFlush = 'F' };
enum class Packing : char { kPlain = 'P', kZstd = 'Z' };

// Like bytes lie together, so that the zeros of round numbers pack well.
void AppendBytePlanes(std::string& out, std::span<const double> values) {
  const size_t begin = out.size();
  out.resize(begin + values.size_bytes());
  const char* const from = AsChars(values).data();
  for (size_t plane = 0; plane < sizeof(double); ++plane) {
    char* const to = out.data() + begin + plane * values.size();
    for (size_t i = 0; i < values.size(); ++i) to[i] = from[i * sizeof(double) + plane];
  }
}

std::vector<double> ReadBytePlanes(ByteReader& reader, size_t count) {
  const std::string_view planes = reader.Bytes(count * sizeof(double));
  std::vector<double> values(count);
  char* const to = reinterpret_cast<char*>(values.data());
  for (size_t i = 0; i < count; ++i) {
    for (size_t plane = 0; plane < sizeof(double); ++plane) to[i * sizeof(double) + plane] = planes[plane * count + i];
  }
  return values;
}

template <typename T>
void AppendDifferences(std::string& out, std::span<const T> column) {
  uint64_t previous = 0;
  for (const T value : column) {
    AppendSignedVarint(out, static_cast<int64_t>(value - std::exchange(previous, value)));
  }
}

std::vector<uint32_t> ReadPositions(ByteReader& reader, size_t count, size_t list_size) {
  std::vector<uint32_t> positions(count);
  uint64_t position = 0;
  for (uint32_t& entry : positions) {
    position += static_cast<uint64_t>(reader.SignedVarint());
    if (position >= list_size) FailDamaged("it names labels or a metric that it lacks");
    entry = static_cast<uint32_t>(position);
  }
  return positions;
}

// Where the next run of a column ends, given its length.
uint32_t ReadEnd(ByteReader& reader, uint32_t previous, size_t column_size) {
  const uint64_t length = reader.Varint();
  if (length > column_size - previous) FailDamaged("its parts are longer than the whole");
  return static_cast<uint32_t>(previous + length);
}

void AppendBatch(std::string& out, const Batch& batch) {
  const size_t samples = batch.event_ends.empty() ? 0 : batch.event_ends.back();
  storage::AppendList(out, batch.metrics);
  storage::AppendList(out, batch.label_keys);
  AppendVarint(out, batch.events());
  AppendVarint(out, samples);
  AppendDifferences(out, std::span(batch.event_labels));
  AppendDifferences(out, std::span(batch.event_times_ms));
  uint32_t previous = 0;
  for (const uint32_t end : batch.event_ends) AppendVarint(out, end - std::exchange(previous, end));
  AppendDifferences(out, std::span(batch.field_metrics).first(samples));
  AppendBytePlanes(out, std::span(batch.field_values).first(samples));
}

Batch ReadBatch(ByteReader& reader) {
  Batch batch;
  batch.metrics = storage::ReadList(reader);
  storage::CheckMetricNames(batch.metrics);
  batch.label_keys = storage::ReadLabelKeys(reader);
  const size_t events = reader.Count();
  const size_t samples = reader.Count();
  batch.event_labels = ReadPositions(reader, events, batch.label_keys.size());
  batch.event_times_ms.resize(events);
  int64_t time_ms = 0;
  for (int64_t& entry : batch.event_times_ms) entry = time_ms = storage::CheckedTime(time_ms, reader.SignedVarint());
  batch.event_ends.resize(events);
  uint32_t end = 0;
  for (uint32_t& entry : batch.event_ends) entry = end = ReadEnd(reader, end, samples);
  if (end != samples) FailDamaged("it has fields outside its events");
  batch.field_metrics = ReadPositions(reader, samples, batch.metrics.size());
  batch.field_values = ReadBytePlanes(reader, samples);
  return batch;
}

void AppendDeliveries(std::string& out, const Deliveries& deliveries) {
  AppendVarint(out, deliveries.are_requests ? 1 : 0);
  storage::AppendList(out, deliveries.streams);
  AppendVarint(out, deliveries.messages.size());
  Deliveries::Message previous;
  for (const Deliveries::Message& message : deliveries.messages) {
    AppendVarint(out, message.stream);
    AppendVarint(out, message.events_end - previous.events_end);
    AppendSignedVarint(out, static_cast<int64_t>(message.position.high - previous.position.high));
    AppendSignedVarint(out, static_cast<int64_t>(message.position.low - previous.position.low));
    previous = message;
  }
}

Deliveries ReadDeliveries(ByteReader& reader, size_t events) {
  Deliveries deliveries;
  deliveries.are_requests = reader.Varint() != 0;
  deliveries.streams = storage::ReadList(reader);
  Deliveries::Message message;
  for (size_t count = reader.Count(); count > 0; --count) {
    const uint64_t stream = reader.Varint();
    if (stream >= deliveries.streams.size()) FailDamaged("it names a stream that it lacks");
    message.stream = static_cast<uint32_t>(stream);
    message.events_end = ReadEnd(reader, message.events_end, events);
    message.position.high += static_cast<uint64_t>(reader.SignedVarint());
    message.position.low += static_cast<uint64_t>(reader.SignedVarint());
    deliveries.messages.push_back(message);
  }
  return deliveries;
}

RecordKind AppendBody(std::string& out, const SamplesRecord& record) {
  AppendBatch(out, record.batch);
  AppendDeliveries(out, record.deliveries);
  record.own.AppendTo(out);
  return RecordKind::kSamples;
}

RecordKind AppendBody(std::string& out, const DeletionRecord& record) {
  AppendVarint(out, record.selections.size());
  for (const compute::Selection& selection : record.selections) {
    storage::AppendMatchers(out, selection.matchers);
    storage::AppendRange(out, selection.range);
  }
  return RecordKind::kDeletion;
}

RecordKind AppendBody(std::string& /*out*/, const FlushRecord& /*record*/) { return RecordKind::kFlush; }

Record ReadBody(RecordKind kind, ByteReader& reader) {
  switch (kind) {
    case RecordKind::kSamples: {
      SamplesRecord record{ReadBatch(reader)};
      record.deliveries = ReadDeliveries(reader, record.batch.events());
      record.own = storage::OwnSeries::Read(reader);
      return record;
    }
    case RecordKind::kDeletion: {
      DeletionRecord record;
      for (size_t count = reader.Count(); count > 0; --count) {
        record.selections.push_back({storage::ReadMatchers(reader), storage::ReadRange(reader)});
      }
      return record;
    }
    case RecordKind::kFlush:
      return FlushRecord{};
  }
  FailDamaged("it is of an unknown kind");
}

// Never longer than `body` and a byte.
void AppendPacked(std::string& out, std::string_view body) {
  constexpr size_t kPackedBytesMin = 512;
  constexpr int kLevel = 1;  // It is on the path of every write.
  if (body.size() >= kPackedBytesMin) {
    std::string packed(ZSTD_compressBound(body.size()), '\0');
    const size_t size = ZSTD_compress(packed.data(), packed.size(), body.data(), body.size(), kLevel);
    if (size < body.size()) {  // Which an error's code is not.
      AppendFixed(out, Packing::kZstd);
      out.append(packed, 0, size);
      return;
    }
  }
  AppendFixed(out, Packing::kPlain);
  out.append(body);
}

std::string UnpackBody(std::string_view packed) {
  const auto size = ZSTD_getFrameContentSize(packed.data(), packed.size());
  if (size > kRecordBytesMax) FailDamaged("it has no valid size");
  std::string body(size, '\0');
  if (ZSTD_decompress(body.data(), size, packed.data(), packed.size()) != size) FailDamaged("it does not unpack");
  return body;
}

Record ReadRecord(std::string_view bytes) {
  const std::optional<std::string_view> payload = storage::ReadFrame(FrameKind::kClusterRecord, bytes, 0);
  if (!payload || storage::kFrameHeaderBytes + payload->size() != bytes.size()) FailDamaged("its checksum is wrong");
  ByteReader reader(*payload);
  const auto kind = reader.Fixed<RecordKind>();
  const auto packing = reader.Fixed<Packing>();
  std::string unpacked;
  if (packing == Packing::kZstd) {
    unpacked = UnpackBody(reader.Bytes(reader.size()));
    reader = ByteReader(unpacked);
  } else if (packing != Packing::kPlain) {
    FailDamaged("it is packed in an unknown way");
  }
  Record record = ReadBody(kind, reader);
  if (!reader.empty()) FailDamaged("it has bytes after its end");
  return record;
}

}  // namespace

std::string EncodeRecord(const Record& record) {
  std::string body;
  const RecordKind kind = std::visit([&](const auto& contents) { return AppendBody(body, contents); }, record);
  if (body.size() > kRecordBytesMax) {
    throw Error(ErrorKind::kLimitExceeded, fmt::format("a record of {} bytes is too long for the cluster's log, which "
                                                       "takes {}; send less at a time",
                                                       body.size(), kRecordBytesMax));
  }
  std::string payload(1, static_cast<char>(kind));
  AppendPacked(payload, body);
  return storage::Framed(FrameKind::kClusterRecord, payload);
}

Record DecodeRecord(std::string_view bytes) {
  try {
    return ReadRecord(bytes);
  } catch (const storage::NewerFormat& error) {
    throw storage::NewerFormat(fmt::format("a record of the cluster's log: {}", error.what()));
  } catch (const Error& error) {
    throw Error(ErrorKind::kCorrupt, fmt::format("a record of the cluster's log is damaged: {}", error.what()));
  }
}

}  // namespace kiln::cluster
