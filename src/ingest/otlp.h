#pragma once

#include <string>
#include <string_view>

#include "ingest/push_options.h"
#include "ingest/report.h"
#include "model/batch.h"

namespace kiln::ingest {

enum class OtlpEncoding { kProtobuf, kJson };

// Decodes an OTLP/HTTP request for metrics, gzipped or not, into the series that Prometheus would make of it. Data
// points that cannot be stored are counted in the report, and the rest are written to `sink`. Throws, having written
// nothing, kBadInput if the body is malformed and kLimitExceeded if it is too large. Thread-safe.
Report DecodeOtlp(std::string_view body, OtlpEncoding encoding, Sink& sink, const PushOptions& options = {});

// The body of the answer to a request that was decoded: a partial success if some of it was not stored.
std::string OtlpSuccessBody(const Report& report, OtlpEncoding encoding);
// The body of a failure: a google.rpc.Status.
std::string OtlpFailureBody(int http_status, std::string_view message, OtlpEncoding encoding);

}  // namespace kiln::ingest
