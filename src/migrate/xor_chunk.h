#pragma once

#include <string_view>

#include "model/sample.h"

namespace kiln::migrate {

// Replaces `samples` with those of a chunk in Prometheus's XOR encoding. Throws kBadInput if it is malformed.
void DecodeXorChunk(std::string_view chunk, Samples& samples);

}  // namespace kiln::migrate
