#include "ingest/time_reader.h"

#include <absl/hash/hash.h>
#include <absl/strings/match.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/error.h"
#include "base/time.h"
#include "ingest/text.h"
#include "model/sample.h"

namespace kiln::ingest {
namespace {

constexpr size_t kRememberedSeriesMax = 1 << 20;

// The rows of one round may be out of order by this much.
constexpr int64_t kDisorderMs = kMinuteMs;

// Hours east of UTC, for the common names that have one meaning. CST, CDT, PST, IST and BST have several.
constexpr auto kZoneNames = std::to_array<std::pair<std::string_view, int>>({
    {"WET", 0},  {"WEST", 1}, {"CET", 1},  {"CEST", 2},  {"EET", 2},   {"EEST", 3},  {"MSK", 3},
    {"HKT", 8},  {"JST", 9},  {"KST", 9},  {"AEST", 10}, {"AEDT", 11}, {"NZST", 12}, {"NZDT", 13},
    {"EST", -5}, {"EDT", -4}, {"MST", -7}, {"MDT", -6},  {"PDT", -7},
});

// A spreadsheet saves a long number as it shows it, 1.79819E+12, which is hours away from the time that it was.
bool IsRoundedBySpreadsheet(std::string_view time) {
  constexpr size_t kShownCharactersMax = 7;
  return time.find("E+") <= kShownCharactersMax;
}

// The moments at which the zone's clocks show `clock_ms`, by its offsets before and after any change.
std::pair<int64_t, int64_t> MomentsOf(int64_t clock_ms, absl::TimeZone zone) {
  const absl::CivilSecond second = absl::ToCivilSecond(absl::FromUnixMillis(clock_ms), absl::UTCTimeZone());
  const absl::TimeZone::TimeInfo moments = zone.At(second);
  const int64_t fraction_ms = (clock_ms % kSecondMs + kSecondMs) % kSecondMs;
  return {absl::ToUnixMillis(moments.pre) + fraction_ms, absl::ToUnixMillis(moments.post) + fraction_ms};
}

}  // namespace

void DateSurvey::Add(std::string_view text, uint64_t line) {
  if (std::string_view rest = text; TakeDigits(rest).size() > 2) return;  // An epoch, or the year comes first.
  const std::optional<WrittenTime> day_first = ParseWrittenTime(text, DateOrder::kDayFirst);
  const std::optional<WrittenTime> month_first = ParseWrittenTime(text, DateOrder::kMonthFirst);
  if (day_first != month_first) (!month_first ? day_first_ : !day_first ? month_first_ : either_).Add(text, line);
}

DateOrder DateSurvey::Order(DateOrder given) const {
  if (given != DateOrder::kUnknown) return given;
  if (day_first_.count > 0 && month_first_.count > 0) {
    throw Error(ErrorKind::kBadInput,
                fmt::format("the time {} has the day first, but {} has the month first; --date-order (date-order=) "
                            "says which is right",
                            day_first_.Describe(), month_first_.Describe()));
  }
  if (day_first_.count > 0) return DateOrder::kDayFirst;
  if (month_first_.count > 0) return DateOrder::kMonthFirst;
  if (either_.count == 0) return DateOrder::kUnknown;
  throw Error(ErrorKind::kBadInput, fmt::format("line {}: {}", either_.line, ExplainBadTime(either_.cell)));
}

TimeReader::TimeReader(const EventOptions& options, DateOrder order) : zone_(options.timezone), order_(order) {
  if (!options.first_time_ms) return;
  SetDate(*options.first_time_ms);
  time_of_day_ms_ = 0;  // Only its date counts.
}

int64_t TimeReader::OnTheClock(int64_t time_ms) const {
  return time_ms + zone_.At(absl::FromUnixMillis(time_ms)).offset * kSecondMs;
}

void TimeReader::SetDate(int64_t time_ms) {
  const int64_t clock_ms = OnTheClock(time_ms);
  time_of_day_ms_ = (clock_ms % kDayMs + kDayMs) % kDayMs;
  midnight_ms_ = clock_ms - time_of_day_ms_;
  previous_ms_ = time_ms;
}

std::optional<int64_t> TimeReader::Read(std::string_view text, const Series& series) {
  if (const std::optional<int64_t> epoch_ms = ParseEpoch(text)) return epoch_ms;
  if (const std::optional<WrittenTime> written = ParseWrittenTime(text, order_)) {
    if (written->has_offset) return written->time_ms;
    if (!written->zone_name.empty()) return PlaceNamed(written->time_ms, written->zone_name);
    return Place(written->time_ms, series);
  }
  const std::optional<int64_t> time_of_day_ms = ParseTimeOfDay(text);
  if (!time_of_day_ms || !midnight_ms_) return std::nullopt;
  // A shorter step back is the end of summer time, or a clock that was set.
  if (*time_of_day_ms < time_of_day_ms_ - kHourMs - kDisorderMs) *midnight_ms_ += kDayMs;
  time_of_day_ms_ = *time_of_day_ms;
  if (std::abs(*midnight_ms_) > kTimeMsMax - 2 * kDayMs) return std::nullopt;
  return Place(*midnight_ms_ + time_of_day_ms_, series);
}

std::optional<int64_t> TimeReader::ReadCell(std::string_view text, DecimalMark mark, const Series& series) {
  const std::optional<int64_t> epoch_ms = ParseEpoch(Unformat(text, mark, scratch_).value_or(""));
  if (epoch_ms) return IsRoundedBySpreadsheet(text) ? std::nullopt : epoch_ms;
  return ParseEpoch(text) ? std::nullopt : Read(text, series);
}

std::string TimeReader::Explain(std::string_view text) const {
  if (IsRoundedBySpreadsheet(text) && (ParseEpoch(text) || absl::StrContains(text, ','))) {
    return fmt::format("the time {} has lost its digits in a spreadsheet; format the column as a whole number",
                       Excerpt(text));
  }
  if (ParseTimeOfDay(text)) {
    return fmt::format("the time {} has no date; give the first row's with --first-time (first-time=)", Excerpt(text));
  }
  if (const std::optional<WrittenTime> written = ParseWrittenTime(text, order_)) {
    return fmt::format(
        "the time {} is in the zone {}, which Kiln cannot place; give the zone's full name or its "
        "offset with --timezone (timezone=)",
        Excerpt(text), written->zone_name);
  }
  return ExplainBadTime(text);
}

std::optional<int64_t> TimeReader::PlaceNamed(int64_t clock_ms, std::string_view zone_name) const {
  const auto [before_ms, after_ms] = MomentsOf(clock_ms, zone_);
  for (const int64_t time_ms : {before_ms, after_ms}) {
    if (zone_.At(absl::FromUnixMillis(time_ms)).zone_abbr == zone_name) return time_ms;
  }
  for (const auto& [name, hours] : kZoneNames) {
    if (name == zone_name) return clock_ms - hours * kHourMs;
  }
  const bool is_offset = before_ms != clock_ms && zone_ == absl::FixedTimeZone((clock_ms - before_ms) / kSecondMs);
  return is_offset ? std::optional(before_ms) : std::nullopt;
}

int64_t TimeReader::Place(int64_t clock_ms, const Series& series) {
  if (zone_ == absl::UTCTimeZone()) return clock_ms;
  const auto [before_ms, after_ms] = MomentsOf(clock_ms, zone_);
  const size_t hash = before_ms < after_ms ? absl::HashOf(series.label_key, series.metric) : 0;
  const int64_t time_ms = before_ms < after_ms ? Choose(before_ms, after_ms, hash) : before_ms;
  if (previous_ms_ && time_ms != *previous_ms_) {
    step_ms_ = std::abs(time_ms - *previous_ms_);
    trend_ += time_ms > *previous_ms_ ? 1 : -1;
    series_at_previous_.clear();
  }
  previous_ms_ = time_ms;
  if (before_ms < after_ms && series_at_previous_.size() < kRememberedSeriesMax) series_at_previous_.insert(hash);
  repeated_times_ += before_ms < after_ms ? 1 : 0;
  skipped_times_ += before_ms > after_ms ? 1 : 0;
  return time_ms;
}

int64_t TimeReader::Choose(int64_t earlier_ms, int64_t later_ms, size_t series) {
  if (!previous_ms_) return earlier_ms;
  const int64_t direction = trend_ < 0 ? -1 : 1;  // Some exports put the newest row first.
  const int64_t first_ms = direction > 0 ? earlier_ms : later_ms;
  const int64_t second_ms = direction > 0 ? later_ms : earlier_ms;
  // With hourly rows, nothing but the same series at the same time shows that the clock went back.
  if (first_ms == *previous_ms_ && step_ms_ >= later_ms - earlier_ms && series_at_previous_.contains(series)) {
    return second_ms;
  }
  const auto lies_behind = [&](int64_t time_ms) { return direction * (*previous_ms_ - time_ms) > kDisorderMs; };
  // If both do, the file starts over with another series.
  return lies_behind(first_ms) && !lies_behind(second_ms) ? second_ms : first_ms;
}

void TimeReader::AddNotes(std::vector<std::string>& notes) const {
  if (repeated_times_ > 0) {
    notes.push_back(fmt::format("times that occur twice in {}, placed by the order of the rows: {}", zone_.name(),
                                repeated_times_));
  }
  if (skipped_times_ > 0) {
    notes.push_back(fmt::format("times that {} skips, read as if its clocks had not yet changed: {}; check --timezone",
                                zone_.name(), skipped_times_));
  }
}

TimelessClock::TimelessClock(const EventOptions& options)
    : time_ms_(options.first_time_ms.value_or(options.now_ms)),
      interval_ms_(options.interval_ms.value_or(0)),
      has_start_(options.first_time_ms.has_value()) {}

void TimelessClock::Restart(int64_t start_ms) {
  time_ms_ = start_ms;
  has_start_ = true;
  round_.clear();
}

int64_t TimelessClock::Next(const TimeReader::Series& series) {
  if (!advances()) return time_ms_;
  const size_t hash = absl::HashOf(series.label_key, series.metric);
  if (round_.contains(hash)) {
    if (time_ms_ > kTimeMsMax - interval_ms_) {
      throw Error(ErrorKind::kBadInput, "--first-time and --interval lead to a time that is out of range");
    }
    Restart(time_ms_ + interval_ms_);
  }
  if (round_.size() < kRememberedSeriesMax) round_.insert(hash);
  return time_ms_;
}

}  // namespace kiln::ingest
