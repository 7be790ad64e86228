#pragma once

#include "ingest/byte_stream.h"
#include "ingest/events.h"

namespace kiln::ingest {

bool IsParquet(const Input& input);

// As DecodeEventFile does, holding a page of each column at a time. In the report a line is a row. Damage costs the
// rest of its row group.
Report DecodeParquet(const InputFile& file, const EventOptions& options, Sink& sink);

}  // namespace kiln::ingest
