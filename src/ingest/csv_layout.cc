#include "ingest/csv_layout.h"

#include <absl/strings/match.h>
#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "ingest/event_rules.h"
#include "ingest/text.h"
#include "ingest/time_reader.h"
#include "model/labels.h"

namespace kiln::ingest {
namespace {

using Content = ColumnSurvey::Content;

[[noreturn]] void Fail(const std::string& message) { throw Error(ErrorKind::kBadInput, message); }

void CheckNames(const CsvHeader& header, const std::optional<LongTable>& long_table) {
  absl::flat_hash_set<std::string_view> seen;
  for (const std::string& name : header.names) {
    if (name.empty()) continue;
    if (const std::string fault = FaultOfName(name); !fault.empty() && !(long_table && name == kMetricNameLabel)) {
      Fail(fmt::format("line {}: {}", header.line, fault));
    }
    if (!seen.insert(name).second) Fail(fmt::format("line {}: two columns are named {}", header.line, Excerpt(name)));
  }
}

class Surveyor {
 public:
  Surveyor(const Input& input, const CsvHeader& header, const EventOptions& options)
      : input_(input), header_(header), names_(header.names), options_(options), columns_(names_.size()) {}

  CsvLayout Run() && {
    layout_.long_table = LongTable::Of(names_, options_);
    CheckNames(header_, layout_.long_table);
    if (header_.has_title) {
      layout_.notes.push_back(fmt::format("line {} is the header; the text above it is not stored", header_.line));
    }
    FindTime();
    ReadRows();
    SettleShape();
    for (size_t i = 0; i < columns_.size(); ++i) {
      if (!IsTime(i) && (IsLabel(i) || columns_[i].content() != Content::kNumbers)) continue;
      marks_.point |= columns_[i].marks().point;
      marks_.comma |= columns_[i].marks().comma;
    }
    if (layout_.time) {
      layout_.time->order = dates_.Order(options_.date_order);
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
    std::ranges::sort(layout_.labels, {}, &CsvLayout::LabelColumn::name);
    AddNotes();
    return std::move(layout_);
  }

 private:
  bool IsExport() const { return layout_.long_table && layout_.long_table->is_export; }

  // A column that names metrics holds text. One called `name` may as well name things, so it counts only if there is
  // nothing else to measure.
  void SettleShape() {
    std::optional<LongTable>& table = layout_.long_table;
    if (IsExport()) return;
    if (!table) {
      size_t measured = 0;
      for (size_t i = 0; i < columns_.size(); ++i) {
        measured += !IsTime(i) && !IsLabel(i) && !names_[i].empty() && columns_[i].numbers().count > 0 ? 1 : 0;
      }
      for (const std::string_view name : {"name", "field", "variable"}) {
        if (!table && measured == 1) table = LongTable::Of(names_, options_, name);
      }
      if (table && columns_[table->value_column].numbers().count == 0) table.reset();
    }
    if (table && columns_[table->metric_column].content() == Content::kNumbers) table.reset();
  }

  void FindTime() {
    if (const auto timestamp = std::ranges::find(names_, "timestamp"); IsExport() && timestamp != names_.end()) {
      layout_.time = {.column = static_cast<size_t>(timestamp - names_.begin())};
      return;
    }
    std::optional<std::pair<int, size_t>> best;
    std::optional<size_t> date_column;
    for (size_t i = 0; i < names_.size(); ++i) {
      if (const std::optional<int> rank = TimeRank(names_[i], options_); rank && (!best || *rank < best->first)) {
        best = {*rank, i};
      }
      // pandas leaves the name of its index out.
      const bool dated = IsOneOf(names_[i], {"date", "datetime", "date_time", "date time", "date/time", "_time"}) ||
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
    return ParseWrittenTime(time, DateOrder::kDayFirst) || ParseWrittenTime(time, DateOrder::kMonthFirst);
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
    if (layout_.long_table) return i != layout_.long_table->value_column;
    if (IsListedLabel(names_[i], options_) || IsIdentifying(names_[i]) || column.content() == Content::kText) {
      return true;
    }
    return NamesAThing(names_[i]) &&
           (column.texts().count > 0 || (column.numbers().count == 0 && column.missing().count > 0));
  }

  NumberStyle StyleOf(size_t i) const {
    return columns_[i].Style(names_[i], marks_, header_.separator, options_.decimal_mark);
  }

  void Assign(size_t i) {
    const ColumnSurvey& column = columns_[i];
    const std::string name = Excerpt(names_[i]);
    if (names_[i].empty()) return PassOverNameless(i);
    if (layout_.long_table && i == layout_.long_table->metric_column) return;
    if (IsLabel(i) && IsExport()) return layout_.labels.push_back({i, LabelOfColumn(names_[i])});
    if (IsLabel(i)) {
      if (TimeRank(names_[i], options_)) return;  // As a label, a second time would make a series of each row.
      if (!layout_.time && column.MostlyDates() && !IsListedLabel(names_[i], options_)) {
        Fail(
            fmt::format("no column is named timestamp, time or ts, but column {} has {}; rename it, or list it in "
                        "--labels (labels=)",
                        name, column.texts().Describe()));
      }
      const bool is_expected = IsIdentifying(names_[i]) || NamesAThing(names_[i]) || IsListedLabel(names_[i], options_);
      if (column.content() == Content::kNumbers && !is_expected) numeric_labels_.push_back(name);
      return layout_.labels.push_back({i, names_[i], IsIdentifying(names_[i]) && column.texts().count == 0});
    }
    if (column.content() == Content::kUnclear && !layout_.long_table) {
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

  void AddNotes() {
    std::vector<std::string> absent;
    for (const std::string& label : options_.labels) {
      if (std::ranges::none_of(names_, [&](const std::string& name) { return absl::EqualsIgnoreCase(name, label); })) {
        absent.push_back(Excerpt(label));
      }
    }
    NoteColumns("listed as labels, but not in the header", absent, layout_.notes);
    NoteColumns("columns of numbers that are labels, since each row is one sample", numeric_labels_, layout_.notes);
    NoteColumns("columns stored as numbers, without their units", with_units_, layout_.notes);
    NoteColumns("columns read with a decimal comma", with_commas_, layout_.notes);
    NoteColumns("columns that hold only marks for missing values", without_values_, layout_.notes);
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
  std::vector<std::string> numeric_labels_;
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
