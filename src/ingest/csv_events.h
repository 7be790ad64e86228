#pragma once

#include "ingest/byte_stream.h"
#include "ingest/events.h"

namespace kiln::ingest {

// In two passes: the first judges the columns, and throws kBadInput if it cannot; the second stores the rows.
Report DecodeCsv(const Input& input, const EventOptions& options, Sink& sink);

}  // namespace kiln::ingest
