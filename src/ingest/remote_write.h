#pragma once

#include <string_view>

#include "ingest/push_options.h"
#include "ingest/report.h"
#include "model/batch.h"
#include "model/labels.h"

namespace kiln::ingest {

enum class RemoteWriteVersion {
  kOne,  // prometheus.WriteRequest
  kTwo,  // io.prometheus.write.v2.Request
};

// Decodes the body of a remote write request: one Snappy block that holds the version's message. Invalid series and
// samples are counted in the report, and the rest are written to `sink`. Throws, having written nothing, kBadInput if
// the body is malformed and kLimitExceeded if it is too large. Thread-safe.
Report DecodeRemoteWrite(std::string_view body, RemoteWriteVersion version, Sink& sink,
                         const PushOptions& options = {});

// A prometheus.Label message, which the result borrows. Throws kBadInput if it is malformed.
Label ReadLabel(std::string_view message);

}  // namespace kiln::ingest
