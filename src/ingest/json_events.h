#pragma once

#include "ingest/byte_stream.h"
#include "ingest/events.h"

namespace kiln::ingest {

// In one pass. Never throws kBadInput: whatever is wrong is a rejected event.
Report DecodeJson(const Input& input, const EventOptions& options, Sink& sink);

}  // namespace kiln::ingest
