#pragma once

#include <absl/container/flat_hash_set.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ingest/number.h"

// A CSV cell has no type, so a column's is judged from all of its cells.
namespace kiln::ingest {

// Whether a cell of a numeric column says that there is no value: it is empty, "N/A", "[Not Supported]" and the like.
bool IsMissing(std::string_view cell);

// "3.0" is the identifier "3": pandas writes whole numbers so once some are missing.
std::string_view WithoutZeroFraction(std::string_view number);

// Adds a note that lists the first few of `names`, if there are any.
void NoteColumns(std::string_view what, std::span<const std::string> names, std::vector<std::string>& notes);

// How the numbers of one column are written.
struct NumberStyle {
  DecimalMark mark = DecimalMark::kPoint;
  std::string unit;

  // Also reads true and false.
  std::optional<double> Parse(std::string_view cell, std::string& scratch) const;
};

// Some cells of one kind, and the first of them.
struct Tally {
  uint64_t count = 0;
  uint64_t line = 0;
  std::string cell;

  void Add(std::string_view text, uint64_t on_line) {
    if (count++ > 0) return;
    line = on_line;
    cell = text;
  }
  // Such as `"12x" on line 7`.
  std::string Describe() const;
};

// Which decimal marks a file shows beyond doubt.
struct MarksSeen {
  bool point = false;
  bool comma = false;
};

// Counts the kinds of cell in one column, in bounded memory, and then judges it.
class ColumnSurvey {
 public:
  enum class Content { kNothing, kNumbers, kText, kUnclear };

  // `cell` is trimmed.
  void Add(std::string_view cell, uint64_t line);

  // kNumbers allows a few cells of text, as typos; kText allows some numbers, as names.
  Content content() const;
  const Tally& numbers() const { return numbers_; }
  const Tally& texts() const { return texts_; }
  const Tally& missing() const { return missing_; }  // Empty cells are not counted.
  bool MostlyDates() const { return dates_ > 0 && dates_ * 2 > texts_.count + numbers_.count; }

  MarksSeen marks() const { return {point_only_ > comma_only_.count, comma_only_.count > point_only_}; }
  // Throws kBadInput, naming the column, if no mark is given, and neither the column nor the rest of the file tells
  // what its commas or points mean.
  NumberStyle Style(std::string_view name, MarksSeen in_file, char separator,
                    std::optional<DecimalMark> given = {}) const;

 private:
  bool AddNumber(std::string_view cell, uint64_t line);
  DecimalMark Mark(std::string_view name, MarksSeen in_file, char separator) const;

  Tally numbers_;
  Tally texts_;
  Tally missing_;
  uint64_t dates_ = 0;
  uint64_t addresses_ = 0;                        // Texts like 192.168.100.200, which may also be grouped thousands.
  absl::flat_hash_set<size_t> distinct_numbers_;  // Hashes, of the first few.
  absl::flat_hash_set<size_t> distinct_texts_;

  // Numbers, by the decimal marks that they can be read with.
  uint64_t point_only_ = 0;
  Tally comma_only_;
  Tally either_with_point_;  // 1.234
  Tally either_with_comma_;  // 1,234

  std::string unit_;  // That of most numbers, if most have the same.
  uint64_t unit_lead_ = 0;
  std::string scratch_;
};

}  // namespace kiln::ingest
