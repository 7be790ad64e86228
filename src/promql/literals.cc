#include "promql/literals.h"

#include <absl/strings/ascii.h>
#include <absl/strings/charconv.h>
#include <absl/strings/match.h>
#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <optional>

#include "base/time.h"
#include "promql/text.h"

namespace kiln::promql {
namespace {

bool IsHex(std::string_view word) { return absl::StartsWithIgnoreCase(word, "0x"); }

// Takes in letters too, so that `5mm` is one bad word and not a number followed by a name.
size_t NumberWordBytes(std::string_view text) {
  size_t end = 1;
  for (; end < text.size(); ++end) {
    const char c = text[end];
    const bool exponent_sign = (c == '+' || c == '-') && absl::ascii_tolower(text[end - 1]) == 'e' && !IsHex(text);
    if (!absl::ascii_isalnum(c) && c != '_' && c != '.' && !exponent_sign) break;
  }
  return end;
}

// Empty if an underscore does not stand between two digits, or between `0x` and a digit.
std::string WithoutUnderscores(std::string_view word) {
  const bool hex = IsHex(word);
  const auto is_digit = hex ? absl::ascii_isxdigit : absl::ascii_isdigit;
  std::string digits;
  for (size_t i = 0; i < word.size(); ++i) {
    if (word[i] != '_') {
      digits.push_back(word[i]);
    } else if (!(is_digit(word[i - 1]) || (hex && i == 2)) || i + 1 == word.size() || !is_digit(word[i + 1])) {
      return "";
    }
  }
  return digits;
}

template <typename Integer>
std::optional<Integer> ParseInteger(std::string_view digits, int base) {
  Integer value = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value, base);
  return error == std::errc() && end == digits.end() ? std::optional(value) : std::nullopt;
}

std::optional<double> ParseNumber(std::string_view word, Place place) {
  const std::string digits = WithoutUnderscores(word);
  if (IsHex(digits)) return ParseInteger<int64_t>(std::string_view(digits).substr(2), 16);
  if (digits.starts_with('0')) {
    if (const std::optional<int64_t> octal = ParseInteger<int64_t>(digits, 8)) return octal;
  }
  double value = 0;
  const auto [end, error] = absl::from_chars(digits.data(), digits.data() + digits.size(), value);
  if (error == std::errc::invalid_argument || end != digits.data() + digits.size()) return std::nullopt;
  if (error == std::errc::result_out_of_range && value > 1) {
    FailParse(place, fmt::format("number {} is out of range", Quoted(word)));
  }
  return value;
}

// `text` starts after the backslash.
void ConsumeEscape(std::string_view& text, char quote, Place place, std::string& out) {
  constexpr std::string_view kLetters = "abfnrtv\\";
  constexpr std::string_view kMeanings = "\a\b\f\n\r\t\v\\";
  if (text.empty()) FailParse(place, "escape sequence not terminated");
  const char kind = text.front();
  if (const size_t i = kLetters.find(kind); i != std::string_view::npos || kind == quote) {
    out.push_back(kind == quote ? quote : kMeanings[i]);
    text.remove_prefix(1);
    return;
  }
  const bool octal = kind >= '0' && kind <= '7';
  const size_t digits = octal ? 3 : kind == 'x' ? 2 : kind == 'u' ? 4 : kind == 'U' ? 8 : 0;
  if (digits == 0) {
    const std::string_view character = text.substr(0, Utf8CharacterBytes(text));
    FailParse(place, fmt::format("unknown escape sequence '\\{}'; a backslash is written '\\\\'", character));
  }
  if (!octal) text.remove_prefix(1);
  const std::optional<uint32_t> code = ParseInteger<uint32_t>(text.substr(0, digits), octal ? 8 : 16);
  if (!code || text.size() < digits) {
    FailParse(place, fmt::format("escape sequence needs {} {} digits", digits, octal ? "octal" : "hexadecimal"));
  }
  text.remove_prefix(digits);
  const bool is_byte = octal || kind == 'x';
  if (*code > (is_byte ? 0xff : 0x10ffff) || (*code >= 0xd800 && *code < 0xe000)) {
    FailParse(place, "escape sequence is an invalid Unicode code point");
  }
  if (is_byte) {
    out.push_back(static_cast<char>(*code));
  } else {
    AppendUtf8(out, *code);
  }
}

}  // namespace

NumberLiteral ConsumeNumber(std::string_view& text, Place place) {
  const std::string_view word = text.substr(0, NumberWordBytes(text));
  text.remove_prefix(word.size());
  if (const std::optional<double> number = ParseNumber(word, place)) return {.value = *number};
  if (const std::optional<int64_t> duration_ms = ParseDuration(word)) {
    return {.value = static_cast<double>(*duration_ms) / kSecondMs, .is_duration = true};
  }
  FailParse(place, fmt::format("bad number or duration syntax: {}", Quoted(word)));
}

std::string ConsumeString(std::string_view& text, Place place) {
  const char quote = text.front();
  const bool raw = quote == '`';
  text.remove_prefix(1);
  std::string value;
  while (!text.starts_with(quote)) {
    if (text.empty() || (text.front() == '\n' && !raw)) {
      FailParse(place, raw ? "unterminated raw string" : "unterminated quoted string");
    }
    const std::string_view character = text.substr(0, Utf8CharacterBytes(text));
    if (character.empty()) FailParse(place, "invalid UTF-8 rune");
    text.remove_prefix(character.size());
    if (character == "\\" && !raw) {
      ConsumeEscape(text, quote, place, value);
    } else {
      value.append(character);
    }
  }
  text.remove_prefix(1);
  return value;
}

}  // namespace kiln::promql
