#include "ingest/gpu_log.h"

#include <absl/container/flat_hash_set.h>
#include <absl/hash/hash.h>
#include <absl/strings/match.h>
#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <utility>

#include "base/error.h"
#include "base/time.h"
#include "catalogue/units.h"
#include "ingest/event_rules.h"
#include "ingest/gpu_log_survey.h"
#include "ingest/text.h"
#include "ingest/time_reader.h"

namespace kiln::ingest {
namespace {

// Numbers the GPUs of a log that has no column for their index, in the order in which the tools list them.
class GpuNumbers {
 public:
  explicit GpuNumbers(const GpuLogSurvey& survey) : survey_(survey) {}

  void StartRound() {
    if (position_ > 0) fewest_ = std::min(fewest_, position_);
    position_ = 0;
  }

  uint32_t ByPosition(std::optional<int64_t> time_ms) {
    const bool paused =
        survey_.pause_ms && time_ms && previous_ms_ && std::abs(*time_ms - *previous_ms_) >= *survey_.pause_ms;
    if (paused || position_ == survey_.gpu_count) StartRound();
    if (time_ms) previous_ms_ = time_ms;
    return Count(position_++);
  }

  uint32_t ByCard(std::string_view host, std::string_view card) {
    absl::flat_hash_map<size_t, uint32_t>& numbers = cards_[absl::HashOf(host)];
    return Count(numbers.try_emplace(absl::HashOf(card), numbers.size()).first->second);
  }

  uint32_t count() const { return count_; }
  bool has_short_round() const { return fewest_ < count_; }

 private:
  uint32_t Count(uint32_t number) {
    count_ = std::max(count_, number + 1);
    return number;
  }

  const GpuLogSurvey& survey_;
  uint32_t position_ = 0;
  uint32_t count_ = 0;
  uint32_t fewest_ = UINT32_MAX;  // Rows in a round that has ended.
  std::optional<int64_t> previous_ms_;
  absl::flat_hash_map<size_t, absl::flat_hash_map<size_t, uint32_t>> cards_;  // By the hashes of host and card.
};

class GpuLogDecoder {
 public:
  GpuLogDecoder(const Input& input, GpuLogDialect dialect, const GpuLogSurvey& survey, const EventOptions& options,
                BatchWriter& writer)
      : lines_(input, dialect, options),
        survey_(survey),
        options_(options),
        writer_(writer),
        times_(options, survey.date_order),
        timeless_(options),
        numbers_(survey),
        is_gpu_given_(std::ranges::any_of(options.constant_labels,
                                          [](const auto& label) { return label.first == catalogue::kGpuLabel; })) {
    writer_.report().format = catalogue::NameOf(dialect.tool);
  }

  void Decode() {
    while (lines_.Next()) ReadLine();
    AddNotes();
  }

 private:
  static constexpr size_t kRememberedMax = 1 << 16;

  // What a column has held so far.
  struct Seen {
    DecimalMark mark = DecimalMark::kPoint;
    bool number = false;
    bool text = false;
    bool unused = false;
  };

  [[noreturn]] void Refuse(std::string_view reason) const {
    throw Error(ErrorKind::kBadInput, fmt::format("line {}: {}", lines_.line(), reason));
  }

  bool Reject(std::string_view reason) {
    writer_.report().Reject(lines_.line(), reason);
    return false;
  }

  void ReadLine() {
    switch (lines_.kind()) {
      case GpuLogLines::Kind::kHeader:
        seen_.clear();
        return numbers_.StartRound();
      case GpuLogLines::Kind::kDate:
        if (survey_.uses_date_lines) ReadDate();
        return numbers_.StartRound();
      case GpuLogLines::Kind::kText:
        return texts_.Add(lines_.text(), lines_.line());
      case GpuLogLines::Kind::kCutRow:
        return writer_.report().notes.push_back(
            fmt::format("the log is cut off in line {}, which is not stored", lines_.line()));
      case GpuLogLines::Kind::kBadRow:
        if (!lines_.columns().gpu && !lines_.columns().card) numbers_.ByPosition(std::nullopt);
        Reject(lines_.text());
        return;
      case GpuLogLines::Kind::kRow:
        if (seen_.empty()) MeetColumns();
        if (ReadLabels() && ReadTime() && ReadValues()) Store();
        return;
    }
  }

  void ReadDate() {
    const std::optional<int64_t> time_ms = times_.Read(lines_.text());
    if (!time_ms) Refuse(times_.Explain(lines_.text()));
    date_repeats_ = time_ms == date_ms_;
    date_ms_ = time_ms;
    times_.SetDate(*time_ms);
    timeless_.Restart(*time_ms);
  }

  void MeetColumns() {
    const GpuLogColumns& columns = lines_.columns();
    seen_.assign(columns.names.size(), &unlisted_);
    const auto meet = [&](size_t column) -> Seen& {
      const std::string& name = columns.names[column];
      if (seen_by_name_.size() < kRememberedMax || seen_by_name_.contains(name)) seen_[column] = &seen_by_name_[name];
      return *seen_[column];
    };
    for (const GpuLogColumns::Field& field : columns.fields) {
      for (const GpuLogColumns::Source& source : field.sources) meet(source.column).mark = MarkOf(source.column);
    }
    for (const size_t column : columns.unused) meet(column).unused = true;
    if (columns.time) time_mark_ = MarkOf(*columns.time);
  }

  DecimalMark MarkOf(size_t column) {
    const auto surveyed = survey_.marks.find(lines_.columns().names[column]);
    return options_.decimal_mark.value_or(surveyed == survey_.marks.end() ? DecimalMark::kPoint : surveyed->second);
  }

  bool ReadLabels() {
    const GpuLogColumns& columns = lines_.columns();
    labels_.clear();
    for (const auto& [column, name] : columns.labels) {
      // "NA" is also North America.
      if (!IsMissing(lines_[column]) || lines_[column] == "NA") labels_.push_back({name, lines_[column]});
    }
    if (columns.gpu) {
      std::string_view gpu = WithoutZeroFraction(lines_[*columns.gpu]);
      if (IsMissing(gpu)) return Reject("the row does not say which GPU it is of");
      if (absl::StartsWithIgnoreCase(gpu, "gpu ")) gpu = Trim(gpu.substr(4));
      const bool is_gpu = columns.tool != catalogue::Tool::kDcgmi || IsDigit(gpu[0]);
      labels_.push_back({is_gpu ? catalogue::kGpuLabel : "entity", gpu});
    } else {
      gpu_ = fmt::to_string(columns.card
                                ? numbers_.ByCard(columns.host ? lines_[*columns.host] : "", lines_[*columns.card])
                                : numbers_.ByPosition(columns.time ? RoughTime(lines_.Time()) : std::nullopt));
      if (!is_gpu_given_ || numbers_.count() > 1) labels_.push_back({catalogue::kGpuLabel, gpu_});
      if (is_gpu_given_ && numbers_.count() > 1) Refuse("--set-label gives one gpu, but the log has several");
    }
    try {
      writer_.SetLabels(labels_);
    } catch (const Error& error) {  // The names were checked, so it is about a value's encoding.
      return Reject(std::string(error.what()) + "; save the file as UTF-8");
    }
    return true;
  }

  bool ReadTime() {
    const GpuLogColumns& columns = lines_.columns();
    std::optional<int64_t> time_ms;
    if (columns.time) {
      const std::string_view text = lines_.Time();
      time_ms = times_.ReadCell(text, time_mark_, {writer_.label_key()});
      if (!time_ms && ParseTimeOfDay(text)) Refuse(times_.Explain(text));
      if (!time_ms) return Reject(times_.Explain(text));
    } else {
      if (!timeless_.has_start() && (columns.date || survey_.uses_date_lines)) {
        Refuse(
            "the row has no time, and no date line stands above it; give --first-time and --interval (first-time=, "
            "interval=)");
      }
      time_ms = timeless_.Next({writer_.label_key()});
      is_stamped_now_ = !timeless_.has_start();
    }
    if (std::exchange(time_ms_, *time_ms) != *time_ms) at_this_time_.clear();
    if (at_this_time_.size() == kRememberedMax || at_this_time_.insert(absl::HashOf(writer_.label_key())).second) {
      return true;
    }
    if (!columns.time && !date_repeats_) {
      Refuse(fmt::format("the log has a second sample of this GPU but no time for it; give {}",
                         timeless_.has_start() ? "the time between samples with --interval (interval=)"
                                               : "--first-time and --interval (first-time=, interval=)"));
    }
    repeats_.Add("", lines_.line());
    return true;
  }

  // False if the row is bad. `value` stays empty for a blank, and for text where Kiln expects nothing else.
  bool ReadCell(const GpuLogColumns::Field& field, const GpuLogColumns::Source& source, std::optional<double>& value) {
    const std::string_view cell = lines_[source.column];
    Seen& seen = *seen_[source.column];
    if (IsMissing(cell)) return true;
    if (const std::optional<Quantity> quantity = ParseQuantity(cell, seen.mark, scratch_)) {
      const std::string_view unit = quantity->unit.empty() ? source.unit : quantity->unit;
      const bool takes_any_unit = !field.is_signal && field.unit.empty();
      if (const auto scale = takes_any_unit ? catalogue::Scale{} : catalogue::ScaleBetween(unit, field.unit)) {
        if (!value) value = scale->Apply(quantity->value);
        seen.number = true;
        return true;
      }
    }
    if (!field.is_signal || cell.starts_with('[')) {
      seen.text = true;
      return true;
    }
    return Reject(fmt::format("{} in column {} is not a number{}{}", Excerpt(cell),
                              Excerpt(lines_.columns().names[source.column]), field.unit.empty() ? "" : " in ",
                              field.unit));
  }

  std::optional<double> SumOfClockEvents() {
    std::optional<uint32_t> bits;
    for (const auto& [column, bit] : lines_.columns().clock_events) {
      const std::optional<Quantity> active = ParseQuantity(lines_[column], DecimalMark::kPoint, scratch_);
      if (active) bits = bits.value_or(0) | (active->value != 0 ? bit : 0);
    }
    return bits;
  }

  bool ReadValues() {
    values_.clear();
    for (const GpuLogColumns::Field& field : lines_.columns().fields) {
      std::optional<double>& value = values_.emplace_back();
      for (const GpuLogColumns::Source& source : field.sources) {
        if (!ReadCell(field, source, value)) return false;
      }
      if (!value && field.metric.name == catalogue::kClockEventsSignal) value = SumOfClockEvents();
    }
    return true;
  }

  void Store() {
    for (size_t i = 0; i < values_.size(); ++i) {
      if (values_[i]) writer_.AddField(lines_.columns().fields[i].metric, *values_[i]);
    }
    writer_.EndEvent(time_ms_);
  }

  void AddNotes() {
    std::vector<std::string>& notes = writer_.report().notes;
    if (texts_.count > 0) {
      notes.push_back(
          fmt::format("lines that are not rows and are not stored: {}, such as {}", texts_.count, texts_.Describe()));
    }
    std::vector<std::string> wordy;
    std::vector<std::string> blank;
    for (const auto& [name, seen] : seen_by_name_) {
      if (seen.text || seen.unused) {
        wordy.push_back(Excerpt(name));
      } else if (!seen.number) {
        blank.push_back(Excerpt(name));
      }
    }
    NoteColumns("columns whose text is not stored, unless --labels (labels=) lists them", wordy, notes);
    NoteColumns("columns that hold only marks for missing values", blank, notes);
    if (numbers_.count() > 0 && !is_gpu_given_) {
      notes.push_back(
          fmt::format("no column has the GPU's index, so the rows are numbered in their order, as {} GPU{}{}",
                      numbers_.count(), numbers_.count() == 1 ? "" : "s",
                      lines_.columns().card ? "" : "; --gpu-count (gpu-count=) sets another number"));
    }
    if (numbers_.has_short_round()) {
      notes.emplace_back("some rounds lack a GPU, so those after it may have the wrong number; log the index too");
    }
    if (is_stamped_now_)
      notes.push_back(
          fmt::format("the snapshot has no time, so it is stored at {}; --first-time (first-time=) sets another",
                      FormatRfc3339(time_ms_)));
    if (repeats_.count > 0) {
      notes.push_back(
          fmt::format("rows that repeat a GPU and a time, of which only the first is kept: {}, from line {} "
                      "on; if a column tells them apart, list it in --labels (labels=)",
                      repeats_.count, repeats_.line));
    }
    times_.AddNotes(notes);
  }

  GpuLogLines lines_;
  const GpuLogSurvey& survey_;
  const EventOptions& options_;
  BatchWriter& writer_;
  TimeReader times_;
  TimelessClock timeless_;
  GpuNumbers numbers_;
  bool is_gpu_given_;

  std::map<std::string, Seen> seen_by_name_;
  Seen unlisted_;
  std::vector<Seen*> seen_;  // For each column of the last header.
  DecimalMark time_mark_ = DecimalMark::kPoint;
  std::optional<int64_t> date_ms_;
  bool date_repeats_ = false;
  absl::flat_hash_set<size_t> at_this_time_;  // Hashes of label keys.
  bool is_stamped_now_ = false;
  Tally texts_;
  Tally repeats_;

  // Of the row being read.
  int64_t time_ms_ = 0;
  std::vector<Label> labels_;
  std::vector<std::optional<double>> values_;
  std::string gpu_;
  std::string scratch_;
};

}  // namespace

Report DecodeGpuLog(const Input& input, GpuLogDialect dialect, const EventOptions& options, Sink& sink) {
  const GpuLogSurvey survey = SurveyGpuLog(input, dialect, options);
  const auto decode = [&](BatchWriter& writer) { GpuLogDecoder(input, dialect, survey, options, writer).Decode(); };
  // Only the times that rows lack, and a gpu among the options, can still lead to a refusal.
  if (!survey.has_whole_times || !options.constant_labels.empty()) return WriteAllOrNothing(sink, decode);
  BatchWriter writer(sink);
  decode(writer);
  return writer.Finish();
}

}  // namespace kiln::ingest
