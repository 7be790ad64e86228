#pragma once

#include <string>
#include <string_view>

namespace kiln {

// `text` with all that could steer a terminal written as `\x1b` or `\u009b`: control characters, and those that
// reverse the direction of writing.
std::string EscapeControls(std::string_view text);

// `text` as one cell of CSV, with its controls escaped, and with a `'` in front if a spreadsheet would run it.
std::string CsvCell(std::string_view text);

}  // namespace kiln
