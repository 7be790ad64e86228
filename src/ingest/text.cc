#include "ingest/text.h"

#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/strip.h>
#include <simdjson.h>

#include <algorithm>

namespace kiln::ingest {

std::string Excerpt(std::string_view text) {
  constexpr size_t kBytesMax = 60;
  size_t size = std::min(text.size(), kBytesMax);
  while (size < text.size() && size > kBytesMax - 3 && (text[size] & 0xc0) == 0x80) --size;  // Not inside a character.
  const std::string_view shown = text.substr(0, size);
  return '"' + (IsUtf8(shown) ? absl::Utf8SafeCHexEscape(shown) : absl::CHexEscape(shown)) +
         (size < text.size() ? "...\"" : "\"");
}

bool IsUtf8(std::string_view text) { return simdjson::validate_utf8(text); }

std::string_view Trim(std::string_view text) {
  const auto visible = [](char c) { return c > ' ' && c < 0x7f; };
  if (text.empty() || (visible(text.front()) && visible(text.back()))) return text;
  for (size_t before = 0; before != text.size();) {
    before = text.size();
    for (const std::string_view blank :
         std::initializer_list<std::string_view>{" ", "\t", "\n", "\xc2\xa0", kByteOrderMark}) {
      text = absl::StripSuffix(absl::StripPrefix(text, blank), blank);
    }
  }
  return text;
}

bool IsOneOf(std::string_view text, std::initializer_list<std::string_view> words) {
  return std::ranges::any_of(
      words, [&](std::string_view word) { return word.size() == text.size() && absl::EqualsIgnoreCase(text, word); });
}

}  // namespace kiln::ingest
