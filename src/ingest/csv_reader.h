#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "ingest/text_reader.h"

namespace kiln::ingest {

// Reads the rows of RFC 4180 text with any separator, passing over those whose cells are all empty.
class CsvReader {
 public:
  CsvReader(const Input& input, char separator) : reader_(input), separator_(separator) {}

  // False at the end.
  bool Next();

  // On which the row starts, from 1.
  uint64_t line() const { return line_; }
  // Without their quotes and the padding outside those. They last until the next row.
  const std::vector<std::string_view>& cells() const { return cells_; }
  // The number of cells up to the last that is not empty.
  size_t width() const;
  // False for a last row that the input ends in.
  bool has_line_end() const { return has_line_end_; }
  // If not empty, the row is malformed and has no cells. Reading goes on at the next line, so that a stray quote costs
  // one row.
  const std::string& fault() const { return fault_; }

 private:
  enum class Outcome { kRow, kFault, kIncomplete };

  void ReadRow();
  Outcome Split(std::string_view text, bool is_all);
  Outcome Fault(std::string fault);
  std::string_view Unescape(std::string_view quoted);

  TextReader reader_;
  char separator_;
  uint64_t line_ = 0;
  uint64_t next_line_ = 1;
  bool has_line_end_ = true;
  std::vector<std::string_view> cells_;
  std::deque<std::string> unescaped_;
  std::string fault_;
};

}  // namespace kiln::ingest
