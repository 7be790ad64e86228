#pragma once

#include <absl/container/flat_hash_set.h>

#include <cstdint>
#include <string>
#include <string_view>

#include "ingest/csv_header.h"
#include "ingest/csv_reader.h"

namespace kiln::ingest {

// The rows below the header, without comments and repeats of the header.
class CsvRows {
 public:
  // Borrows `header`.
  CsvRows(const Input& input, const CsvHeader& header);

  // False at the end. Throws kBadInput at a header that differs from the first, since the rows below it would be
  // misread.
  bool Next();

  uint64_t line() const { return reader_.line(); }
  // Why the row cannot be used. If it is empty, there is a cell for each of the header's names.
  const std::string& fault() const { return fault_; }
  std::string_view operator[](size_t column) const { return reader_.cells()[column]; }

 private:
  bool RepeatsHeader() const;

  const CsvHeader& header_;
  absl::flat_hash_set<std::string> names_;  // In lower case.
  CsvReader reader_;
  std::string fault_;
};

}  // namespace kiln::ingest
