#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ingest/byte_stream.h"
#include "ingest/csv_reader.h"
#include "ingest/gpu_log_columns.h"

namespace kiln::ingest {

struct GpuLogDialect {
  static constexpr char kBlanks = ' ';

  catalogue::Tool tool = catalogue::Tool::kNvidiaSmi;
  char separator = ',';  // kBlanks stands for any run of them.
};

// Looks for a GPU tool's header among the first rows. Empty if there is none, and the options name no columns either;
// throws kBadInput if they name some that no tool has.
std::optional<GpuLogDialect> FindGpuLogDialect(const Input& input, const EventOptions& options);

// Says what each line of a GPU log is. A log may be many runs in a row, each with a date and a header of its own.
class GpuLogLines {
 public:
  enum class Kind {
    kHeader,
    kDate,    // As date(1) writes it before a run.
    kRow,     // It has a cell for each of columns().
    kBadRow,  // text() says why.
    kCutRow,  // The last, where the log stops in the middle of it.
    kText,    // A title, or an error message of the tool.
  };

  // Borrows `options`.
  GpuLogLines(const Input& input, GpuLogDialect dialect, const EventOptions& options);

  // False at the end.
  bool Next();

  Kind kind() const { return kind_; }
  uint64_t line() const { return reader_.line(); }
  // Of a kDate, kBadRow or kText.
  const std::string& text() const { return text_; }
  // Those of the last header. Every kRow and kBadRow has one above it.
  GpuLogColumns& columns() { return *columns_; }
  std::string_view operator[](size_t column) const { return cells_[column]; }
  // The row's date and time. Lasts until the next call.
  std::string_view Time();

 private:
  std::optional<Kind> Classify();
  bool ReadHeader();
  bool IsDate();
  bool IsProse();
  bool IsCut() const;
  void JoinCells();

  GpuLogDialect dialect_;
  const EventOptions& options_;
  CsvReader reader_;
  std::optional<GpuLogColumns> columns_;
  size_t stamp_words_ = 0;
  Kind kind_ = Kind::kText;
  std::vector<std::string_view> cells_;
  std::string text_;
  std::string last_cell_;  // Of the row above.
  size_t row_bytes_ = 0;   // Of the row above, if blanks align it.
};

}  // namespace kiln::ingest
