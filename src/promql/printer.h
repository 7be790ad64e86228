#pragma once

#include <string>
#include <string_view>

namespace kiln::promql {

// A query in Prometheus's own spelling: without comments, and with each selector's matchers sorted. Printing it again
// changes nothing. Both throw as Parse does.

// On one line, as the rules API shows it.
std::string FormatQuery(std::string_view text);

// With each part that is longer than 100 bytes split over indented lines, as /api/v1/format_query gives it.
std::string PrettifyQuery(std::string_view text);

}  // namespace kiln::promql
