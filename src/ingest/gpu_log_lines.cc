#include "ingest/gpu_log_lines.h"

#include <absl/strings/match.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/error.h"
#include "ingest/csv_column.h"
#include "ingest/long_table.h"
#include "ingest/text.h"

namespace kiln::ingest {
namespace {

using Cells = std::vector<std::string_view>;

constexpr size_t kLogColumnsMax = 4096;

bool StartsWithDigit(std::string_view cell) { return !cell.empty() && IsDigit(cell[0]); }

// A line that has no separator comes from CsvReader as one cell.
char ReaderSeparator(char separator) { return separator == GpuLogDialect::kBlanks ? '\n' : separator; }

// dcgmi's entity, such as "GPU 3", is one cell, and so is a "#" with the name after it.
void SplitAtBlanks(std::string_view line, Cells& cells) {
  for (const std::string_view word : absl::StrSplit(line, absl::ByAnyChar(" \t"), absl::SkipEmpty())) {
    const bool continues =
        !cells.empty() &&
        (cells.back() == "#" ||
         (StartsWithDigit(word) && !StartsWithDigit(cells.back()) &&
          IsOneOf(cells.back(), {"gpu", "gpu-i", "gpu-ci", "switch", "link", "cpu", "core", "vgpu"})));
    if (continues) {
      cells.back() = {cells.back().begin(), word.end()};
    } else if (cells.size() <= kLogColumnsMax) {
      cells.push_back(word);
    }
  }
}

// amd-smi does not quote a list such as [0, 0]. Its first item stands for it.
void DropListItems(Cells& cells) {
  bool in_list = false;
  size_t kept = 0;
  for (const std::string_view cell : cells) {
    if (!in_list) cells[kept++] = cell;
    in_list = (in_list || cell.starts_with('[')) && !cell.ends_with(']');
  }
  cells.resize(kept);
}

void SplitRow(const CsvReader& reader, char separator, Cells& cells) {
  cells.clear();
  if (separator != GpuLogDialect::kBlanks) {
    for (const std::string_view cell : reader.cells()) cells.push_back(Trim(cell));
  } else if (!reader.cells().empty()) {
    SplitAtBlanks(reader.cells()[0], cells);
  }
}

// Makes a header of the cells, if they can be one: without empty ones at the end, and with the name "timestamp" for the
// time that ts(1) or awk put in front of every line. Returns the number of that time's words.
size_t PrepareHeader(Cells& cells, char separator) {
  while (!cells.empty() && cells.back().empty()) cells.pop_back();
  const auto marked = std::ranges::find_if(cells, [](std::string_view cell) { return cell.starts_with('#'); });
  if (separator != GpuLogDialect::kBlanks || marked == cells.end() || marked == cells.begin() ||
      std::ranges::none_of(cells.begin(), marked, StartsWithDigit)) {
    return 0;
  }
  const size_t words = marked - cells.begin();
  cells.erase(cells.begin() + 1, marked);
  cells[0] = "timestamp";
  return words;
}

std::optional<GpuHeaderMatch> MatchHeader(const Cells& cells, char separator) {
  if (cells.size() > kLogColumnsMax) return std::nullopt;
  const std::optional<GpuHeaderMatch> match = MatchGpuHeader(cells);
  const bool may_have_blanks =
      match && (match->tool == catalogue::Tool::kDmon || match->tool == catalogue::Tool::kDcgmi);
  return separator != GpuLogDialect::kBlanks || may_have_blanks ? match : std::nullopt;
}

size_t DecimalsOf(std::string_view number) {
  return number.size() - std::min(number.find('.'), number.size());  // With the point.
}

// Whether `cell` is what remains of one that was written like `above`.
bool IsStumpOf(std::string_view cell, std::string_view above) {
  if (cell.empty()) return !above.empty();
  if (IsMissing(cell)) return false;
  const auto is_start_of = [&](std::string_view whole) {
    return cell.size() < whole.size() && whole.starts_with(cell);
  };
  if (cell.starts_with('[') && !cell.ends_with(']')) return true;
  if (is_start_of(above)) return true;
  if (cell == "No") return above.ends_with("Active");
  if (!StartsWithDigit(cell)) return std::ranges::any_of(std::array{"Active", "Not Active", "N/A", "P0"}, is_start_of);
  if (above.starts_with("0x")) return cell.size() < above.size();
  if (!TakeUnit(above).empty()) return TakeUnit(cell).empty();
  return StartsWithDigit(above) && DecimalsOf(above) > 2 && DecimalsOf(cell) < DecimalsOf(above);
}

size_t CountFilled(const Cells& cells) {
  return std::ranges::count_if(cells, [](std::string_view cell) { return !cell.empty(); });
}

}  // namespace

std::optional<GpuLogDialect> FindGpuLogDialect(const Input& input, const EventOptions& options) {
  constexpr size_t kRowsSearched = 100;
  std::optional<GpuLogDialect> best;
  std::pair<size_t, size_t> best_merit;
  Cells cells;
  for (const char separator : std::string_view(",;\t| ")) {
    CsvReader reader(input, ReaderSeparator(separator));
    for (size_t rows = 0; rows < kRowsSearched && reader.Next(); ++rows) {
      SplitRow(reader, separator, cells);
      PrepareHeader(cells, separator);
      if (std::ranges::any_of(cells, StartsWithDigit)) continue;
      // The rows of a long table may hold any name.
      if (!best && LongTable::Of(std::vector<std::string>(cells.begin(), cells.end()), options)) return std::nullopt;
      const std::optional<GpuHeaderMatch> match = MatchHeader(cells, separator);
      if (!match || std::pair(match->known_columns, cells.size()) <= best_merit) continue;
      best = {match->tool, separator};
      best_merit = {match->known_columns, cells.size()};
    }
  }
  if (best || options.columns.empty()) return best;
  const std::optional<GpuHeaderMatch> given = MatchGpuHeader(Cells(options.columns.begin(), options.columns.end()));
  if (given) return GpuLogDialect{given->tool};
  throw Error(ErrorKind::kBadInput,
              "--columns (columns=) names no measurement of nvidia-smi's, such as utilization.gpu");
}

GpuLogLines::GpuLogLines(const Input& input, GpuLogDialect dialect, const EventOptions& options)
    : dialect_(dialect), options_(options), reader_(input, ReaderSeparator(dialect.separator)) {
  if (options.columns.empty()) return;
  columns_.emplace(dialect.tool, Cells(options.columns.begin(), options.columns.end()), options);
}

bool GpuLogLines::Next() {
  while (reader_.Next()) {
    if (const std::optional<Kind> kind = Classify()) {
      kind_ = *kind;
      return true;
    }
  }
  return false;
}

std::optional<GpuLogLines::Kind> GpuLogLines::Classify() {
  if (!reader_.fault().empty()) {
    text_ = reader_.fault();
    return !columns_ ? Kind::kText : reader_.has_line_end() ? Kind::kBadRow : Kind::kCutRow;
  }
  SplitRow(reader_, dialect_.separator, cells_);
  if (cells_.empty()) return std::nullopt;
  if (ReadHeader()) return Kind::kHeader;
  const size_t width = columns_ ? columns_->names.size() : 0;
  if ((!StartsWithDigit(cells_[0]) || cells_.size() != width || width == 1 || cells_.back().empty()) && IsDate()) {
    return reader_.has_line_end() || !columns_ ? Kind::kDate : Kind::kCutRow;
  }
  if (stamp_words_ > 0 && cells_.size() > stamp_words_) {
    cells_[0] = {cells_[0].begin(), cells_[stamp_words_ - 1].end()};
    cells_.erase(cells_.begin() + 1, cells_.begin() + stamp_words_);
  }
  // The line of units under the header of dmon and of dcgmi.
  const std::string_view first = cells_[stamp_words_ > 0 && cells_.size() > 1 ? 1 : 0];
  if (columns_ && (first.starts_with('#') || IsOneOf(first, {"id"})) &&
      (dialect_.tool == catalogue::Tool::kDmon || dialect_.tool == catalogue::Tool::kDcgmi)) {
    return std::nullopt;
  }
  if (dialect_.tool == catalogue::Tool::kAmdSmi && cells_.size() > width) DropListItems(cells_);
  while (cells_.size() > width && cells_.back().empty() && cells_.size() > 1) cells_.pop_back();

  if (!columns_ || first.starts_with('#') || IsProse()) {
    JoinCells();
    return Kind::kText;
  }
  if (!reader_.has_line_end() && IsCut()) return Kind::kCutRow;
  if (cells_.size() != width) {
    text_ = fmt::format("the row has {} cell{}, but the header has {}", cells_.size(), cells_.size() == 1 ? "" : "s",
                        width);
    return Kind::kBadRow;
  }
  last_cell_ = cells_.back();
  row_bytes_ = reader_.cells()[0].size();
  return Kind::kRow;
}

bool GpuLogLines::ReadHeader() {
  if (dialect_.separator == GpuLogDialect::kBlanks ? StartsWithDigit(cells_.back())
                                                   : std::ranges::any_of(cells_, StartsWithDigit))
    return false;
  Cells names = cells_;
  const size_t stamp_words = PrepareHeader(names, dialect_.separator);
  if (!columns_ || !std::ranges::equal(names, columns_->names)) {
    const std::optional<GpuHeaderMatch> match = MatchHeader(names, dialect_.separator);
    if (!match) return false;
    columns_.emplace(match->tool, names, options_);
    last_cell_.clear();
  }
  stamp_words_ = stamp_words;
  return true;
}

bool GpuLogLines::IsProse() {
  const auto values = static_cast<size_t>(std::ranges::count_if(cells_, [&](std::string_view cell) {
    return !cell.empty() && (IsDigit(cell[0]) || IsMissing(cell) || ParseQuantity(cell, DecimalMark::kPoint, text_));
  }));
  if (dialect_.separator == GpuLogDialect::kBlanks) return 2 * values < cells_.size() - 1 || values == 0;
  return values == 0 && (cells_.size() != columns_->names.size() || CountFilled(cells_) == 1);
}

void GpuLogLines::JoinCells() {
  text_.clear();
  for (const std::string_view cell : cells_) {
    if (!cell.empty()) text_.append(text_.empty() ? "" : dialect_.separator == ',' ? ", " : " ").append(cell);
  }
}

bool GpuLogLines::IsDate() {
  constexpr size_t kWordsMax = 10;
  if (CountFilled(cells_) > kWordsMax) return false;
  JoinCells();
  constexpr std::string_view kDecoration = "#=-*[] ";
  std::string_view date = text_;
  date.remove_prefix(std::min(date.find_first_not_of(kDecoration), date.size()));
  date = date.substr(0, date.find_last_not_of(kDecoration) + 1);
  for (const std::string_view caption : {"date:", "time:", "timestamp:"}) {
    if (absl::StartsWithIgnoreCase(date, caption)) date = Trim(date.substr(caption.size()));
  }
  std::string_view rest = date;
  const size_t digits = TakeDigits(rest).size();
  const bool is_date =
      ParseEpoch(date) ? (digits == 10 || digits == 13) && (!columns_ || columns_->names.size() > 1)
                       : ParseWrittenTime(date, DateOrder::kDayFirst) || ParseWrittenTime(date, DateOrder::kMonthFirst);
  if (is_date) text_ = std::string(date);
  return is_date;
}

bool GpuLogLines::IsCut() const {
  if (cells_.size() != columns_->names.size()) return cells_.size() < columns_->names.size();
  // dmon aligns its numbers on the right.
  if (dialect_.tool == catalogue::Tool::kDmon && dialect_.separator == GpuLogDialect::kBlanks) {
    return reader_.cells()[0].size() < row_bytes_ && !IsMissing(cells_.back()) &&
           absl::StrContains(reader_.cells()[0], "  ");
  }
  return IsStumpOf(cells_.back(), last_cell_);
}

std::string_view GpuLogLines::Time() {
  const std::string_view time = cells_[*columns_->time];
  if (!columns_->date || !ParseTimeOfDay(time)) return time;
  return text_.assign(cells_[*columns_->date]).append(" ").append(time);
}

}  // namespace kiln::ingest
