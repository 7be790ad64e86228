#include "ingest/csv_events.h"

#include <fmt/format.h>

#include "base/error.h"
#include "ingest/batch_writer.h"
#include "ingest/csv_layout.h"
#include "ingest/event_rules.h"
#include "ingest/text.h"

namespace kiln::ingest {
namespace {

class NullSink : public Sink {
 public:
  void Write(const Batch&) override {}
};

std::string_view WithoutZeroFraction(std::string_view number) {
  std::string_view rest = number;
  const std::string_view whole = TakeDigits(rest);
  const bool zeros = (Take(rest, ".") || Take(rest, ",")) && rest.find_first_not_of('0') == std::string_view::npos;
  // "1,000" is likelier a thousand.
  return zeros && !whole.empty() && rest.size() != 3 ? whole : number;
}

// A spreadsheet saves a long number as it shows it, 1.79819E+12, which is hours away from the time that it was.
bool IsRoundedBySpreadsheet(std::string_view time) {
  constexpr size_t kShownCharactersMax = 7;
  return time.find("E+") <= kShownCharactersMax;
}

class CsvEvents {
 public:
  CsvEvents(const CsvHeader& header, const CsvLayout& layout, int64_t now_ms, Sink& sink)
      : header_(header), layout_(layout), now_ms_(now_ms), writer_(sink), values_(layout.fields.size()) {
    metrics_.reserve(layout.fields.size());
    for (const CsvLayout::FieldColumn& field : layout.fields) metrics_.push_back({header.names[field.column]});
  }

  Report Decode(const Input& input) {
    for (CsvRows rows(input, header_); rows.Next();) {
      if (!rows.fault().empty()) {
        writer_.report().Reject(rows.line(), rows.fault());
      } else if (ReadTime(rows) && ReadValues(rows) && ReadLabels(rows)) {
        Store(rows.line());
      }
    }
    writer_.report().notes = layout_.notes;
    return writer_.Finish();
  }

 private:
  bool Reject(const CsvRows& row, std::string_view reason) {
    writer_.report().Reject(row.line(), reason);
    return false;
  }

  bool ReadTime(const CsvRows& row) {
    if (!layout_.time) return true;
    const std::string_view text = layout_.time->TextOf(row, joined_time_);
    std::optional<int64_t> time_ms = ParseEpoch(Unformat(text, layout_.time->mark, scratch_).value_or(""));
    if (time_ms && IsRoundedBySpreadsheet(text)) {
      return Reject(row,
                    fmt::format("the time {} has lost its digits in a spreadsheet; format the column as a whole number",
                                Excerpt(text)));
    }
    if (!time_ms) time_ms = ParseDateTime(text, layout_.time->order);
    if (!time_ms) return Reject(row, ExplainBadTime(text));
    time_ms_ = *time_ms;
    return true;
  }

  bool ReadValues(const CsvRows& row) {
    for (size_t i = 0; i < values_.size(); ++i) {
      const std::string_view cell = Trim(row[layout_.fields[i].column]);
      values_[i] = layout_.fields[i].style.Parse(cell, scratch_);
      if (values_[i] || IsMissing(cell)) continue;
      return Reject(
          row, fmt::format(
                   "{} is not a number like the others in column {}; if that is a label, list it in --labels (labels=)",
                   Excerpt(cell), Excerpt(metrics_[i].name)));
    }
    return true;
  }

  bool ReadLabels(const CsvRows& row) {
    labels_.clear();
    for (const auto& [column, numeric_id] : layout_.labels) {
      labels_.push_back({header_.names[column], numeric_id ? WithoutZeroFraction(Trim(row[column])) : row[column]});
    }
    try {
      writer_.SetLabels(labels_);
    } catch (const Error& error) {  // The names were checked, so it is about a value's encoding.
      return Reject(row, std::string(error.what()) + "; save the file as UTF-8");
    }
    return true;
  }

  void Store(uint64_t line) {
    for (size_t i = 0; i < values_.size(); ++i) {
      if (!values_[i]) continue;
      writer_.AddField(metrics_[i], *values_[i]);
      if (!layout_.time) repeats_.Add(writer_.label_key(), metrics_[i].name, line);
    }
    if (repeats_.first_line() != 0) {
      throw Error(ErrorKind::kBadInput, fmt::format("line {} has the same labels as an earlier row, and no column is "
                                                    "named timestamp, time or ts, so both would be "
                                                    "stored at the same moment; name the time column so, or list what "
                                                    "tells the rows apart in --labels (labels=)",
                                                    line));
    }
    writer_.EndEvent(layout_.time ? time_ms_ : now_ms_);
  }

  const CsvHeader& header_;
  const CsvLayout& layout_;
  int64_t now_ms_;
  BatchWriter writer_;
  TimelessRepeats repeats_;
  std::vector<MetricSlot> metrics_;

  // Of the row being read.
  int64_t time_ms_ = 0;
  std::vector<std::optional<double>> values_;
  std::vector<Label> labels_;
  std::string joined_time_;
  std::string scratch_;
};

}  // namespace

Report DecodeCsv(const Input& input, const EventOptions& options, Sink& sink) {
  const std::optional<CsvHeader> header = FindCsvHeader(input, options);
  if (!header) return {};
  const CsvLayout layout = SurveyCsv(input, *header, options);
  if (!layout.time) {  // A trial, so that rows that would collide are refused before any is stored.
    NullSink nowhere;
    CsvEvents(*header, layout, options.now_ms, nowhere).Decode(input);
  }
  return CsvEvents(*header, layout, options.now_ms, sink).Decode(input);
}

}  // namespace kiln::ingest
