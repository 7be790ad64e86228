#pragma once

#include <cstddef>
#include <string>
#include <string_view>

// Tables for a terminal.
namespace kiln::cli {

// With the digits that matter.
std::string Amount(double value);
// Ends in "..." where it is cut. `columns` is 3 or more.
std::string Clipped(std::string text, size_t columns);

// Both throw kBadInput if `json` is not what they expect.

// From the doctor's JSON. `name` is tenant, job, region, model, roofline or headroom.
std::string ReportTable(const std::string& json, std::string_view name, size_t rows_max);

// From the JSON of `kiln compare`.
std::string ComparisonTable(const std::string& json);

}  // namespace kiln::cli
