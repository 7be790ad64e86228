#pragma once

#include <string>
#include <string_view>

namespace kiln::ingest {

// Turns an OTLP request for metrics from JSON into protobuf, so that one decoder serves both. Leaves out the fields
// that Kiln does not read. Throws kBadInput, naming the field, if it is malformed.
std::string OtlpJsonToProtobuf(std::string_view json);

}  // namespace kiln::ingest
