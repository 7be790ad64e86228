#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <deque>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// The contents of Parquet's dictionary-coded pages, before compression. Arrow's encoders will not do: they hash a label
// for each row, take all NaNs for one value, and pack codes across the bytes in which zstd looks for patterns.
namespace kiln::columnar {

// Tells values apart by their bits, and gives each row a code of one or two whole bytes.
class ValueDictionary {
 public:
  // False if too few of the values repeat for a dictionary to pay.
  bool Encode(std::span<const double> values);

  std::span<const double> entries() const { return entries_; }
  std::string_view page() const { return page_; }

  // Reads what page() gave into `values`, which has the number of rows. Throws kCorrupt.
  static void Decode(std::span<const double> entries, std::string_view page, std::span<double> values);

 private:
  // A hash table with open addressing, of which a slot holds 1 + an entry's code, or 0.
  std::vector<uint16_t> slots_;
  std::vector<double> entries_;
  std::vector<uint16_t> codes_;
  std::string page_;
};

// A column of text, kept as runs of equal rows. Its cost follows the runs, not the rows.
class TextRuns {
 public:
  // Rows come in order. Those that are left out are null.
  void Add(uint32_t first_row, uint32_t rows, std::string_view text);
  void Clear();

  const std::deque<std::string>& entries() const { return entries_; }
  uint32_t present_rows() const { return present_rows_; }
  std::string DictionaryPage() const;
  // Holds only the nulls if there are no entries.
  std::string DataPage(uint32_t rows, bool nullable) const;

 private:
  struct Run {
    uint32_t first_row;
    uint32_t rows;
    uint32_t code;
  };

  std::string Presence(uint32_t rows) const;

  std::deque<std::string> entries_;
  absl::flat_hash_map<std::string_view, uint32_t> codes_;  // Borrows from the entries.
  std::vector<Run> runs_;
  uint32_t present_rows_ = 0;
};

}  // namespace kiln::columnar
