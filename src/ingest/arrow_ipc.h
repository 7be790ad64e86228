#pragma once

#include <cstdint>
#include <optional>

#include "ingest/byte_stream.h"
#include "ingest/events.h"

namespace kiln::ingest {

// Whether it starts like Arrow's stream format or its file format.
bool IsArrowIpc(const Input& input);

// Trusts nothing in `input`, and checks all of it before it writes anything: damage throws kBadInput. A request has a
// `decoded_bytes_max`, and throws kLimitExceeded if it expands to more. A file has none, and is read batch by batch.
Report DecodeArrow(const Input& input, const EventOptions& options, Sink& sink,
                   std::optional<uint64_t> decoded_bytes_max);

}  // namespace kiln::ingest
