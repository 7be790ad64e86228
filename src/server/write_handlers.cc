#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <fmt/format.h>

#include "base/error.h"
#include "ingest/events.h"
#include "ingest/remote_write.h"
#include "promql/result_json.h"
#include "server/handlers.h"
#include "server/parameters.h"

namespace kiln::server {
namespace {

constexpr std::string_view kGzipMagic = "\x1f\x8b";
// A header must stay short enough for any client.
constexpr size_t kNotesMax = 8;
constexpr size_t kNoteBytesMax = 400;

std::string ContentEncoding(const Request& request) {
  return absl::AsciiStrToLower(request.Header("content-encoding"));
}

// Prometheus takes a missing type or encoding for 1.0's, and so does Kiln.
void CheckRemoteWriteHeaders(const Request& request) {
  const std::string_view content_type = request.Header("content-type");
  bool is_version_1 = content_type.empty() || MediaType(content_type) == "application/x-protobuf";
  for (std::string_view parameter : absl::StrSplit(content_type, ';')) {
    parameter = absl::StripAsciiWhitespace(parameter);
    if (absl::ConsumePrefix(&parameter, "proto=")) {
      is_version_1 &= absl::StripSuffix(absl::StripPrefix(parameter, "\""), "\"") == "prometheus.WriteRequest";
    }
  }
  if (!is_version_1) {
    throw Refusal(415, fmt::format("cannot read Content-Type {}; Kiln takes remote write 1.0, as "
                                   "application/x-protobuf;proto=prometheus.WriteRequest",
                                   content_type));
  }
  if (const std::string encoding = ContentEncoding(request); !encoding.empty() && encoding != "snappy") {
    throw Refusal(415,
                  fmt::format("cannot read Content-Encoding {}; remote write is compressed with snappy", encoding));
  }
}

ingest::EventFormat CheckEventHeaders(const Request& request) {
  const std::string_view content_type = request.Header("content-type");
  const std::optional<ingest::EventFormat> format = ingest::EventFormatOf(content_type);
  if (!format) {
    const bool is_arrow = MediaType(content_type).starts_with("application/vnd.apache.arrow");
    throw Refusal(415,
                  fmt::format("cannot read {}Content-Type {}; send application/x-ndjson, application/json or text/csv",
                              is_arrow ? "Arrow, " : "", content_type));
  }
  const std::string encoding = ContentEncoding(request);
  if (encoding == "gzip" || encoding == "x-gzip") {
    if (!request.body.starts_with(kGzipMagic)) {
      throw Error(ErrorKind::kBadInput, "Content-Encoding is gzip, but the body is not");
    }
  } else if (!encoding.empty() && encoding != "identity") {
    throw Refusal(415, fmt::format("cannot read Content-Encoding {}; send events plain or with gzip", encoding));
  }
  return *format;
}

Response Rejection(const ingest::Report& report) {
  std::string data = fmt::format(R"({{"events":{},"samples":{},"rejectedEvents":{},)", report.events, report.samples,
                                 report.rejected_events);
  if (report.first_bad_line != 0) data += fmt::format(R"("firstBadLine":{},)", report.first_bad_line);
  promql::AppendJsonString(data.append(R"("reason":)"), report.first_bad_reason);
  return ErrorResponse(400, report.Summary(), data + '}');
}

Response Acknowledge(const Call& call, std::string_view protocol, const ingest::Report& report) {
  call.services.metrics.CountIngest(protocol, report);
  Response response = report.ok() ? Response{.status = 204} : Rejection(report);
  if (report.skipped_histograms > 0) {
    response.headers.emplace_back("Kiln-Note",
                                  fmt::format("{} native histograms were not stored", report.skipped_histograms));
  }
  for (size_t i = 0; i < std::min(report.notes.size(), kNotesMax); ++i) {
    response.headers.emplace_back("Kiln-Note", report.notes[i].substr(0, kNoteBytesMax));
  }
  return response;
}

}  // namespace

Response HandleRemoteWrite(const Call& call) {
  CheckRemoteWriteHeaders(call.request);
  return Acknowledge(
      call, "remote_write",
      ingest::DecodeRemoteWrite(call.request.body, call.store(), call.services.options.decoded_bytes_max));
}

Response HandleEvents(const Call& call) {
  const ApiOptions& api = call.services.options;
  ingest::EventOptions options = {.format = CheckEventHeaders(call.request), .now_ms = api.env->NowMs()};
  const Parameters parameters = Parameters::OfUrl(call.request);
  for (const std::string_view list : parameters.All("labels")) {
    for (std::string& name : ingest::ParseLabelList(list)) options.labels.push_back(std::move(name));
  }
  return Acknowledge(call, "events",
                     ingest::DecodeEvents(call.request.body, options, call.store(), api.decoded_bytes_max));
}

Response HandleFlush(const Call& call) {
  call.store().Flush();
  return {.status = 204};
}

}  // namespace kiln::server
