#include "ingest/csv_header.h"

#include <absl/strings/match.h>
#include <fmt/format.h>

#include <algorithm>
#include <tuple>

#include "base/error.h"
#include "ingest/csv_reader.h"
#include "ingest/event_rules.h"
#include "ingest/event_time.h"
#include "ingest/number.h"
#include "ingest/text.h"

namespace kiln::ingest {
namespace {

constexpr std::string_view kSeparators = ",;\t|";
constexpr size_t kRowsExamined = 100;

// What one of the first rows looks like.
struct Row {
  uint64_t line = 0;
  size_t cells = 0;
  size_t filled = 0;
  bool is_comment = false;
  bool has_time_name = false;
  bool has_number = false;
  bool has_date = false;

  bool MayBeHeader() const { return !has_date && (has_time_name || !has_number); }
  bool IsSurelyHeader() const { return has_time_name && !has_number && !has_date && filled >= 2; }
};

bool IsNumber(std::string_view cell) {
  std::string scratch;
  TakeUnit(cell);
  return std::ranges::any_of(std::initializer_list{DecimalMark::kPoint, DecimalMark::kComma}, [&](DecimalMark mark) {
    return ParseNumber(Unformat(cell, mark, scratch).value_or("")) && std::ranges::any_of(cell, IsDigit);
  });
}

std::vector<Row> ExamineRows(const Input& input, char separator, uint64_t after_line, const EventOptions& options) {
  std::vector<Row> rows;
  for (CsvReader reader(input, separator); rows.size() < kRowsExamined && reader.Next();) {
    if (reader.line() <= after_line) continue;
    Row& row = rows.emplace_back(Row{.line = reader.line(), .cells = reader.cells().size()});
    for (size_t i = 0; i < row.cells; ++i) {
      const std::string_view cell = ColumnName(reader.cells()[i], i);
      row.is_comment |= i == 0 && reader.cells()[0].starts_with('#');
      row.filled += cell.empty() ? 0 : 1;
      row.has_time_name |= TimeRank(cell, options).has_value();
      row.has_number |= IsNumber(cell);
      row.has_date |= ParseWrittenTime(cell, DateOrder::kDayFirst) || ParseWrittenTime(cell, DateOrder::kMonthFirst);
    }
  }
  return rows;
}

// How well a row serves as the header; the greatest wins, and of equals the first.
using Merit = std::tuple<bool, bool, bool, bool, size_t, bool>;

struct Candidate {
  Merit merit;
  size_t columns = 0;
  CsvHeader header;
  uint64_t data_line_above = 0;
};

std::optional<Candidate> BestRow(const std::vector<Row>& rows, char separator) {
  std::optional<Candidate> best;
  for (auto row = rows.begin(); row != rows.end(); ++row) {
    if (!row->MayBeHeader() || row->filled == 0) continue;
    const auto is_data = [&](const Row& other) {
      return other.cells == row->cells && !other.MayBeHeader() && !other.is_comment;
    };
    // Titles and "name,value" lines are narrower than the header, even where a spreadsheet has padded them.
    const auto above = std::find_if(rows.begin(), row,
                                    [&](const Row& other) { return is_data(other) && other.filled >= row->filled; });
    const bool fits_below = std::any_of(row + 1, rows.end(), is_data);
    const Merit merit = {row->IsSurelyHeader(), row->filled >= 2, above == row, fits_below,
                         row->filled,           !row->is_comment};
    if (best && merit <= best->merit) continue;
    best = {merit,
            row->filled,
            {.separator = separator, .line = row->line, .has_title = row != rows.begin()},
            above == row ? 0 : above->line};
  }
  return best;
}

// Excel's first line "sep=;", which may itself be quoted.
std::optional<char> DeclaredSeparator(std::string_view start) {
  Take(start, "\"");
  if (start.size() < 5 || !absl::StartsWithIgnoreCase(start, "sep=") || start[4] == '\n' || start[4] == '"') {
    return std::nullopt;
  }
  return start[4];
}

}  // namespace

std::string_view ColumnName(std::string_view cell, size_t index) {
  cell = Trim(cell);
  return index == 0 && cell.size() > 1 && Take(cell, "#") ? Trim(cell) : cell;
}

std::optional<CsvHeader> FindCsvHeader(const Input& input, const EventOptions& options) {
  const std::optional<char> declared = DeclaredSeparator(TextReader(input).Peek(8));
  std::optional<Candidate> best;
  uint64_t first_line = 0;
  bool starts_with_data = false;
  for (const char separator : declared ? std::string_view(&*declared, 1) : kSeparators) {
    const std::vector<Row> rows = ExamineRows(input, separator, declared ? 1 : 0, options);
    if (rows.empty()) return std::nullopt;
    first_line = rows[0].line;
    starts_with_data |= rows[0].filled >= 2 && !rows[0].MayBeHeader();
    std::optional<Candidate> candidate = BestRow(rows, separator);
    if (candidate && (!best || candidate->merit > best->merit)) best = std::move(candidate);
  }
  // With the wrong separator, any row passes for the name of a single column.
  if (best && best->columns == 1 && starts_with_data) best.reset();
  if (!best || best->data_line_above != 0) {
    throw Error(ErrorKind::kBadInput,
                fmt::format("line {}: the CSV has no header; its first row must name the columns. For a log of "
                            "nvidia-smi with noheader, list them in --columns (columns=)",
                            best ? best->data_line_above : first_line));
  }

  CsvHeader& header = best->header;
  CsvReader reader(input, header.separator);
  while (reader.Next() && reader.line() < header.line) {
  }
  for (size_t i = 0; i < reader.width(); ++i) header.names.emplace_back(ColumnName(reader.cells()[i], i));
  return std::move(header);
}

}  // namespace kiln::ingest
