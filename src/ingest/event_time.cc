#include "ingest/event_time.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <span>

#include "base/time.h"
#include "ingest/number.h"
#include "ingest/text.h"
#include "model/sample.h"

namespace kiln::ingest {
namespace {

constexpr std::array<std::string_view, 12> kMonths = {"january",   "february", "march",    "april",
                                                      "may",       "june",     "july",     "august",
                                                      "september", "october",  "november", "december"};
constexpr std::array<std::string_view, 7> kWeekdays = {"monday", "tuesday",  "wednesday", "thursday",
                                                       "friday", "saturday", "sunday"};

// Of at most nine digits.
int ValueOf(std::string_view digits) {
  int value = 0;
  for (const char digit : digits) value = value * 10 + (digit - '0');
  return value;
}

// Reads one date and time, part by part. A part that is not there makes the whole fail.
class DateTimeParser {
 public:
  DateTimeParser(std::string_view text, DateOrder order) : rest_(text), order_(order) {}

  std::optional<WrittenTime> Parse() {
    if (Name(kWeekdays) != 0) Skip(", ");
    Date();
    if (!rest_.empty() && !has_clock_) {
      Require(Skip("Tt _,"));
      Clock();
    }
    const std::chrono::year_month_day date{std::chrono::year(year_), std::chrono::month(month_),
                                           std::chrono::day(day_)};
    if (failed_ || !rest_.empty() || !date.ok()) return std::nullopt;
    return WrittenTime{std::chrono::sys_days(date).time_since_epoch().count() * kDayMs + clock_ms_, has_offset_,
                       zone_name_};
  }

  std::optional<int64_t> ParseClock() {
    if (DigitsAhead() > 2) return std::nullopt;
    Clock();
    if (failed_ || !rest_.empty() || has_offset_ || !zone_name_.empty()) return std::nullopt;
    return clock_ms_;
  }

 private:
  void Require(bool condition) { failed_ |= !condition; }

  bool Skip(std::string_view characters) {
    const size_t count = std::min(rest_.find_first_not_of(characters), rest_.size());
    rest_.remove_prefix(count);
    return count > 0;
  }

  size_t DigitsAhead() const {
    std::string_view ahead = rest_;
    return TakeDigits(ahead).size();
  }

  int Number(size_t digits_min, size_t digits_max) {
    size_t count = 0;
    while (count < digits_max && count < rest_.size() && IsDigit(rest_[count])) ++count;
    Require(count >= digits_min);
    const int value = ValueOf(rest_.substr(0, count));
    rest_.remove_prefix(count);
    return value;
  }

  std::string_view WordAhead() const { return {rest_.begin(), std::ranges::find_if_not(rest_, absl::ascii_isalpha)}; }

  bool Word(std::initializer_list<std::string_view> words) {
    return IsOneOf(WordAhead(), words) && Take(rest_, WordAhead());
  }

  // Whole or shortened to three letters or more. Counts from 1; 0 if none is there.
  int Name(std::span<const std::string_view> names) {
    const std::string_view word = WordAhead();
    for (size_t i = 0; i < names.size() && word.size() >= 3; ++i) {
      if (!absl::StartsWithIgnoreCase(names[i], word)) continue;
      rest_.remove_prefix(word.size());
      return static_cast<int>(i) + 1;
    }
    return 0;
  }

  // Returns the character that separates two parts of a date.
  char Separator() {
    const char first = rest_.empty() ? '\0' : rest_[0];
    Require((first == '-' || first == '/' || first == '.' || first == ',' || first == ' ') &&
            Take(rest_, rest_.substr(0, 1)));
    Skip(" ");
    return first;
  }

  void Date() {
    const size_t digits = DigitsAhead();
    if (digits == 0) return MonthNameFirst();
    if (digits <= 2) return YearLast();
    const bool compact = digits == 8;
    year_ = Number(4, 4);
    if (!compact) Separator();
    month_ = Name(kMonths);
    if (month_ == 0) month_ = Number(1, 2);
    if (!compact) Separator();
    day_ = Number(1, 2);
  }

  // "Dec 25, 2026", or "Dec 25 10:00:00 UTC 2026" as date(1) writes it.
  void MonthNameFirst() {
    month_ = Name(kMonths);
    Separator();
    day_ = Number(1, 2);
    Word({"st", "nd", "rd", "th"});
    Separator();
    if (DigitsAhead() <= 2) Clock();
    year_ = Number(4, 4);
  }

  void YearLast() {
    day_ = Number(1, 2);
    Word({"st", "nd", "rd", "th"});
    const bool dotted = Separator() == '.';  // No country writes month.day.year.
    month_ = Name(kMonths);
    if (month_ == 0) {
      month_ = Number(1, 2);
      const bool unknown = order_ == DateOrder::kUnknown;
      if (!dotted && unknown) Require(day_ > 12 || month_ > 12 || day_ == month_);
      if (!dotted && (unknown ? month_ > 12 : order_ == DateOrder::kMonthFirst)) std::swap(day_, month_);
    }
    Separator();
    if (DigitsAhead() <= 2) Clock();  // As date(1) writes it in Britain.
    year_ = Number(4, 4);
  }

  void Clock() {
    has_clock_ = true;
    const bool compact = DigitsAhead() == 6;
    int hour = Number(1, 2);
    Require(compact || Take(rest_, ":"));
    const int minute = Number(2, 2);
    int second = 0;
    if (compact || Take(rest_, ":")) {
      second = Number(2, 2);
      if (Take(rest_, ".") || Take(rest_, ",")) {
        const std::string_view fraction = TakeDigits(rest_).substr(0, 3);
        Require(!fraction.empty());
        clock_ms_ = ValueOf(fraction) * (fraction.size() == 1 ? 100 : fraction.size() == 2 ? 10 : 1);
      }
    }
    if (!Skip(" ")) Take(rest_, "\u202f");
    if (const bool afternoon = Word({"pm"}); afternoon || Word({"am"})) {
      Require(hour >= 1 && hour <= 12);
      hour = hour % 12 + (afternoon ? 12 : 0);
    }
    Require(hour < 24 && minute < 60 && second <= 60);
    clock_ms_ += hour * kHourMs + minute * kMinuteMs + second * kSecondMs;
    Zone();
  }

  void Zone() {
    Skip(" ");
    has_offset_ = Word({"z", "utc", "gmt"});
    if (const bool west = Take(rest_, "-"); west || Take(rest_, "+")) {
      const int hours = Number(DigitsAhead() == 1 ? 1 : 2, 2);
      const int minutes = Take(rest_, ":") || DigitsAhead() > 0 ? Number(2, 2) : 0;
      Require(hours < 24 && minutes < 60);
      clock_ms_ += (west ? 1 : -1) * (hours * kHourMs + minutes * kMinuteMs);
      if (Skip(" ")) Take(rest_, WordAhead());  // Go adds the zone's name to its offset.
      has_offset_ = true;
    } else if (const std::string_view name = WordAhead();
               !has_offset_ && name.size() >= 3 && name.size() <= 5 && std::ranges::all_of(name, absl::ascii_isupper)) {
      zone_name_ = name;
      Take(rest_, name);
    }
    Skip(" ");
  }

  std::string_view rest_;
  DateOrder order_;
  bool failed_ = false;
  bool has_clock_ = false;
  bool has_offset_ = false;
  std::string_view zone_name_;
  int year_ = 0;
  int month_ = 0;
  int day_ = 0;
  int64_t clock_ms_ = 0;
};

}  // namespace

std::optional<int64_t> ParseEpoch(std::string_view text) {
  const bool negative = Take(text, "-");
  if (!negative) Take(text, "+");
  const std::string_view whole = TakeDigits(text);
  const std::string_view fraction = Take(text, ".") ? TakeDigits(text) : "";
  auto point = static_cast<int64_t>(whole.size());  // How many of the digits stand before it.
  if (Take(text, "e") || Take(text, "E")) {
    const bool down = Take(text, "-");
    if (!down) Take(text, "+");
    const std::string_view exponent = TakeDigits(text);
    if (exponent.empty() || exponent.size() > 3) return std::nullopt;
    point += (down ? -1 : 1) * ValueOf(exponent);
  }
  const size_t digits = whole.size() + fraction.size();
  if (!text.empty() || digits == 0) return std::nullopt;

  const auto digit = [&](size_t i) {
    return i < whole.size() ? whole[i] - '0' : i < digits ? fraction[i - whole.size()] - '0' : 0;
  };
  size_t at = 0;
  while (at < digits && digit(at) == 0) ++at;
  const int64_t magnitude = point - static_cast<int64_t>(at);
  const int64_t ms_point = point + (magnitude <= 11 ? 3 : magnitude <= 14 ? 0 : magnitude <= 17 ? -3 : -6);
  int64_t time_ms = 0;
  for (; static_cast<int64_t>(at) < ms_point && time_ms <= kTimeMsMax; ++at) time_ms = time_ms * 10 + digit(at);
  if (negative) {
    while (at < digits && digit(at) == 0) ++at;
    if (at < digits) ++time_ms;
  }
  if (time_ms > kTimeMsMax) return std::nullopt;
  return negative ? -time_ms : time_ms;
}

std::optional<WrittenTime> ParseWrittenTime(std::string_view text, DateOrder order) {
  return DateTimeParser(text, order).Parse();
}

std::optional<int64_t> ParseTimeOfDay(std::string_view text) {
  return DateTimeParser(text, DateOrder::kUnknown).ParseClock();
}

std::optional<int64_t> ParseDateTime(std::string_view text, DateOrder order) {
  const std::optional<WrittenTime> written = ParseWrittenTime(text, order);
  if (!written || !written->zone_name.empty()) return std::nullopt;
  return written->time_ms;
}

std::optional<absl::TimeZone> ParseTimeZone(std::string_view text) {
  if (IsOneOf(text, {"utc", "gmt", "z"})) return absl::UTCTimeZone();
  if (text == "local") return absl::LocalTimeZone();
  if (text.empty() || text.size() > 64) return std::nullopt;
  if (text.find_first_of("+-") == 0 || absl::StartsWithIgnoreCase(text, "utc") || IsDigit(text[0])) {
    // In a URL, "+" arrives as a blank, which is trimmed.
    const std::optional<int64_t> midnight_ms =
        ParseDateTime(fmt::format("1970-01-01 00:00 {}{}", IsDigit(text[0]) ? "+" : "", text));
    if (!midnight_ms) return std::nullopt;
    return absl::FixedTimeZone(static_cast<int>(-*midnight_ms / kSecondMs));
  }
  // The name becomes a path, so it must not lead out of the zones' folder.
  const auto in_name = [](char c) { return absl::ascii_isalnum(c) || absl::StrContains("/_+-", c); };
  absl::TimeZone zone;
  if (text[0] == '/' || !std::ranges::all_of(text, in_name) || !absl::LoadTimeZone(text, &zone)) return std::nullopt;
  return zone;
}

std::string ExplainBadTime(std::string_view text) {
  if (text.empty()) return "the time is empty";
  if (ParseNumber(text)) return fmt::format("the time {} is out of range", Excerpt(text));
  if (ParseWrittenTime(text, DateOrder::kDayFirst) && ParseWrittenTime(text, DateOrder::kMonthFirst) &&
      !ParseWrittenTime(text, DateOrder::kUnknown)) {
    return fmt::format("the time {} may have the day or the month first; say which with --date-order (date-order=)",
                       Excerpt(text));
  }
  return fmt::format(
      "the time {} is not a date and time that Kiln can read; write it like 2026-12-25T10:00:00Z, or as a number since "
      "1970",
      Excerpt(text));
}

}  // namespace kiln::ingest
