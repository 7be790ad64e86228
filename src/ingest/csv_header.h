#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ingest/byte_stream.h"
#include "ingest/events.h"

namespace kiln::ingest {

struct CsvHeader {
  char separator = ',';
  uint64_t line = 0;
  bool has_title = false;          // Whether rows above it were passed over.
  std::vector<std::string> names;  // Up to the last that is not empty.
};

// Finds the separator and the header among the first rows. Empty if there are no rows; throws kBadInput if none of them
// can be a header.
std::optional<CsvHeader> FindCsvHeader(const Input& input, const EventOptions& options);

// The name that a header's cell gives to column `index`. NumPy writes "# " before the first.
std::string_view ColumnName(std::string_view cell, size_t index);

}  // namespace kiln::ingest
