#pragma once

#include <string>
#include <string_view>

#include "cli/answer.h"

namespace kiln::cli {

// Both have a row for each point, and a column for each label, the time and the value.

// Aligned, for people.
std::string FormatTable(const Answer& answer);
// RFC 4180. Text that a spreadsheet would take for a formula gets a `'` in front.
std::string FormatCsv(const Answer& answer);

// `message`, and if it points into `query` as "line:column:", that line with a caret under the place.
std::string PointAtError(std::string_view message, std::string_view query);

}  // namespace kiln::cli
