#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

#include "promql/engine.h"

namespace kiln::promql {

struct JsonOptions {
  bool stats = false;
  size_t limit = 0;  // The most series to show; 0 shows all.
};

// The whole body of a successful answer of the HTTP API.
std::string ResultJson(const Result& result, const JsonOptions& options = {});

// As the API writes a sample's value: the shortest digits that read back the same, or NaN, +Inf or -Inf.
std::string FormatValue(double value);

// With its quotes. Bytes that are not UTF-8 become U+FFFD.
void AppendJsonString(std::string& out, std::string_view text);
// As an object.
void AppendJsonLabels(std::string& out, std::span<const Label> labels);

}  // namespace kiln::promql
