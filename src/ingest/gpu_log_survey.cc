#include "ingest/gpu_log_survey.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "base/error.h"
#include "ingest/csv_column.h"
#include "ingest/text.h"
#include "ingest/time_reader.h"

namespace kiln::ingest {
namespace {

// Finds out how many GPUs take turns, from the first rows of a log that does not name them.
class RoundSurvey {
 public:
  void StartRun() { starts_run_ = true; }

  void Add(std::optional<int64_t> time_ms) {
    if (gaps_ms_.size() == kRowsMax) return;
    const bool is_timed = time_ms && previous_ms_;
    gaps_ms_.push_back(std::exchange(starts_run_, false) ? kNewRun : is_timed ? std::abs(*time_ms - *previous_ms_) : 0);
    if (time_ms) previous_ms_ = time_ms;
  }

  void Judge(const EventOptions& options, GpuLogSurvey& survey) const {
    survey.gpu_count = options.gpu_count;
    if (options.gpu_count || gaps_ms_.size() <= 1) return;
    const auto runs = std::ranges::count(gaps_ms_, kNewRun);
    if (previous_ms_) {
      survey.pause_ms = Pause(runs);
    } else if (runs == 1 && options.interval_ms) {
      survey.gpu_count = 1;
      return;
    } else if (runs == 1 && !survey.uses_date_lines) {
      throw Error(ErrorKind::kBadInput,
                  "the log has no column for the GPU and none for the time; if its rows are one GPU's samples, give "
                  "--first-time and --interval (first-time=, interval=), and if they are of several GPUs, --gpu-count "
                  "(gpu-count=)");
    }
    if (!IsRegular(survey.pause_ms.value_or(kNewRun))) {
      throw Error(ErrorKind::kBadInput,
                  "the log has no column for the GPU, and its rows do not show how many take "
                  "turns; say so with --gpu-count (gpu-count=)");
    }
  }

 private:
  static constexpr size_t kRowsMax = 4096;
  static constexpr size_t kGpusMax = 16;
  static constexpr int64_t kNewRun = INT64_MAX;

  // Asking one GPU takes some milliseconds. The pause between two rounds is well above that.
  int64_t Pause(size_t runs) const {
    constexpr int64_t kUsualQueryMs = 50;
    constexpr int64_t kSlowestQueryMs = 450;
    std::vector<int64_t> gaps_ms = gaps_ms_;
    std::erase(gaps_ms, kNewRun);
    if (gaps_ms.empty()) return kNewRun;
    std::ranges::sort(gaps_ms, std::greater());
    const bool runs_are_short = gaps_ms_.size() <= runs * kGpusMax;
    if (runs_are_short && gaps_ms[0] < (runs > 1 ? kSlowestQueryMs : kUsualQueryMs)) return kNewRun;
    // At least one gap in kGpusMax is a pause, so this one is, and the rare long stops are passed over.
    return std::clamp<int64_t>(gaps_ms[gaps_ms.size() / (2 * kGpusMax)] / 2, 1, kSlowestQueryMs);
  }

  // Whether three rounds in four have one size. The last may be cut off.
  bool IsRegular(int64_t pause_ms) const {
    std::map<size_t, size_t> rounds_by_size;
    size_t rounds = 0;
    size_t size = 0;
    for (const int64_t gap_ms : gaps_ms_) {
      if (gap_ms >= pause_ms && size > 0) {
        ++rounds_by_size[std::exchange(size, 0)];
        ++rounds;
      }
      if (++size > kGpusMax) return false;
    }
    return rounds == 0 || std::ranges::any_of(rounds_by_size, [&](const auto& sized) {
             return 4 * sized.second >= 3 * rounds && size <= sized.first;
           });
  }

  std::vector<int64_t> gaps_ms_;  // Before each row.
  std::optional<int64_t> previous_ms_;
  bool starts_run_ = true;
};

class LogSurveyor {
 public:
  LogSurveyor(GpuLogDialect dialect, const EventOptions& options) : dialect_(dialect), options_(options) {}

  GpuLogSurvey Run(const Input& input) && {
    for (GpuLogLines lines(input, dialect_, options_); lines.Next();) Add(lines);
    // A lone date may be a title, which the user knows better than.
    survey_.uses_date_lines = !survey_.has_whole_times && date_lines_ > (options_.first_time_ms ? 1 : 0);
    if (!survey_.has_whole_times && date_lines_ == 0 && unread_dates_.count > 0 && !options_.first_time_ms) {
      throw Error(ErrorKind::kBadInput,
                  fmt::format("the rows have no date, and {} is none that Kiln can read; write it with `date -Is`, or "
                              "give --first-time and --interval (first-time=, interval=)",
                              unread_dates_.Describe()));
    }
    survey_.date_order = (survey_.uses_date_lines ? line_dates_ : row_dates_).Order(options_.date_order);
    rounds_.Judge(options_, survey_);
    JudgeMarks();
    return std::move(survey_);
  }

 private:
  static constexpr size_t kSurveyedColumnsMax = 4096;

  void Add(GpuLogLines& lines) {
    switch (lines.kind()) {
      case GpuLogLines::Kind::kDate:
        ++date_lines_;
        line_dates_.Add(lines.text(), lines.line());
        return rounds_.StartRun();
      case GpuLogLines::Kind::kHeader:
        surveys_.clear();
        return rounds_.StartRun();
      case GpuLogLines::Kind::kText:
        if (HasClock(lines.text())) unread_dates_.Add(lines.text(), lines.line());
        return;
      case GpuLogLines::Kind::kBadRow:
        if (!lines.columns().gpu && !lines.columns().card) rounds_.Add(std::nullopt);
        return;
      case GpuLogLines::Kind::kRow:
        return AddRow(lines);
      case GpuLogLines::Kind::kCutRow:
        return;
    }
  }

  // Such as " 10:00:05", which a bus address is not.
  static bool HasClock(std::string_view text) {
    const size_t colon = text.find(':');
    return colon != std::string_view::npos && colon >= 3 && text[colon - 3] == ' ' &&
           ParseTimeOfDay(text.substr(colon - 2, 8));
  }

  // From 2000 to 2100. As seconds since 1970, it would be decades before any of these tools.
  static bool IsSpreadsheetDay(std::string_view time) {
    const int days = ParseInteger<int>(TakeDigits(time)).value_or(0);
    return days >= 36'526 && days <= 73'051;
  }

  void AddRow(GpuLogLines& row) {
    const GpuLogColumns& columns = row.columns();
    const std::string_view time = columns.time ? row.Time() : "";
    survey_.has_whole_times &= columns.time && !ParseTimeOfDay(time);
    row_dates_.Add(time, row.line());
    if (std::exchange(is_first_row_, false) && IsSpreadsheetDay(time)) {
      throw Error(
          ErrorKind::kBadInput,
          fmt::format("line {}: the time {} is a spreadsheet's count of days; format the column as a date and time",
                      row.line(), Excerpt(time)));
    }
    if (!columns.gpu && !columns.card) rounds_.Add(RoughTime(time));

    if (dialect_.separator == GpuLogDialect::kBlanks || options_.decimal_mark) return;
    if (surveys_.empty()) {
      for (const GpuLogColumns::Field& field : columns.fields) {
        for (const GpuLogColumns::Source& source : field.sources) Watch(columns, source.column);
      }
      if (columns.time) Watch(columns, *columns.time);
    }
    for (const auto& [column, survey] : surveys_) {
      if (row[column].find_first_of(".,") != std::string_view::npos) survey->Add(row[column], row.line());
    }
  }

  void Watch(const GpuLogColumns& columns, size_t column) {
    if (columns_.size() < kSurveyedColumnsMax || columns_.contains(columns.names[column])) {
      surveys_.emplace_back(column, &columns_[columns.names[column]]);
    }
  }

  void JudgeMarks() {
    MarksSeen seen;
    for (const auto& [name, column] : columns_) {
      seen.point |= column.marks().point;
      seen.comma |= column.marks().comma;
    }
    for (const auto& [name, column] : columns_) survey_.marks[name] = column.Style(name, seen, dialect_.separator).mark;
  }

  GpuLogDialect dialect_;
  const EventOptions& options_;
  GpuLogSurvey survey_;
  bool is_first_row_ = true;
  uint64_t date_lines_ = 0;
  Tally unread_dates_;
  DateSurvey line_dates_;
  DateSurvey row_dates_;
  RoundSurvey rounds_;
  std::map<std::string, ColumnSurvey> columns_;            // Of the cells that have a point or a comma.
  std::vector<std::pair<size_t, ColumnSurvey*>> surveys_;  // For the columns of the last header.
};

}  // namespace

std::optional<int64_t> RoughTime(std::string_view text) {
  if (const std::optional<int64_t> epoch_ms = ParseEpoch(text)) return epoch_ms;
  for (const DateOrder order : {DateOrder::kDayFirst, DateOrder::kMonthFirst}) {
    if (const std::optional<WrittenTime> written = ParseWrittenTime(text, order)) return written->time_ms;
  }
  return ParseTimeOfDay(text);
}

GpuLogSurvey SurveyGpuLog(const Input& input, GpuLogDialect dialect, const EventOptions& options) {
  return LogSurveyor(dialect, options).Run(input);
}

}  // namespace kiln::ingest
