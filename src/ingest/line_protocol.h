#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "ingest/push_options.h"
#include "ingest/report.h"
#include "model/batch.h"

namespace kiln::ingest {

// The nanoseconds in one unit of a `precision`, as either version of InfluxDB spells it. Empty if it is unknown.
std::optional<int64_t> NanosecondsOfPrecision(std::string_view precision);

struct LineProtocolOptions {
  int64_t unit_ns = 1;        // Of the timestamps.
  int64_t now_ms = 0;         // For points without one.
  std::string_view database;  // Becomes the label `db` of points that have no such tag.
};

// Decodes InfluxDB's line protocol, gzipped or not. A field becomes a sample of `<measurement>_<field>`, and tags
// become labels. Bad lines are counted in the report, and the rest are written to `sink`. Throws, having written
// nothing, kBadInput for damaged gzip and kLimitExceeded if the body is too large. Thread-safe.
Report DecodeLineProtocol(std::string_view body, const LineProtocolOptions& protocol, Sink& sink,
                          const PushOptions& options = {});

}  // namespace kiln::ingest
