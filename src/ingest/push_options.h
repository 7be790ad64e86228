#pragma once

#include <cstdint>

#include "base/time.h"
#include "ingest/limits.h"
#include "model/metadata.h"

namespace kiln::ingest {

// What the decoders of remote write, OTLP and the line protocol need to know of the server.
struct PushOptions {
  uint64_t decoded_bytes_max = kDecodedBytesMaxDefault;
  MetadataStore* metadata = nullptr;    // Gets the types, units and help texts, if given.
  int64_t lookback_ms = 5 * kMinuteMs;  // OTLP's target_info gets a sample twice as often.
};

}  // namespace kiln::ingest
