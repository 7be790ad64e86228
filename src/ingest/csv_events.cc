#include "ingest/csv_events.h"

#include <fmt/format.h>

#include "base/error.h"
#include "ingest/batch_writer.h"
#include "ingest/csv_layout.h"
#include "ingest/event_rules.h"
#include "ingest/text.h"
#include "ingest/time_reader.h"
#include "model/sample.h"

namespace kiln::ingest {
namespace {

class NullSink : public Sink {
 public:
  void Write(const Batch&) override {}
};

// Without the "'" that an export puts before text that a spreadsheet would run.
std::string_view WithoutFormulaGuard(std::string_view cell) {
  const size_t first = cell.find_first_not_of(" \t\n", 1);
  const bool is_guarded =
      cell.starts_with('\'') && first != std::string_view::npos && cell.find_first_of("=+-@") == first;
  return cell.substr(is_guarded ? 1 : 0);
}

class CsvEvents {
 public:
  CsvEvents(const CsvHeader& header, const CsvLayout& layout, const EventOptions& options, Sink& sink)
      : header_(header),
        layout_(layout),
        is_export_(layout.long_table && layout.long_table->is_export),
        writer_(sink),
        times_(options, layout.time ? layout.time->order : options.date_order),
        timeless_(options),
        values_(layout.fields.size()) {
    metrics_.reserve(layout.fields.size());
    for (const CsvLayout::FieldColumn& field : layout.fields) metrics_.push_back({header.names[field.column]});
  }

  Report Decode(const Input& input) {
    for (CsvRows rows(input, header_); rows.Next();) {
      if (!rows.fault().empty()) {
        writer_.report().Reject(rows.line(), rows.fault());
      } else if (ReadSeries(rows) && ReadTime(rows) && ReadValues(rows)) {
        Store(rows.line());
      }
    }
    writer_.report().format = layout_.long_table ? "long CSV" : "CSV";
    writer_.report().notes = layout_.notes;
    times_.AddNotes(writer_.report().notes);
    return writer_.Finish();
  }

 private:
  bool Reject(const CsvRows& row, std::string_view reason) {
    writer_.report().Reject(row.line(), reason);
    return false;
  }

  bool ReadTime(const CsvRows& row) {
    const TimeReader::Series series = {writer_.label_key(), named_metric_ ? std::string_view(named_metric_->name) : ""};
    if (!layout_.time) {
      time_ms_ = timeless_.Next(series);
      return true;
    }
    const std::string_view text = layout_.time->TextOf(row, joined_time_);
    const std::optional<int64_t> time_ms = times_.ReadCell(text, layout_.time->mark, series);
    if (!time_ms) return Reject(row, times_.Explain(text));
    time_ms_ = *time_ms;
    return true;
  }

  bool ReadValues(const CsvRows& row) {
    for (size_t i = 0; i < values_.size(); ++i) {
      const std::string_view cell = Trim(row[layout_.fields[i].column]);
      values_[i] = layout_.fields[i].style.Parse(cell, scratch_);
      if (layout_.long_table && !values_[i]) values_[i] = LongValue(cell);
      if (values_[i] || IsMissing(cell)) continue;
      if (layout_.long_table) return Reject(row, fmt::format("the value {} is not a number", Excerpt(cell)));
      return Reject(
          row, fmt::format(
                   "{} is not a number like the others in column {}; if that is a label, list it in --labels (labels=)",
                   Excerpt(cell), Excerpt(metrics_[i].name)));
    }
    return true;
  }

  // Each metric of a long table has a unit of its own.
  std::optional<double> LongValue(std::string_view cell) {
    if (cell.empty() && is_export_) return StaleMarker();
    TakeUnit(cell);
    return NumberStyle{layout_.fields[0].style.mark}.Parse(cell, scratch_);
  }

  bool ReadSeries(const CsvRows& row) {
    labels_.clear();
    for (const auto& [column, name, numeric_id] : layout_.labels) {
      labels_.push_back({name, numeric_id   ? WithoutZeroFraction(Trim(row[column]))
                               : is_export_ ? WithoutFormulaGuard(row[column])
                                            : row[column]});
    }
    const std::string_view metric = layout_.long_table ? row[layout_.long_table->metric_column] : "";
    if (layout_.long_table && metric.empty()) return Reject(row, "the row names no metric");
    try {
      writer_.SetLabels(labels_);
      if (layout_.long_table) named_metric_ = &named_metrics_.Get(is_export_ ? WithoutFormulaGuard(metric) : metric);
    } catch (const Error& error) {  // The names were checked, so it is about a value's encoding.
      return Reject(row, std::string(error.what()) + "; save the file as UTF-8");
    }
    return true;
  }

  void Store(uint64_t line) {
    for (size_t i = 0; i < values_.size(); ++i) {
      if (!values_[i]) continue;
      MetricSlot& metric = named_metric_ ? *named_metric_ : metrics_[i];
      writer_.AddField(metric, *values_[i]);
      if (!layout_.time && !timeless_.advances()) repeats_.Add(writer_.label_key(), metric.name, line);
    }
    if (repeats_.first_line() != 0) {
      throw Error(ErrorKind::kBadInput,
                  fmt::format("line {} has the same labels as an earlier row, and no column is "
                              "named timestamp, time or ts, so both would be "
                              "stored at the same moment; name the time column so, give --first-time and --interval "
                              "(first-time=, interval=), or list what "
                              "tells the rows apart in --labels (labels=)",
                              line));
    }
    writer_.EndEvent(time_ms_);
  }

  const CsvHeader& header_;
  const CsvLayout& layout_;
  bool is_export_;
  BatchWriter writer_;
  TimeReader times_;
  TimelessClock timeless_;
  MetricSlots named_metrics_;
  TimelessRepeats repeats_;
  std::vector<MetricSlot> metrics_;

  // Of the row being read.
  int64_t time_ms_ = 0;
  MetricSlot* named_metric_ = nullptr;  // In a long table.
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
    CsvEvents(*header, layout, options, nowhere).Decode(input);
  }
  return CsvEvents(*header, layout, options, sink).Decode(input);
}

}  // namespace kiln::ingest
