#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>

#include "base/limits.h"
#include "base/time.h"

namespace kiln::server {

// By default the process's.
struct HttpLimits {
  size_t connections_max = LimitOf(Limit::kConnections);
  uint32_t header_bytes_max = LimitOf(Limit::kHeaderBytes);  // The request line and the headers.
  uint64_t body_bytes_max = LimitOf(Limit::kBodyBytes);
  // Of the requests in progress, together. A write that could never fit would be told to try again for ever.
  uint64_t all_bodies_bytes_max = std::max(LimitOf(Limit::kBufferedBytes), 2 * body_bytes_max);
  int64_t silence_ms_max = LimitMsOf(Limit::kIdleMs);
  // Within a request or an answer, a client may fall this far behind that rate.
  int64_t lag_ms_max = LimitMsOf(Limit::kClientWaitMs);
  uint64_t bytes_per_second_min = LimitOf(Limit::kClientBytesPerSecond);
  // When all connections are taken, one that has awaited a request's head for this long makes way for a new one.
  int64_t crowded_wait_ms = 100;
  int64_t stop_grace_ms = 5 * kSecondMs;  // For clients to finish sending and reading when the server stops.
  bool has_flags = true;                  // Whether the command that runs this server takes the limits' flags.

  // Writers leave the rest to queries and probes.
  uint64_t write_bodies_bytes_max() const { return all_bodies_bytes_max / 2; }
  size_t writers_max() const { return connections_max - connections_max / 8; }
  // Beyond these a writer's connection ends with its request, so that idle writers keep no others out.
  size_t lasting_writers_max() const { return connections_max - connections_max / 4; }
  // One that lags by this much within a body or an answer makes way too.
  int64_t crowded_lag_ms() const { return lag_ms_max / 10; }

  // Counts a refusal, and returns the end of its message: ", or raise --max-connections".
  std::string OrFlag(Limit limit) const { return has_flags ? ", or " + NoteRefusal(limit) : ""; }
};

}  // namespace kiln::server
