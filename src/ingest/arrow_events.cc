#include "ingest/arrow_events.h"

#include <absl/container/flat_hash_map.h>
#include <absl/types/span.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>
#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/error.h"
#include "base/host_device.h"
#include "ingest/arrow_column.h"
#include "ingest/event_rules.h"
#include "ingest/long_table.h"
#include "ingest/text.h"
#include "ingest/time_reader.h"
#include "model/labels.h"

namespace kiln::ingest {
namespace {

// Rows are taken in slices of at most this many cells, which bounds the memory beside the record batch.
constexpr size_t kSliceCellsMax = 4 * kBatchSamples;
constexpr std::string_view kPandasRowNumbers = "__index_level_0__";

[[noreturn]] void RefuseSchema(const std::string& why) { throw Error(ErrorKind::kBadInput, why); }

bool CanBeField(ArrowKind kind) {
  return kind == ArrowKind::kNumber || kind == ArrowKind::kBoolean || kind == ArrowKind::kNull;
}

}  // namespace

// What the columns mean, by their positions in the schema.
struct ColumnRoles {
  ColumnRoles(const arrow::Schema& schema, const EventOptions& options) : names(schema.field_names()) {
    std::vector<size_t> by_name(names.size());
    std::iota(by_name.begin(), by_name.end(), 0);
    const auto name_of = [&](size_t i) -> std::string_view { return names[i]; };
    std::ranges::sort(by_name, {}, name_of);
    if (const auto twice = std::ranges::adjacent_find(by_name, {}, name_of); twice != by_name.end()) {
      RefuseSchema(fmt::format("two columns are named {}", Excerpt(names[*twice])));
    }
    const auto type_of = [&](size_t i) -> const arrow::DataType& { return *schema.field(static_cast<int>(i))->type(); };
    long_table = LongTable::Of(names, options);
    if (long_table && (KindOf(type_of(long_table->metric_column)) != ArrowKind::kText ||
                       !CanBeField(KindOf(type_of(long_table->value_column))))) {
      long_table.reset();
    }
    for (const size_t i : by_name) Assign(i, type_of(i), options);
    std::ranges::sort(times, {}, [&](size_t i) { return std::pair(*TimeRank(names[i], options), name_of(i)); });
    SettleOtherTimes();
    if (fields.empty() || (fields.size() == 1 && !times.empty() && fields[0] == times[0])) {
      RefuseSchema("no column is a field: none holds numbers or booleans, besides the time and the labels");
    }
  }

  void Assign(size_t column, const arrow::DataType& type, const EventOptions& options) {
    if (long_table && column == long_table->metric_column) return metric.push_back(column);
    if (long_table && column == long_table->value_column) return fields.push_back(column);
    std::string& name = names[column];
    const bool is_exported_label = long_table && long_table->is_export && name != "timestamp";
    if (long_table) name = LabelOfColumn(name);
    if (const std::string fault = FaultOfName(name); !fault.empty()) RefuseSchema("among the columns, " + fault);
    name_bytes += name.size();
    if (name_bytes > kEventBytesMax) {
      RefuseSchema(fmt::format("the columns' names take more than {} bytes", kEventBytesMax));
    }
    const ArrowKind kind = KindOf(type);
    const bool may_be_time = !is_exported_label && TimeRank(name, options).has_value();
    if (kind == ArrowKind::kOther || (may_be_time && kind == ArrowKind::kBoolean)) {
      RefuseSchema(fmt::format("the column {} has the type {}; {}", Excerpt(name), Excerpt(type.ToString()),
                               may_be_time ? "a time is a timestamp, a date, a number or a string"
                                           : "an event is flat, with strings, numbers, booleans and times"));
    }
    if (name == kPandasRowNumbers && kind == ArrowKind::kNumber) return;
    const bool is_label_by_type = !may_be_time && kind != ArrowKind::kTime && (kind == ArrowKind::kText || long_table);
    if (is_label_by_type || is_exported_label || IsIdentifying(name) || IsListedLabel(name, options)) {
      labels.push_back(column);
    } else if (may_be_time) {
      times.push_back(column);
      // In rows whose time is another column's.
      if (kind == ArrowKind::kNumber && !long_table) fields.push_back(column);
    } else if (kind == ArrowKind::kTime) {
      other_times.push_back(column);
    } else {
      fields.push_back(column);
    }
  }

  void SettleOtherTimes() {
    if (other_times.empty()) return;
    const std::string first = Excerpt(names[other_times[0]]);
    if (!times.empty()) {
      note = fmt::format("the column {} holds times, and is left out; the events' time is {}", first,
                         Excerpt(names[times[0]]));
    } else if (other_times.size() == 1) {
      times = other_times;
      note = fmt::format("the column {} is taken for the time", first);
    } else {
      RefuseSchema(fmt::format("the columns {} and {} both hold times; name the events' own timestamp, time or ts",
                               first, Excerpt(names[other_times[1]])));
    }
  }

  std::vector<std::string> names;
  size_t name_bytes = 0;
  std::vector<size_t> times;  // The best first.
  std::vector<size_t> labels;
  std::vector<size_t> fields;
  std::optional<LongTable> long_table;
  std::vector<size_t> metric;       // Of a long table, whose one field it names.
  std::vector<size_t> other_times;  // Timestamps and dates under other names.
  std::string note;
};

class RecordBatchDecoder::Work {
 public:
  Work(const arrow::Schema& schema, const EventOptions& options, Sink& sink, TextBudget* budget)
      : roles_(schema, options),
        zone_is_utc_(options.timezone == absl::UTCTimeZone()),
        written_times_(options),
        timeless_(options),
        sink_(sink),
        budget_(budget),
        columns_(roles_.names.size()),
        identity_words_(roles_.labels.size() + CeilDiv(roles_.labels.size(), size_t{64})),
        label_scratch_(roles_.labels.size()) {
    if (!roles_.note.empty()) report_.notes.push_back(roles_.note);
    if (!roles_.times.empty()) std::erase(roles_.fields, roles_.times[0]);
    report_.format = "Arrow";
    BeginBatch();
  }

  void Add(const arrow::RecordBatch& rows) {
    KILN_CHECK(std::cmp_equal(rows.num_columns(), columns_.size()));
    const size_t slice_rows =
        std::max<size_t>(std::min(kSliceCellsMax / columns_.size(), CeilDiv(kBatchSamples, roles_.fields.size())), 1);
    for (int64_t first = 0; first < rows.num_rows(); first += static_cast<int64_t>(rows_)) {
      rows_ = std::min<size_t>(slice_rows, rows.num_rows() - first);
      for (const std::vector<size_t>* role : {&roles_.times, &roles_.labels, &roles_.fields, &roles_.metric}) {
        for (const size_t i : *role) columns_[i].View(*rows.column_data()[i], first, rows_);
      }
      ReadTimes();
      ReadIdentities();
      numbers_.resize(rows_ * roles_.fields.size());
      for (size_t i = 0; i < roles_.fields.size(); ++i) {
        columns_[roles_.fields[i]].ReadNumbers(std::span(numbers_).subspan(i * rows_, rows_));
      }
      for (size_t row = 0; row < rows_; ++row) AddRow(row);
      key_positions_.clear();
      metric_positions_.clear();
      rows_before_ += rows_;
    }
  }

  Report Finish() {
    Flush();
    if (repeats_.first_line() != 0) {
      report_.notes.push_back(
          fmt::format("row {} has no timestamp, time or ts and repeats a series; of such events only the first is "
                      "kept, without --first-time and --interval (first-time=, interval=)",
                      repeats_.first_line()));
    }
    written_times_.AddNotes(report_.notes);
    return std::move(report_);
  }

 private:
  static constexpr uint32_t kBadKey = UINT32_MAX;
  static constexpr size_t kNoColumn = SIZE_MAX;

  void ReadTimes() {
    times_ms_.assign(rows_, ArrowColumn::kNoTime);
    time_columns_.assign(rows_, kNoColumn);
    candidates_ms_.resize(rows_);
    for (const size_t column : roles_.times) {
      columns_[column].ReadTimes(candidates_ms_, zone_is_utc_);
      for (size_t row = 0; row < rows_; ++row) {
        if (time_columns_[row] != kNoColumn || candidates_ms_[row] == ArrowColumn::kNoTime) continue;
        times_ms_[row] = candidates_ms_[row];
        time_columns_[row] = column;
      }
    }
  }

  // For each row a word for each label, and then a bit for each that is null.
  void ReadIdentities() {
    const size_t labels = roles_.labels.size();
    identities_.assign(rows_ * identity_words_, 0);
    column_identities_.resize(rows_);
    for (size_t i = 0; i < labels; ++i) {
      const ArrowColumn& column = columns_[roles_.labels[i]];
      column.ReadIdentities(column_identities_);
      for (size_t row = 0; row < rows_; ++row) {
        uint64_t* const words = &identities_[row * identity_words_];
        words[i] = column_identities_[row];
        words[labels + i / 64] |= uint64_t{column.IsNull(row)} << (i % 64);
      }
    }
    if (roles_.long_table) columns_[roles_.metric[0]].ReadIdentities(column_identities_);
  }

  void AddRow(size_t row) {
    const uint64_t line = rows_before_ + row + 1;
    if (batch_.samples() >= kBatchSamples || key_bytes_ >= kBatchTextBytes) Flush();
    const auto [key, is_new] =
        key_positions_.try_emplace(absl::MakeConstSpan(identities_.data() + row * identity_words_, identity_words_));
    if (is_new) key->second = AddLabelKey(row);
    if (key->second == kBadKey) return report_.Reject(line, key_fault_);
    const uint32_t first_metric = roles_.long_table ? PlaceMetric(row) : 0;
    if (first_metric == kBadKey) return report_.Reject(line, key_fault_);
    const std::optional<int64_t> time_ms = TimeOf(row, key->second, first_metric);
    if (!time_ms) return report_.Reject(line, report_.ok() ? written_times_.Explain(WrittenTime(row)) : "");

    ++report_.events;
    const bool has_time = time_columns_[row] != kNoColumn;
    const size_t samples_before = batch_.samples();
    for (uint32_t i = 0; i < roles_.fields.size(); ++i) {
      const size_t column = roles_.fields[i];
      if (columns_[column].IsNull(row) || column == time_columns_[row]) continue;
      batch_.AddField(first_metric + i, numbers_[i * rows_ + row]);
      if (!has_time && !timeless_.advances()) NoteTimeless(key->second, first_metric + i, line);
    }
    if (batch_.samples() > samples_before) batch_.EndEvent(key->second, *time_ms);
  }

  void NoteTimeless(uint32_t key, uint32_t metric, uint64_t line) {
    if (repeats_.first_line() != 0) return;
    if (budget_ != nullptr) budget_->Charge(batch_.label_keys[key].size());
    repeats_.Add(batch_.label_keys[key], batch_.metrics[metric], line);
  }

  std::optional<int64_t> TimeOf(size_t row, uint32_t key, uint32_t metric) {
    const int64_t time_ms = times_ms_[row];
    if (time_ms == ArrowColumn::kBadTime) return std::nullopt;
    if (time_ms != ArrowColumn::kNoTime && time_ms != ArrowColumn::kWrittenTime) return time_ms;
    const TimeReader::Series series = {batch_.label_keys[key], batch_.metrics[metric]};
    // These may hash it for each row.
    if (budget_ != nullptr && (!zone_is_utc_ || timeless_.advances())) budget_->Charge(series.label_key.size());
    return time_ms == ArrowColumn::kNoTime ? timeless_.Next(series) : written_times_.Read(WrittenTime(row), series);
  }

  std::string_view WrittenTime(size_t row) { return columns_[time_columns_[row]].WrittenTime(row, time_scratch_); }

  uint32_t AddLabelKey(size_t row) {
    labels_.clear();
    size_t bytes = 0;
    for (size_t i = 0; i < roles_.labels.size(); ++i) {
      const size_t column = roles_.labels[i];
      labels_.push_back({roles_.names[column], columns_[column].Text(row, label_scratch_[i])});
      bytes += labels_.back().name.size() + labels_.back().value.size();
    }
    if (bytes > kEventBytesMax) return Fault(fmt::format("the labels take more than {} bytes", kEventBytesMax));
    if (budget_ != nullptr) budget_->Charge(bytes);
    key_.clear();
    try {
      AppendLabelKey(labels_, key_);
    } catch (const Error& error) {
      return Fault(error.what());
    }
    key_bytes_ += key_.size() + 1;
    return batch_.label_keys.Add(key_);
  }

  uint32_t PlaceMetric(size_t row) {
    const ArrowColumn& column = columns_[roles_.metric[0]];
    if (column.IsNull(row)) return Fault("the row names no metric");
    const auto [known, is_new] = metric_positions_.try_emplace(column_identities_[row], kBadKey);
    if (!is_new) return known->second;
    const std::string_view name = column.Text(row, key_);
    if (name.size() > kEventBytesMax) return Fault(fmt::format("the metric's name is over {} bytes", kEventBytesMax));
    if (budget_ != nullptr) budget_->Charge(name.size());
    if (name.empty() || !IsUtf8(name)) return Fault("the metric's name is empty, or not valid UTF-8");
    key_bytes_ += name.size();
    return known->second = batch_.metrics.Add(name);
  }

  uint32_t Fault(std::string why) {
    key_fault_ = std::move(why);
    return kBadKey;
  }

  void BeginBatch() {
    batch_.Clear();
    key_positions_.clear();
    metric_positions_.clear();
    key_bytes_ = 0;
    if (roles_.long_table) return;
    if (budget_ != nullptr) budget_->Charge(roles_.name_bytes);
    for (const size_t column : roles_.fields) batch_.metrics.Add(roles_.names[column]);
  }

  void Flush() {
    if (batch_.events() > 0) sink_.Write(batch_);
    report_.samples += batch_.samples();
    BeginBatch();
  }

  ColumnRoles roles_;
  bool zone_is_utc_;
  TimeReader written_times_;
  TimelessClock timeless_;
  Sink& sink_;
  TextBudget* budget_;
  Report report_;
  TimelessRepeats repeats_;
  Batch batch_;  // Its metrics are the fields, unless the table is long.
  size_t key_bytes_ = 0;
  uint64_t rows_before_ = 0;

  // The slice at hand.
  size_t rows_ = 0;
  std::vector<ArrowColumn> columns_;
  std::vector<int64_t> times_ms_;
  std::vector<size_t> time_columns_;  // By row: which gave its time.
  std::vector<double> numbers_;       // Field by field.
  size_t identity_words_;
  std::vector<uint64_t> identities_;
  absl::flat_hash_map<absl::Span<const uint64_t>, uint32_t> key_positions_;  // From identities to the batch's keys.
  std::vector<uint64_t> column_identities_;  // In the end, those of a long table's metrics.
  absl::flat_hash_map<uint64_t, uint32_t> metric_positions_;

  // Reused.
  std::vector<int64_t> candidates_ms_;
  std::vector<Label> labels_;
  std::vector<std::string> label_scratch_;
  std::string key_;
  std::string key_fault_;
  std::string time_scratch_;
};

RecordBatchDecoder::RecordBatchDecoder(const arrow::Schema& schema, const EventOptions& options, Sink& sink,
                                       TextBudget* budget)
    : work_(std::make_unique<Work>(schema, options, sink, budget)) {}

RecordBatchDecoder::~RecordBatchDecoder() = default;

void RecordBatchDecoder::Add(const arrow::RecordBatch& rows) { work_->Add(rows); }

Report RecordBatchDecoder::Finish() { return work_->Finish(); }

}  // namespace kiln::ingest
