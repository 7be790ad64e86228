#include "stream/decode.h"

#include <fmt/format.h>
#include <snappy.h>

#include <algorithm>

#include "base/error.h"
#include "gpu/trace.h"
#include "ingest/remote_write.h"
#include "ingest/remote_write_fields.h"
#include "ingest/text.h"

namespace kiln::stream {
namespace {

std::string_view ContentTypeOf(const Message& message) {
  for (const auto& [name, value] : message.headers) {
    if (ingest::IsOneOf(name, {"content-type"}))
      return ingest::Trim(std::string_view(value).substr(0, value.find(';')));
  }
  return {};
}

// The versions share no field, so the first one tells. A Snappy block starts with its length, and then a literal.
ingest::RemoteWriteVersion VersionOf(std::string_view block) {
  constexpr size_t kShortLiteralMax = 59;  // Above this, the tag gives the number of bytes that hold the length.
  const auto byte = [&](size_t at) -> size_t { return at < block.size() ? static_cast<uint8_t>(block[at]) : 0; };
  size_t at = 0;
  while (byte(at) >= 0x80) ++at;
  ++at;
  at += 1 + std::max(byte(at) >> 2, kShortLiteralMax) - kShortLiteralMax;
  const size_t field = byte(at) >> 3;
  return field == ingest::prompb::kRequestSymbolOfVersion2 || field == ingest::prompb::kRequestSeriesOfVersion2
             ? ingest::RemoteWriteVersion::kTwo
             : ingest::RemoteWriteVersion::kOne;
}

}  // namespace

ingest::Report MessageDecoder::Decode(const Message& message, Sink& sink) {
  const gpu::Trace trace("ingest message");
  const std::string_view body = message.body;
  if (body.empty()) return {};
  const std::string_view type = ContentTypeOf(message);
  const std::optional<ingest::EventFormat> format = ingest::EventFormatOf(type);
  const bool is_undeclared = format == ingest::EventFormat::kDetect;
  if (ingest::IsOneOf(type, {"application/x-protobuf"}) ||
      (is_undeclared && snappy::IsValidCompressedBuffer(body.data(), body.size()))) {
    return ingest::DecodeRemoteWrite(body, VersionOf(body), sink, push_);
  }
  if (!format) throw Error(ErrorKind::kBadInput, fmt::format("cannot read the content-type {}", ingest::Excerpt(type)));

  // Stray text is bad JSON, and not a CSV header without rows, which would pass in silence. Arrow is still found.
  events_.format = is_undeclared ? ingest::EventFormat::kJson : *format;
  events_.now_ms = message.time_ms;
  return ingest::DecodeEvents(body, events_, sink, push_.decoded_bytes_max);
}

}  // namespace kiln::stream
