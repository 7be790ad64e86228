#pragma once

#include <cstddef>
#include <cstdint>

#include "base/time.h"

namespace kiln::server {

struct HttpLimits {
  size_t connections_max = 1024;
  // The request line and the headers. A query of 64 KiB fits, even with every byte percent-encoded.
  uint32_t header_bytes_max = 256 << 10;
  uint64_t body_bytes_max = 128 << 20;
  uint64_t all_bodies_bytes_max = uint64_t{1} << 30;  // Of the requests in progress, together.
  // A connection ends when its client has neither sent nor read for this long. Longer than Prometheus and Grafana keep
  // an idle connection, so that they close first and never send into one that is closing.
  int64_t silence_ms_max = 6 * kMinuteMs;
  int64_t stop_grace_ms = 5 * kSecondMs;  // For clients to finish sending and reading when the server stops.

  // Writers leave the rest to queries and probes.
  uint64_t write_bodies_bytes_max() const { return all_bodies_bytes_max / 2; }
  size_t writers_max() const { return connections_max - connections_max / 8; }
  // Beyond these a writer's connection ends with its request, so that idle writers keep no others out.
  size_t lasting_writers_max() const { return connections_max - connections_max / 4; }
};

}  // namespace kiln::server
