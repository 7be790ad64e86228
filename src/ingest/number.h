#pragma once

#include <charconv>
#include <optional>
#include <string>
#include <string_view>

namespace kiln::ingest {

// A decimal number with an optional sign and exponent, or NaN, Inf or Infinity in any case: the nearest float64.
// Empty for other text, and for a number too large for a float64.
std::optional<double> ParseNumber(std::string_view text);

// Decimal digits, after a minus sign if `Integer` has one. Empty for other text, and for a number out of its range.
template <typename Integer>
std::optional<Integer> ParseInteger(std::string_view text) {
  Integer value = 0;
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || stop != text.data() + text.size()) return std::nullopt;
  return value;
}

// How people write a number: 1,234.5 or 1.234,5. Either may group thousands with spaces or apostrophes instead.
enum class DecimalMark : char { kPoint = '.', kComma = ',' };

// `text` without its thousands separators and with a decimal point, for ParseNumber; empty if its marks do not stand
// where that style puts them. The result borrows from `text` or `scratch`.
std::optional<std::string_view> Unformat(std::string_view text, DecimalMark mark, std::string& scratch);

// Removes a well-known unit from the end of `text`, as in "97%" and "612.5 W", and returns it. Empty if there is none.
std::string_view TakeUnit(std::string_view& text);

}  // namespace kiln::ingest
