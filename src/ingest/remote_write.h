#pragma once

#include <cstdint>
#include <string_view>

#include "ingest/limits.h"
#include "ingest/report.h"
#include "model/batch.h"

namespace kiln::ingest {

// Decodes the body of a remote write 1.0 request: one Snappy block that holds a prometheus.WriteRequest. Invalid series
// and samples are counted in the report, and the rest are written to `sink`. Throws, having written nothing, kBadInput
// if the body is malformed and kLimitExceeded if it would decompress to more than `decoded_bytes_max`. Thread-safe.
Report DecodeRemoteWrite(std::string_view body, Sink& sink, uint64_t decoded_bytes_max = kDecodedBytesMaxDefault);

}  // namespace kiln::ingest
