#include "ingest/csv_layout.h"

#include <absl/strings/match.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <span>

#include "base/error.h"
#include "ingest/event_rules.h"
#include "ingest/text.h"

namespace kiln::ingest {
namespace {

using Content = ColumnSurvey::Content;

[[noreturn]] void Fail(const std::string& message) { throw Error(ErrorKind::kBadInput, message); }

// Settles a column that holds both words and numbers, or only "NA", which is also North America.
bool NamesAThing(std::string_view name) {
  return absl::EndsWithIgnoreCase(name, "name") || absl::EndsWithIgnoreCase(name, "version") ||
         IsOneOf(name, {"host",  "node",      "server",    "machine", "instance", "uuid",   "serial",
                        "model", "region",    "zone",      "site",    "cluster",  "rack",   "job",
                        "pod",   "namespace", "container", "user",    "team",     "project"});
}

void CheckNames(const CsvHeader& header) {
  absl::flat_hash_set<std::string_view> seen;
  for (const std::string& name : header.names) {
    if (name.empty()) continue;
    if (const std::string fault = FaultOfName(name); !fault.empty()) {
      Fail(fmt::format("line {}: {}", header.line, fault));
    }
    if (!seen.insert(name).second) Fail(fmt::format("line {}: two columns are named {}", header.line, Excerpt(name)));
  }
}

// What the cells of a time column say about the order of day and month.
class DateSurvey {
 public:
  void Add(std::string_view text, uint64_t line) {
    if (std::string_view rest = text; TakeDigits(rest).size() > 2) return;  // An epoch, or the year comes first.
    const std::optional<int64_t> day_first = ParseDateTime(text, DateOrder::kDayFirst);
    const std::optional<int64_t> month_first = ParseDateTime(text, DateOrder::kMonthFirst);
    if (day_first != month_first) (!month_first ? day_first_ : !day_first ? month_first_ : either_).Add(text, line);
  }

  DateOrder Order() const {
    if (day_first_.count > 0 && month_first_.count > 0) {
      Fail(fmt::format("the time {} has the day first, but {} has the month first", day_first_.Describe(),
                       month_first_.Describe()));
    }
    if (day_first_.count > 0) return DateOrder::kDayFirst;
    if (month_first_.count > 0) return DateOrder::kMonthFirst;
    if (either_.count > 0) Fail(fmt::format("line {}: {}", either_.line, ExplainBadTime(either_.cell)));
    return DateOrder::kUnknown;
  }

 private:
  Tally day_first_;
  Tally month_first_;
  Tally either_;
};

class Surveyor {
 public:
  Surveyor(const Input& input, const CsvHeader& header, const EventOptions& options)
      : input_(input), header_(header), names_(header.names), options_(options), columns_(names_.size()) {}

  CsvLayout Run() && {
    CheckNames(header_);
    if (header_.has_title) {
      layout_.notes.push_back(fmt::format("line {} is the header; the text above it is not stored", header_.line));
    }
    FindTime();
    ReadRows();
    for (size_t i = 0; i < columns_.size(); ++i) {
      if (!IsTime(i) && (IsLabel(i) || columns_[i].content() != Content::kNumbers)) continue;
      marks_.point |= columns_[i].marks().point;
      marks_.comma |= columns_[i].marks().comma;
    }
    if (layout_.time) {
      layout_.time->order = dates_.Order();
      layout_.time->mark = StyleOf(layout_.time->column).mark;
    }
    for (size_t i = 0; i < columns_.size(); ++i) {
      if (!IsTime(i)) Assign(i);
    }
    if (layout_.fields.empty() || (names_.size() == 1 && columns_[0].numbers().count == 0)) {
      Fail(
          fmt::format("no column of the CSV holds numbers, its time and labels aside; its header on line {} starts "
                      "with {} and has {} "
                      "column{} (a comma, semicolon, tab or | separates them)",
                      header_.line, Excerpt(names_[0]), names_.size(), names_.size() == 1 ? "" : "s"));
    }
    std::ranges::sort(layout_.labels, {},
                      [&](const CsvLayout::LabelColumn& label) -> const std::string& { return names_[label.column]; });
    AddNotes();
    return std::move(layout_);
  }

 private:
  void FindTime() {
    std::optional<std::pair<int, size_t>> best;
    std::optional<size_t> date_column;
    for (size_t i = 0; i < names_.size(); ++i) {
      if (const std::optional<int> rank = TimeRank(names_[i], options_); rank && (!best || *rank < best->first)) {
        best = {*rank, i};
      }
      // pandas leaves the name of its index out.
      const bool dated = IsOneOf(names_[i], {"date", "datetime", "date_time", "date time", "date/time"}) ||
                         (i == 0 && names_[i].empty());
      if (dated && !IsListedLabel(names_[i], options_)) date_column = i;
    }
    if (best) layout_.time = {.column = best->second};
    if (!date_column) return;

    const CsvTime dated =
        best ? CsvTime{.column = best->second, .date_column = date_column} : CsvTime{.column = *date_column};
    constexpr int kRowsTried = 100;
    CsvRows rows(input_, header_);
    for (int tried = 0; tried < kRowsTried && rows.Next(); ++tried) {
      if (!rows.fault().empty()) continue;
      const std::string_view text = dated.TextOf(rows, scratch_);
      if (!ParseEpoch(text) && IsReadable(text)) layout_.time = dated;
    }
  }

  static bool IsReadable(std::string_view time) {
    return ParseEventTime(time, DateOrder::kDayFirst) || ParseDateTime(time, DateOrder::kMonthFirst);
  }

  void ReadRows() {
    for (CsvRows rows(input_, header_); rows.Next();) {
      if (!rows.fault().empty()) continue;
      if (layout_.time) {
        const std::string_view time = layout_.time->TextOf(rows, scratch_);
        if (std::ranges::none_of(time, IsDigit)) continue;  // A row of units or totals says nothing about the columns.
        dates_.Add(time, rows.line());
      }
      for (size_t i = 0; i < columns_.size(); ++i) columns_[i].Add(Trim(rows[i]), rows.line());
    }
  }

  bool IsTime(size_t i) const { return layout_.time && (i == layout_.time->column || i == layout_.time->date_column); }

  bool IsLabel(size_t i) const {
    const ColumnSurvey& column = columns_[i];
    if (IsListedLabel(names_[i], options_) || IsIdentifying(names_[i]) || column.content() == Content::kText) {
      return true;
    }
    return NamesAThing(names_[i]) &&
           (column.texts().count > 0 || (column.numbers().count == 0 && column.missing().count > 0));
  }

  NumberStyle StyleOf(size_t i) const { return columns_[i].Style(names_[i], marks_, header_.separator); }

  void Assign(size_t i) {
    const ColumnSurvey& column = columns_[i];
    const std::string name = Excerpt(names_[i]);
    if (names_[i].empty()) return PassOverNameless(i);
    if (IsLabel(i)) {
      if (TimeRank(names_[i], options_)) return;  // As a label, a second time would make a series of each row.
      if (!layout_.time && column.MostlyDates() && !IsListedLabel(names_[i], options_)) {
        Fail(
            fmt::format("no column is named timestamp, time or ts, but column {} has {}; rename it, or list it in "
                        "--labels (labels=)",
                        name, column.texts().Describe()));
      }
      return layout_.labels.push_back({i, IsIdentifying(names_[i]) && column.texts().count == 0});
    }
    if (column.content() == Content::kUnclear) {
      Fail(fmt::format(
          "column {} has {} numbers, such as {}, and {} other cells, such as {}; list it in --labels (labels=) if it "
          "is a "
          "label, or else empty the cells that are not numbers",
          name, column.numbers().count, column.numbers().Describe(), column.texts().count, column.texts().Describe()));
    }
    const NumberStyle& style = layout_.fields.emplace_back(CsvLayout::FieldColumn{i, StyleOf(i)}).style;
    if (!style.unit.empty()) with_units_.push_back(name);
    if (style.mark == DecimalMark::kComma && header_.separator == ',') with_commas_.push_back(name);
    if (column.content() == Content::kNothing && column.missing().count > 0) without_values_.push_back(name);
  }

  void NoteColumns(std::string_view what, const std::vector<std::string>& names) {
    constexpr size_t kShownMax = 5;
    if (names.empty()) return;
    const size_t shown = std::min(names.size(), kShownMax);
    layout_.notes.push_back(
        fmt::format("{}: {}{}", what, fmt::join(std::span(names).first(shown), ", "),
                    shown == names.size() ? "" : fmt::format(" and {} more", names.size() - shown)));
  }

  void AddNotes() {
    std::vector<std::string> absent;
    for (const std::string& label : options_.labels) {
      if (std::ranges::none_of(names_, [&](const std::string& name) { return absl::EqualsIgnoreCase(name, label); })) {
        absent.push_back(Excerpt(label));
      }
    }
    NoteColumns("listed as labels, but not in the header", absent);
    NoteColumns("columns stored as numbers, without their units", with_units_);
    NoteColumns("columns read with a decimal comma", with_commas_);
    NoteColumns("columns that hold only marks for missing values", without_values_);
  }

  void PassOverNameless(size_t i) {
    const ColumnSurvey& column = columns_[i];
    if (column.content() == Content::kNothing) return;
    if (i > 0 || column.texts().count > 0) {
      Fail(fmt::format("column {} has no name in the header on line {}, but holds {}", i + 1, header_.line,
                       (column.texts().count > 0 ? column.texts() : column.numbers()).Describe()));
    }
    layout_.notes.emplace_back("the first column has no name, so it is taken for row numbers and not stored");
  }

  const Input& input_;
  const CsvHeader& header_;
  const std::vector<std::string>& names_;
  const EventOptions& options_;
  std::vector<ColumnSurvey> columns_;
  DateSurvey dates_;
  MarksSeen marks_;
  std::string scratch_;
  CsvLayout layout_;
  std::vector<std::string> with_units_;
  std::vector<std::string> with_commas_;
  std::vector<std::string> without_values_;
};

}  // namespace

std::string_view CsvTime::TextOf(const CsvRows& row, std::string& scratch) const {
  if (!date_column) return Trim(row[column]);
  return scratch.assign(Trim(row[*date_column])).append(" ").append(Trim(row[column]));
}

CsvLayout SurveyCsv(const Input& input, const CsvHeader& header, const EventOptions& options) {
  return Surveyor(input, header, options).Run();
}

}  // namespace kiln::ingest
