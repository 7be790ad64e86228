#include "ingest/number.h"

#include <absl/strings/charconv.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "ingest/text.h"

namespace kiln::ingest {
namespace {

constexpr std::string_view kUnicodeMinus = "\u2212";

// Removes one thousands separator and returns it.
std::string_view TakeSeparator(std::string_view& text, DecimalMark mark) {
  const std::string_view other_mark = mark == DecimalMark::kPoint ? "," : ".";
  for (const std::string_view separator :
       std::array<std::string_view, 6>{other_mark, " ", "'", "\u00a0", "\u202f", "\u2019"}) {
    if (Take(text, separator)) return separator;
  }
  return {};
}

}  // namespace

std::optional<double> ParseNumber(std::string_view text) {
  if (text.size() > 1 && text[0] == '+' && text[1] != '-') text.remove_prefix(1);
  const char* const end = text.data() + text.size();
  double value = 0;
  if (const auto [stop, error] = std::from_chars(text.data(), end, value); stop == end && error == std::errc()) {
    if (text.back() == ')') return std::nullopt;  // "nan(...)"
    return value;
  } else if (stop == end && error == std::errc::result_out_of_range) {
    // Only Abseil tells which way. A number too small becomes zero, as it does in any JSON library.
    absl::from_chars(text.data(), end, value);
    if (std::abs(value) < 1) return value;
  }
  return std::nullopt;
}

std::optional<std::string_view> Unformat(std::string_view text, DecimalMark mark, std::string& scratch) {
  const auto plain = [&](char c) { return c > ',' && c < 0x7f ? c != '.' || mark == DecimalMark::kPoint : c == '+'; };
  if (std::ranges::all_of(text, plain)) return text;

  scratch = Take(text, "-") || Take(text, kUnicodeMinus) ? "-" : Take(text, "+") ? "+" : "";
  const std::string_view leading = TakeDigits(text);
  scratch += leading;
  if (const std::string_view separator = TakeSeparator(text, mark); !separator.empty()) {
    if (leading.empty() || leading.size() > 3 || leading[0] == '0') return std::nullopt;
    do {
      const std::string_view group = TakeDigits(text);
      if (group.size() != 3) return std::nullopt;
      scratch += group;
    } while (Take(text, separator));
    if (!text.empty() && (text[0] != static_cast<char>(mark) || text.find_first_of("eE") != std::string_view::npos)) {
      return std::nullopt;
    }
  }
  if (text.starts_with(static_cast<char>(mark))) {
    text.remove_prefix(1);
    scratch += '.';
  }
  if (text.find('.') != std::string_view::npos) return std::nullopt;
  return scratch += text;
}

std::string_view TakeUnit(std::string_view& text) {
  if (text.empty() || IsDigit(text.back())) return {};
  const size_t last_digit = text.find_last_of("0123456789");
  if (last_digit == std::string_view::npos) return {};
  const std::string_view suffix = text.substr(last_digit + 1);
  const std::string_view unit = Trim(suffix);
  // Without a space, "80GB" and "5s" are likelier to be names.
  const bool spaced = unit.size() < suffix.size();
  if (!IsOneOf(unit, {"%", "°C", "°F"}) && unit != "W" &&
      !(spaced &&
        IsOneOf(unit, {"W",    "kW",   "mW",    "J",     "mJ",    "kWh", "V",   "mV",  "C",   "Hz",  "MHz", "GHz",
                       "RPM",  "B",    "kB",    "MB",    "GB",    "TB",  "KiB", "MiB", "GiB", "TiB", "B/s", "kB/s",
                       "MB/s", "GB/s", "KiB/s", "MiB/s", "GiB/s", "s",   "ms",  "us",  "µs",  "ns"}))) {
    return {};
  }
  text.remove_suffix(suffix.size());
  return unit;
}

}  // namespace kiln::ingest
