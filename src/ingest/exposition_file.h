#pragma once

#include <cstdint>
#include <optional>

#include "ingest/byte_stream.h"
#include "ingest/events.h"

// Files of Prometheus's text format or OpenMetrics: one scrape, several appended, or samples with timestamps.
namespace kiln::ingest {

// Judges by the first lines.
bool LooksLikeExposition(const Input& input);

// As DecodeEventFile does; an event is one line. A scrape whose time nothing else tells is put at `modified_ms`, so
// that a second import finds it there, or else at `options.now_ms`.
Report DecodeExposition(const Input& input, const EventOptions& options, std::optional<int64_t> modified_ms,
                        Sink& sink);

}  // namespace kiln::ingest
