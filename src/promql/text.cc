#include "promql/text.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

namespace kiln::promql {
namespace {

bool StandsForItself(unsigned char c) { return c >= 0x20 && c < 0x80 && c != '"' && c != '\\'; }

void AppendEscape(std::string& out, char c) {
  constexpr std::string_view kHexDigits = "0123456789abcdef";
  constexpr std::string_view kShortForms = "\"\\\n\r\t";
  constexpr std::string_view kShortLetters = "\"\\nrt";
  if (const size_t i = kShortForms.find(c); i != std::string_view::npos) {
    out.append({'\\', kShortLetters[i]});
  } else {
    out.append({'\\', 'u', '0', '0', kHexDigits[c >> 4], kHexDigits[c & 15]});
  }
}

}  // namespace

size_t Utf8CharacterBytes(std::string_view text) {
  if (text.empty()) return 0;
  const auto first = static_cast<unsigned char>(text[0]);
  const size_t bytes = std::countl_one(first);
  if (bytes == 0) return 1;
  if (bytes == 1 || bytes > 4 || bytes > text.size()) return 0;
  uint32_t code_point = first & (0x7f >> bytes);
  for (const char c : text.substr(1, bytes - 1)) {
    if ((c & 0xc0) != 0x80) return 0;
    code_point = code_point << 6 | (c & 0x3f);
  }
  const uint32_t smallest = bytes == 2 ? 0x80 : bytes == 3 ? 0x800 : 0x10000;
  const bool surrogate = code_point >= 0xd800 && code_point < 0xe000;
  return code_point < smallest || code_point > 0x10ffff || surrogate ? 0 : bytes;
}

bool IsUtf8(std::string_view text) {
  while (const size_t bytes = Utf8CharacterBytes(text)) text.remove_prefix(bytes);
  return text.empty();
}

void AppendUtf8(std::string& out, uint32_t code_point) {
  const int following = code_point < 0x80 ? 0 : code_point < 0x800 ? 1 : code_point < 0x10000 ? 2 : 3;
  const uint32_t marker = following == 0 ? 0 : 0xff80 >> following;
  out.push_back(static_cast<char>(marker | code_point >> (6 * following)));
  for (int i = following - 1; i >= 0; --i) out.push_back(static_cast<char>(0x80 | (code_point >> (6 * i) & 0x3f)));
}

void AppendQuoted(std::string& out, std::string_view text) {
  out.push_back('"');
  while (true) {
    const size_t plain = std::ranges::find_if_not(text, [](char c) { return StandsForItself(c); }) - text.begin();
    out.append(text.substr(0, plain));
    text.remove_prefix(plain);
    if (text.empty()) break;
    const size_t bytes = Utf8CharacterBytes(text);
    if (bytes == 1) {
      AppendEscape(out, text.front());
    } else {
      out.append(bytes == 0 ? "\uFFFD" : text.substr(0, bytes));
    }
    text.remove_prefix(std::max<size_t>(bytes, 1));
  }
  out.push_back('"');
}

std::string Quoted(std::string_view text) {
  std::string quoted;
  AppendQuoted(quoted, text);
  return quoted;
}

std::string QuotedBytes(std::string_view text) {
  std::string inside;
  while (!text.empty()) {
    const size_t bytes = Utf8CharacterBytes(text);
    const std::string quoted =
        bytes == 0 ? fmt::format(R"("\x{:02x}")", static_cast<unsigned char>(text[0])) : Quoted(text.substr(0, bytes));
    inside.append(quoted, 1, quoted.size() - 2);
    text.remove_prefix(std::max<size_t>(bytes, 1));
  }
  return '"' + inside + '"';
}

}  // namespace kiln::promql
