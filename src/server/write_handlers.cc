#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <fmt/format.h>

#include "base/error.h"
#include "base/log.h"
#include "ingest/event_settings.h"
#include "ingest/events.h"
#include "ingest/line_protocol.h"
#include "ingest/otlp.h"
#include "ingest/remote_write.h"
#include "promql/result_json.h"
#include "server/handlers.h"
#include "server/parameters.h"
#include "server/request_sink.h"

namespace kiln::server {
namespace {

using ingest::OtlpEncoding;
using ingest::RemoteWriteVersion;

constexpr std::string_view kProtobufType = "application/x-protobuf";
constexpr std::string_view kVersion1Message = "prometheus.WriteRequest";
constexpr std::string_view kVersion2Message = "io.prometheus.write.v2.Request";
// The first release of InfluxDB that had both routes for writing.
constexpr std::string_view kInfluxVersion = "1.8.0";
constexpr int64_t kLossWarningIntervalMs = 10 * kMinuteMs;
constexpr std::string_view kGzipMagic = "\x1f\x8b";
// A header must stay short enough for any client.
constexpr size_t kNotesMax = 8;
constexpr size_t kNoteBytesMax = 400;

std::string ContentEncoding(const Request& request) {
  return absl::AsciiStrToLower(request.Header("content-encoding"));
}

void CheckPlainOrGzip(const Request& request) {
  const std::string encoding = ContentEncoding(request);
  if (encoding == "gzip" || encoding == "x-gzip") {
    if (!request.body.starts_with(kGzipMagic)) {
      throw Error(ErrorKind::kBadInput, "Content-Encoding is gzip, but the body is not");
    }
  } else if (!encoding.empty() && encoding != "identity") {
    throw Refusal(415, fmt::format("cannot read Content-Encoding {}; send the body plain or with gzip", encoding));
  }
}

// Prometheus takes a missing type for 1.0's, and so does Kiln.
std::optional<RemoteWriteVersion> RemoteWriteVersionOf(const Request& request) {
  const std::string_view content_type = request.Header("content-type");
  if (!content_type.empty() && MediaType(content_type) != kProtobufType) return std::nullopt;
  std::string_view message = kVersion1Message;
  for (const std::string_view parameter : absl::StrSplit(content_type, ';')) {
    const std::pair<std::string_view, std::string_view> parts = absl::StrSplit(parameter, absl::MaxSplits('=', 1));
    if (absl::AsciiStrToLower(absl::StripAsciiWhitespace(parts.first)) != "proto") continue;
    message = absl::StripSuffix(absl::StripPrefix(absl::StripAsciiWhitespace(parts.second), "\""), "\"");
  }
  if (message == kVersion1Message) return RemoteWriteVersion::kOne;
  if (message == kVersion2Message) return RemoteWriteVersion::kTwo;
  return std::nullopt;
}

Response WithWrittenHeaders(Response response, uint64_t samples) {
  response.headers.insert(response.headers.end(),
                          {{"X-Prometheus-Remote-Write-Samples-Written", std::to_string(samples)},
                           {"X-Prometheus-Remote-Write-Histograms-Written", "0"},
                           {"X-Prometheus-Remote-Write-Exemplars-Written", "0"}});
  return response;
}

std::optional<OtlpEncoding> OtlpEncodingOf(const Request& request) {
  const std::string type = MediaType(request.Header("content-type"));
  if (type == kProtobufType) return OtlpEncoding::kProtobuf;
  if (type == kJsonType) return OtlpEncoding::kJson;
  return std::nullopt;
}

Response OtlpResponse(int status, OtlpEncoding encoding, std::string body) {
  return {status, std::string(encoding == OtlpEncoding::kJson ? kJsonType : kProtobufType), std::move(body)};
}

// InfluxDB's clients look for the cause in `error`, or since version 2 in `message`.
Response WithInfluxCause(Response response, std::string_view cause) {
  response.body.back() = ',';
  response.body += fmt::format(R"("code":"{}","message":)", response.status == 401   ? "unauthorized"
                                                            : response.status == 403 ? "forbidden"
                                                            : response.status < 500  ? "invalid"
                                                            : response.status == 503 ? "unavailable"
                                                                                     : "internal error");
  promql::AppendJsonString(response.body, cause);
  response.body.push_back('}');
  return response;
}

ingest::EventFormat CheckEventHeaders(const Request& request) {
  const std::string_view content_type = request.Header("content-type");
  const std::optional<ingest::EventFormat> format = ingest::EventFormatOf(content_type);
  if (!format) {
    throw Refusal(415, fmt::format("cannot read Content-Type {}; send application/x-ndjson, application/json, text/csv "
                                   "or application/vnd.apache.arrow.stream",
                                   content_type));
  }
  CheckPlainOrGzip(request);
  return *format;
}

ingest::PushOptions PushOptionsOf(const Call& call) {
  const ApiOptions& api = call.services.options;
  return {.decoded_bytes_max = api.decoded_bytes_max,
          .metadata = &call.services.metadata.For(call.token()),
          .lookback_ms = api.lookback_ms};
}

// Many senders never show what a success says, so the log does, now and then.
void WarnOfLoss(const Call& call, std::string_view protocol, const ingest::Report& report) {
  const int64_t now_ms = call.services.options.env->NowMs();
  int64_t due_ms = call.services.next_loss_warning_ms;
  if (now_ms < due_ms ||
      !call.services.next_loss_warning_ms.compare_exchange_strong(due_ms, now_ms + kLossWarningIntervalMs)) {
    return;
  }
  LogWarning(fmt::format("a request by {} held data that Kiln does not store, which /metrics counts: {}", protocol,
                         report.Summary()));
}

Response Rejection(const ingest::Report& report, const std::string& message) {
  std::string data = fmt::format(R"({{"events":{},"samples":{},"rejectedEvents":{},)", report.events, report.samples,
                                 report.rejected_events);
  if (report.first_bad_line != 0) data += fmt::format(R"("firstBadLine":{},)", report.first_bad_line);
  promql::AppendJsonString(data.append(R"("reason":)"), report.first_bad_reason);
  return ErrorResponse(400, message, data + '}');
}

Response Verdict(const ingest::Report& report) {
  return report.ok() ? Response{.status = 204} : Rejection(report, report.Summary());
}

// Counts the request, and adds the report's notes to `response`.
Response Acknowledge(const Call& call, std::string_view protocol, const ingest::Report& report, Response response) {
  call.services.metrics.CountIngest(protocol, report);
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
  const std::optional<RemoteWriteVersion> version = RemoteWriteVersionOf(call.request);
  if (!version) {
    throw Refusal(415,
                  fmt::format("cannot read Content-Type {}; remote write is {}, with proto={} or proto={}",
                              call.request.Header("content-type"), kProtobufType, kVersion1Message, kVersion2Message));
  }
  if (const std::string encoding = ContentEncoding(call.request); !encoding.empty() && encoding != "snappy") {
    throw Refusal(415,
                  fmt::format("cannot read Content-Encoding {}; remote write is compressed with snappy", encoding));
  }
  ingest::Report report = call.delivery->WithRefusals(
      ingest::DecodeRemoteWrite(call.request.body, *version, call.sink(), PushOptionsOf(call)));
  if (report.skipped_histograms > 0) WarnOfLoss(call, "remote write", report);
  if (version == RemoteWriteVersion::kOne) return Acknowledge(call, "remote_write", report, Verdict(report));

  // In 2.0 a success means that all was written. A sender does not repeat a 400, and the headers tell it that the
  // floats arrived. 1.0 has no such headers, so there a 400 would pass for the loss of the whole request.
  if (report.ok()) report.first_bad_reason = "Kiln does not store native histograms";
  Response response = report.skipped_histograms > 0 ? Rejection(report, report.Summary()) : Verdict(report);
  return Acknowledge(call, "remote_write", report,
                     WithWrittenHeaders(std::move(response), report.samples - call.shedder->shed_samples()));
}

Response FailRemoteWrite(const Request& request, const Failure& failure) {
  if (RemoteWriteVersionOf(request) == RemoteWriteVersion::kOne) return ErrorResponse(failure);
  return WithWrittenHeaders(ErrorResponse(failure), failure.stored_samples);
}

Response HandleOtlp(const Call& call) {
  const std::optional<OtlpEncoding> encoding = OtlpEncodingOf(call.request);
  if (!encoding) {
    throw Refusal(415, fmt::format("cannot read Content-Type {}; OTLP is {} or {}", call.request.Header("content-type"),
                                   kProtobufType, kJsonType));
  }
  CheckPlainOrGzip(call.request);
  const ingest::Report report =
      call.delivery->WithRefusals(ingest::DecodeOtlp(call.request.body, *encoding, call.sink(), PushOptionsOf(call)));
  call.services.metrics.CountIngest("otlp", report);
  if (!report.ok() || report.skipped_histograms > 0) WarnOfLoss(call, "OTLP", report);
  return OtlpResponse(200, *encoding, ingest::OtlpSuccessBody(report, *encoding));
}

Response FailOtlp(const Request& request, const Failure& failure) {
  const OtlpEncoding encoding = OtlpEncodingOf(request).value_or(OtlpEncoding::kJson);
  return OtlpResponse(failure.status, encoding, ingest::OtlpFailureBody(failure.status, failure.message, encoding));
}

Response HandleLineProtocol(const Call& call) {
  CheckPlainOrGzip(call.request);
  const Parameters parameters = Parameters::OfUrl(call.request);
  const std::optional<int64_t> unit_ns = ingest::NanosecondsOfPrecision(parameters.Text("precision").value_or("ns"));
  if (!unit_ns) Parameters::Reject("precision", "it must be ns, us, ms, s, m or h");
  const ingest::LineProtocolOptions protocol = {.unit_ns = *unit_ns,
                                                .now_ms = call.services.options.env->NowMs(),
                                                .database = parameters.Text("db").value_or("")};
  const ingest::Report report = call.delivery->WithRefusals(
      ingest::DecodeLineProtocol(call.request.body, protocol, call.sink(), PushOptionsOf(call)));
  if (report.ok()) return Acknowledge(call, "influx", report, Verdict(report));
  const std::string message = "partial write: " + report.Summary();  // InfluxDB's words, which clients look for.
  return Acknowledge(call, "influx", report, WithInfluxCause(Rejection(report, message), message));
}

Response FailLineProtocol(const Request& /*request*/, const Failure& failure) {
  return WithInfluxCause(ErrorResponse(failure), failure.message);
}

Response HandlePing(const Call& call) {
  call.RequireReady();
  return {.status = 204, .headers = {{"X-Influxdb-Version", std::string(kInfluxVersion)}}};
}

Response HandleEvents(const Call& call) {
  const ApiOptions& api = call.services.options;
  ingest::EventOptions options = {.format = CheckEventHeaders(call.request), .now_ms = api.env->NowMs()};
  const Parameters parameters = Parameters::OfUrl(call.request);
  for (const std::string_view list : parameters.All("labels")) {
    for (std::string& name : ingest::ParseLabelList(list)) options.labels.push_back(std::move(name));
  }
  ingest::ReadEventSettings(
      [&](std::string_view name) {
        const std::vector<std::string_view> values = parameters.All(name);
        return std::vector<std::string>(values.begin(), values.end());
      },
      options);
  const ingest::Report report =
      call.delivery->WithRefusals(ingest::DecodeEvents(call.request.body, options, call.sink(), api.decoded_bytes_max));
  return Acknowledge(call, "events", report, Verdict(report));
}

}  // namespace kiln::server
