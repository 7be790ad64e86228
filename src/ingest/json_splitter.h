#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "ingest/report.h"
#include "ingest/text_reader.h"

namespace kiln::ingest {

// Gets text that should be one JSON object, followed by TextReader's padding, and the line that it starts on. If the
// text is malformed it returns false, having done nothing, with the cause in `fault`.
using ObjectHandler = std::function<bool(std::string_view text, uint64_t line, std::string& fault)>;

// Finds the objects in JSON Lines, arrays and pretty-printed text, in any mix, holding one at a time. All else is
// counted in `report`, and costs only its own line or element.
void SplitJsonObjects(TextReader& reader, const ObjectHandler& handler, Report& report);

}  // namespace kiln::ingest
