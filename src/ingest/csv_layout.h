#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ingest/csv_column.h"
#include "ingest/csv_header.h"
#include "ingest/csv_rows.h"
#include "ingest/event_time.h"
#include "ingest/long_table.h"

namespace kiln::ingest {

// Where a row's time stands, and how it is written.
struct CsvTime {
  size_t column = 0;
  std::optional<size_t> date_column;  // If `column` holds only the time of day.
  DateOrder order = DateOrder::kUnknown;
  DecimalMark mark = DecimalMark::kPoint;

  // May borrow from `scratch`.
  std::string_view TextOf(const CsvRows& row, std::string& scratch) const;
};

// What each column of a CSV is. One that is in none of the lists is not stored.
struct CsvLayout {
  struct LabelColumn {
    size_t column = 0;
    std::string name;
    bool numeric_id = false;  // Then "3.0" is "3".
  };
  struct FieldColumn {
    size_t column = 0;
    NumberStyle style;
  };

  std::optional<CsvTime> time;
  std::optional<LongTable> long_table;  // Then its value is the only field.
  std::vector<LabelColumn> labels;      // Sorted by name.
  std::vector<FieldColumn> fields;
  std::vector<std::string> notes;
};

// Reads every row, so that the result does not depend on which come first. Throws kBadInput where it would have to
// guess.
CsvLayout SurveyCsv(const Input& input, const CsvHeader& header, const EventOptions& options);

}  // namespace kiln::ingest
