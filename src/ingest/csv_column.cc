#include "ingest/csv_column.h"

#include <absl/hash/hash.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <vector>

#include "base/error.h"
#include "ingest/event_time.h"
#include "ingest/text.h"

namespace kiln::ingest {
namespace {

constexpr size_t kDistinctMax = 32;

std::optional<double> ParseBoolean(std::string_view cell) {
  if (!IsOneOf(cell, {"true", "false"})) return std::nullopt;
  return cell.size() == 4 ? 1 : 0;
}

std::optional<double> ParseWith(DecimalMark mark, std::string_view cell, std::string& scratch) {
  const std::optional<std::string_view> plain = Unformat(cell, mark, scratch);
  return plain ? ParseNumber(*plain) : std::nullopt;
}

bool IsAddress(std::string_view cell) {
  const std::vector<std::string_view> parts = absl::StrSplit(cell, '.');
  return parts.size() == 4 &&
         std::ranges::all_of(parts, [](std::string_view part) { return ParseNumber(part).value_or(256) < 256; });
}

// Also a time of day, alone or after a date that cannot be read.
bool LooksLikeTime(std::string_view cell) {
  if (ParseWrittenTime(cell, DateOrder::kDayFirst) || ParseWrittenTime(cell, DateOrder::kMonthFirst)) return true;
  const size_t colon = cell.find(':');
  if (!IsDigit(cell[0]) || colon == std::string_view::npos) return false;
  const size_t space = cell.rfind(' ', colon);
  return ParseDateTime("1970-01-01 " + std::string(cell.substr(space == std::string_view::npos ? 0 : space)))
      .has_value();
}

void Remember(absl::flat_hash_set<size_t>& distinct, std::string_view cell) {
  if (distinct.size() < kDistinctMax) distinct.insert(absl::HashOf(cell));
}

}  // namespace

std::string_view WithoutZeroFraction(std::string_view number) {
  std::string_view rest = number;
  const std::string_view whole = TakeDigits(rest);
  const bool zeros = (Take(rest, ".") || Take(rest, ",")) && rest.find_first_not_of('0') == std::string_view::npos;
  // "1,000" is likelier a thousand.
  return zeros && !whole.empty() && rest.size() != 3 ? whole : number;
}

void NoteColumns(std::string_view what, std::span<const std::string> names, std::vector<std::string>& notes) {
  constexpr size_t kShownMax = 5;
  if (names.empty()) return;
  const size_t shown = std::min(names.size(), kShownMax);
  notes.push_back(fmt::format("{}: {}{}", what, fmt::join(names.first(shown), ", "),
                              shown == names.size() ? "" : fmt::format(" and {} more", names.size() - shown)));
}

bool IsMissing(std::string_view cell) {
  if (cell.empty()) return true;
  if (IsDigit(cell[0])) return false;
  if (cell.size() > 2 && ((cell[0] == '[' && cell.back() == ']') || (cell[0] == '<' && cell.back() == '>'))) {
    return std::ranges::none_of(cell, IsDigit);  // As nvidia-smi and pandas mark them.
  }
  return IsOneOf(cell, {"n/a",       "na",      "n.a.",    "null",          "none",          "nil",
                        "undefined", "missing", "unknown", "not supported", "not available", "err!",
                        "-",         "--",      "---",     "\u2013",        "\u2014",        "?",
                        ".",         "\\N",     "#n/a",    "#div/0!",       "#value!",       "#num!",
                        "#ref!",     "#null!",  "#name?"});
}

std::optional<double> NumberStyle::Parse(std::string_view cell, std::string& scratch) const {
  const bool unit_fits = TakeUnit(cell) == unit;
  const std::optional<double> number = ParseWith(mark, cell, scratch);
  if (!number) return ParseBoolean(cell);
  return unit_fits || !IsDigit(cell.back()) ? number : std::nullopt;  // NaN needs no unit.
}

std::string Tally::Describe() const { return fmt::format("{} on line {}", Excerpt(cell), line); }

void ColumnSurvey::Add(std::string_view cell, uint64_t line) {
  if (cell.empty()) return;
  if (AddNumber(cell, line) || ParseBoolean(cell)) {
    numbers_.Add(cell, line);
    Remember(distinct_numbers_, cell);
  } else if (IsMissing(cell)) {
    missing_.Add(cell, line);
  } else {
    // A column of names is not parsed as dates over and over.
    if (texts_.count < kDistinctMax + 2 * dates_ && LooksLikeTime(cell)) ++dates_;
    texts_.Add(cell, line);
    Remember(distinct_texts_, cell);
  }
}

bool ColumnSurvey::AddNumber(std::string_view cell, uint64_t line) {
  const std::string_view unit = TakeUnit(cell);
  if (!std::ranges::all_of(cell, IsDigit)) {
    const bool has_point = cell.find('.') != std::string_view::npos;
    const bool has_comma = cell.find(',') != std::string_view::npos;
    const bool with_point = ParseWith(DecimalMark::kPoint, cell, scratch_).has_value();
    const bool with_comma = (has_point || has_comma) && ParseWith(DecimalMark::kComma, cell, scratch_);
    if (with_point && with_comma) {
      (has_point ? either_with_point_ : either_with_comma_).Add(cell, line);
    } else if (with_point) {
      point_only_ += has_point || has_comma ? 1 : 0;
    } else if (with_comma && !IsAddress(cell)) {
      comma_only_.Add(cell, line);
    } else {
      addresses_ += with_comma ? 1 : 0;
      return false;
    }
  }
  // Boyer and Moore's majority vote.
  if (unit_lead_ == 0) unit_ = unit;
  unit_lead_ += unit == unit_ ? 1 : -1;
  return true;
}

ColumnSurvey::Content ColumnSurvey::content() const {
  const uint64_t grouped = comma_only_.count > 0 && comma_only_.count >= addresses_ ? addresses_ : 0;
  const uint64_t texts = texts_.count - grouped;
  const uint64_t numbers = numbers_.count + grouped;
  if (numbers == 0) return texts == 0 ? Content::kNothing : Content::kText;
  if (texts <= 1 || 2 * texts <= numbers) return Content::kNumbers;
  // Measurements vary more than a word that stands in for a missing one.
  return texts > numbers && distinct_texts_.size() >= distinct_numbers_.size() ? Content::kText : Content::kUnclear;
}

DecimalMark ColumnSurvey::Mark(std::string_view name, MarksSeen in_file, char separator) const {
  const auto fail = [&](const Tally& tally, std::string_view doubt) {
    return Error(
        ErrorKind::kBadInput,
        fmt::format(
            "column {} has {}, {}; give --decimal-mark (decimal-mark=), or list the column in --labels (labels=)",
            Excerpt(name), tally.Describe(), doubt));
  };
  if (marks().comma) {
    if (separator == ',' && in_file.point) throw fail(comma_only_, "while other columns have decimal points");
    return DecimalMark::kComma;
  }
  if (point_only_ > 0) return DecimalMark::kPoint;

  const bool commas_in_file = in_file.comma && !in_file.point;
  if (either_with_comma_.count > either_with_point_.count) {
    if (commas_in_file) return DecimalMark::kComma;
    // Semicolons separate where commas are decimal.
    if (in_file.point && !in_file.comma && separator != ';') return DecimalMark::kPoint;
    throw fail(either_with_comma_, "whose comma may mark decimals or thousands");
  }
  if (either_with_point_.count == 0 || !in_file.comma) return DecimalMark::kPoint;
  if (commas_in_file && separator != ',') return DecimalMark::kComma;
  throw fail(either_with_point_, "whose point may mark decimals or thousands, since other columns have decimal commas");
}

NumberStyle ColumnSurvey::Style(std::string_view name, MarksSeen in_file, char separator,
                                std::optional<DecimalMark> given) const {
  return {given ? *given : Mark(name, in_file, separator), unit_};
}

}  // namespace kiln::ingest
