#include <absl/strings/match.h>
#include <crc32c/crc32c.h>
#include <fmt/format.h>
#include <simdjson.h>
#include <snappy.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "base/bytes.h"
#include "ingest/protobuf.h"
#include "ingest/remote_write.h"
#include "ingest/text.h"
#include "migrate/sample_api.h"
#include "migrate/xor_chunk.h"

namespace kiln::migrate {
namespace {

using ingest::ProtobufReader;

// The field numbers of remote read's messages, and the values of its enumerations.
constexpr uint32_t kReadQuery = 1;
constexpr uint32_t kReadResponseTypes = 2;
constexpr uint32_t kQueryStart = 1;
constexpr uint32_t kQueryEnd = 2;
constexpr uint32_t kQueryMatcher = 3;
constexpr uint32_t kMatcherType = 1;  // Numbered as MatchOp is.
constexpr uint32_t kMatcherName = 2;
constexpr uint32_t kMatcherValue = 3;
constexpr uint32_t kFrameSeries = 1;
constexpr uint32_t kChunkedSeriesLabel = 1;
constexpr uint32_t kChunkedSeriesChunk = 2;
constexpr uint32_t kChunkEncoding = 3;
constexpr uint32_t kChunkData = 4;
constexpr int64_t kStreamedChunks = 1;
constexpr int64_t kXorEncoding = 1;
constexpr int64_t kHistogramEncoding = 2;
constexpr int64_t kFloatHistogramEncoding = 3;

constexpr uint64_t kConfigBytesMax = 64 << 20;

std::string NumberField(uint32_t field, int64_t number) {
  std::string bytes(1, ingest::TagOf(field, ingest::WireType::kVarint));
  AppendVarint(bytes, static_cast<uint64_t>(number));
  return bytes;
}

std::string TextField(uint32_t field, std::string_view text) {
  std::string bytes(1, ingest::TagOf(field, ingest::WireType::kBytes));
  AppendString(bytes, text);
  return bytes;
}

uint64_t BigEndian(std::string_view bytes) {
  uint64_t number = 0;
  for (const char byte : bytes) number = number << 8 | static_cast<uint8_t>(byte);
  return number;
}

// A frame is its message's length, that message's CRC-32C, and the message. Empty if `stream` does not start with one.
std::optional<std::string_view> TakeFrame(std::string_view& stream) {
  constexpr size_t kChecksumBytes = 4;
  uint64_t length = 0;
  size_t at = 0;
  do {
    if (at == stream.size() || at == 9) return std::nullopt;
    length |= uint64_t{stream[at] & 0x7fU} << (7 * at);
  } while ((stream[at++] & 0x80) != 0);
  if (stream.size() - at < kChecksumBytes + length) return std::nullopt;
  const std::string_view message = stream.substr(at + kChecksumBytes, length);
  if (crc32c::Crc32c(message.data(), message.size()) != BigEndian(stream.substr(at, kChecksumBytes)))
    return std::nullopt;
  stream.remove_prefix(at + kChecksumBytes + length);
  return message;
}

bool IsChunkStream(const net::Reply& reply) {
  return reply.status == 200 && absl::StartsWithIgnoreCase(reply.content_type, "application/x-streamed-protobuf");
}

// A server that fails in the middle of a stream has sent its 200 already, and goes on with the error's text.
std::string FaultOfStream(const net::Reply& reply) {
  for (std::string_view rest = reply.body; IsChunkStream(reply) && !rest.empty();) {
    if (!TakeFrame(rest)) return "the server's answer breaks off with " + ingest::Excerpt(rest);
  }
  return {};
}

net::Reply ReadChunks(Connection& connection, const Selector& selector, TimeRange slice) {
  std::string query = NumberField(kQueryStart, slice.min_ms) + NumberField(kQueryEnd, slice.max_ms);
  for (const Matcher& matcher : selector) {
    query += TextField(kQueryMatcher, NumberField(kMatcherType, static_cast<int64_t>(matcher.op())) +
                                          TextField(kMatcherName, matcher.name()) +
                                          TextField(kMatcherValue, matcher.value()));
  }
  const std::string request = TextField(kReadQuery, query) + NumberField(kReadResponseTypes, kStreamedChunks);
  std::string body;
  snappy::Compress(request.data(), request.size(), &body);
  return connection.Post("/api/v1/read", std::move(body),
                         {{"Content-Type", "application/x-protobuf"},
                          {"Content-Encoding", "snappy"},
                          {"X-Prometheus-Remote-Read-Version", "0.1.0"}},
                         FaultOfStream);
}

// Prometheus adds these to each series that it sends by remote read, although it does not store them. Empty if the
// server does not tell.
std::optional<net::Fields> ExternalLabels(Connection& connection) {
  const net::Reply reply = connection.Get("/api/v1/status/config", {}, kConfigBytesMax);
  simdjson::dom::parser parser;
  std::string_view yaml;
  if (reply.status != 200 || parser.parse(reply.body)["data"]["yaml"].get(yaml) != simdjson::SUCCESS) return {};
  try {
    net::Fields labels;
    YAML::Node config = YAML::Load(std::string(yaml));
    for (const auto& label : config["global"]["external_labels"]) {
      labels.emplace_back(label.first.Scalar(), label.second.Scalar());
    }
    return labels;
  } catch (const YAML::Exception&) {
    return {};
  }
}

void DecodeChunk(std::string_view message, SeriesWriter& writer) {
  int64_t encoding = 0;
  std::string_view data;
  for (ProtobufReader chunk(message); chunk.Next();) {
    if (chunk.field() == kChunkEncoding) encoding = chunk.Int64();
    if (chunk.field() == kChunkData) data = chunk.Bytes();
  }
  if (encoding == kHistogramEncoding || encoding == kFloatHistogramEncoding) {
    return writer.SkipHistograms(BigEndian(data.substr(0, 2)));
  }
  if (encoding != kXorEncoding) {
    throw Error(ErrorKind::kBadInput,
                fmt::format("Kiln does not know the server's chunk encoding {}; add --from-api query", encoding));
  }
  Samples samples;
  DecodeXorChunk(data, samples);
  for (size_t i = 0; i < samples.size(); ++i) writer.Add(samples.times_ms[i], samples.values[i]);
}

void DecodeSeries(std::string_view message, const net::Fields& external_labels, SeriesWriter& writer) {
  std::vector<Label> labels;
  for (ProtobufReader series(message); series.Next();) {
    if (series.field() != kChunkedSeriesLabel) continue;
    const Label label = ingest::ReadLabel(series.Bytes());
    const auto is_same = [&](const auto& external) { return label == Label{external.first, external.second}; };
    if (std::ranges::none_of(external_labels, is_same)) labels.push_back(label);
  }
  writer.Begin(labels);
  for (ProtobufReader series(message); series.Next();) {
    if (series.field() == kChunkedSeriesChunk) DecodeChunk(series.Bytes(), writer);
  }
}

class RemoteRead : public SampleApi {
 public:
  RemoteRead(Connection& connection, net::Fields external_labels)
      : connection_(connection), external_labels_(std::move(external_labels)) {}

  std::string_view name() const override { return "remote read"; }

  std::string Fetch(const Selector& selector, TimeRange slice) override {
    net::Reply reply = ReadChunks(connection_, selector, slice);
    connection_.RequireSuccess(reply);
    if (!IsChunkStream(reply)) throw Error(ErrorKind::kBadInput, "the server's answer is not one of remote read");
    return std::move(reply.body);
  }

  void Decode(const std::string& answer, SeriesWriter& writer) override {
    DecodeRemoteRead(answer, external_labels_, writer);
  }

 private:
  Connection& connection_;
  net::Fields external_labels_;
};

}  // namespace

void DecodeRemoteRead(std::string_view answer, const net::Fields& external_labels, SeriesWriter& writer) {
  while (!answer.empty()) {
    const std::optional<std::string_view> message = TakeFrame(answer);
    if (!message) throw Error(ErrorKind::kBadInput, "the server's answer has a damaged frame");
    for (ProtobufReader frame(*message); frame.Next();) {
      if (frame.field() == kFrameSeries) DecodeSeries(frame.Bytes(), external_labels, writer);
    }
  }
}

std::unique_ptr<SampleApi> OpenRemoteRead(Connection& connection, std::string& why_not) {
  const Selector nothing = {Matcher(std::string(kMetricNameLabel), MatchOp::kEqual, "kiln_import_probe")};
  if (!IsChunkStream(ReadChunks(connection, nothing, {1, 1}))) {
    why_not = "the server does not offer remote read";
    return nullptr;
  }
  std::optional<net::Fields> external_labels = ExternalLabels(connection);
  if (!external_labels) {
    why_not = "the server does not show the external labels that remote read would add";
    return nullptr;
  }
  for (const auto& [name, value] : *external_labels) {
    if (value.empty() || connection.Lists({{Matcher(name, MatchOp::kEqual, value)}}, kApiTimes) == false) continue;
    why_not = fmt::format("some series have the external label {} as their own, which remote read does not tell apart",
                          ingest::Excerpt(name));
    return nullptr;
  }
  return std::make_unique<RemoteRead>(connection, std::move(*external_labels));
}

}  // namespace kiln::migrate
