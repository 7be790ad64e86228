#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace arrow {
class DataType;
struct ArrayData;
}  // namespace arrow

namespace kiln::ingest {

// What a column's values are, whatever their width, and whether or not a dictionary holds them.
enum class ArrowKind { kNull, kBoolean, kNumber, kText, kTime, kOther };
ArrowKind KindOf(const arrow::DataType& type);

// Some rows of a valid Arrow column whose kind is not kOther. Rows count from the first of them.
class ArrowColumn {
 public:
  static constexpr int64_t kNoTime = INT64_MIN;
  static constexpr int64_t kWrittenTime = INT64_MIN + 1;
  static constexpr int64_t kBadTime = INT64_MAX;

  // Borrows `data` until the next call.
  void View(const arrow::ArrayData& data, int64_t first_row, size_t rows);

  bool IsNull(size_t row) const { return places_[row] < 0; }

  // These fill an entry for each row.
  // The nearest float64 of a number or a boolean; anything for a null.
  void ReadNumbers(std::span<double> numbers) const;
  // kNoTime for a null. kWrittenTime for a string and, unless `zone_is_utc`, for a timestamp or date without a zone.
  void ReadTimes(std::span<int64_t> times_ms, bool zone_is_utc) const;
  // Rows that are not null and have the same identity have the same text.
  void ReadIdentities(std::span<uint64_t> identities) const;

  // As a label; empty for a null. The result borrows from the column or from `scratch`.
  std::string_view Text(size_t row, std::string& scratch) const;
  // The same for a time, as TimeReader takes it.
  std::string_view WrittenTime(size_t row, std::string& scratch) const;

 private:
  const arrow::ArrayData* values_ = nullptr;  // The column itself, or its dictionary.
  bool has_dictionary_ = false;
  std::vector<int64_t> places_;  // By row: where its value lies in `values_`, or -1.
};

}  // namespace kiln::ingest
