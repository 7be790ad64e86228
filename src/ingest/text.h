#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

namespace kiln::ingest {

inline constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";

// A user's text for a message: in quotes, shortened, and with all that is not printable UTF-8 escaped.
std::string Excerpt(std::string_view text);

bool IsUtf8(std::string_view text);

// Without blanks, no-break spaces and byte-order marks at either end.
std::string_view Trim(std::string_view text);

// Ignoring the case of ASCII letters.
bool IsOneOf(std::string_view text, std::initializer_list<std::string_view> words);

constexpr bool IsDigit(char c) { return c >= '0' && c <= '9'; }

// Removes the digits at the front of `text`, and returns them.
constexpr std::string_view TakeDigits(std::string_view& text) {
  size_t count = 0;
  while (count < text.size() && IsDigit(text[count])) ++count;
  const std::string_view digits(text.data(), count);
  text.remove_prefix(count);
  return digits;
}

// Removes `prefix` from `text`, if it is there.
constexpr bool Take(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

}  // namespace kiln::ingest
