#include "base/escapes.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_replace.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace kiln {
namespace {

bool LooksLikeFormula(std::string_view text) {
  const size_t first = text.find_first_not_of(" \t\r\n");
  if (first == std::string_view::npos || std::string_view("=+-@").find(text[first]) == std::string_view::npos) {
    return false;
  }
  double number = 0;
  return !absl::SimpleAtod(text, &number) || !std::isfinite(number);
}

}  // namespace

std::string EscapeControls(std::string_view text) {
  const auto byte = [&](size_t at) -> unsigned { return at < text.size() ? static_cast<unsigned char>(text[at]) : 0; };
  std::string escaped;
  for (size_t i = 0; i < text.size(); ++i) {
    const unsigned wide = byte(i) == 0xe2 ? 0x2000 | (byte(i + 1) & 0x3f) << 6 | (byte(i + 2) & 0x3f) : 0;
    if (absl::ascii_iscntrl(byte(i))) {
      escaped += fmt::format("\\x{:02x}", byte(i));
    } else if (byte(i) == 0xc2 && byte(i + 1) >= 0x80 && byte(i + 1) < 0xa0) {
      escaped += fmt::format("\\u{:04x}", byte(++i));
    } else if ((wide >= 0x202a && wide <= 0x202e) || (wide >= 0x2066 && wide <= 0x2069)) {
      escaped += fmt::format("\\u{:04x}", wide);
      i += 2;
    } else {
      escaped.push_back(text[i]);
    }
  }
  return escaped;
}

std::string CsvCell(std::string_view text) {
  std::string cell = LooksLikeFormula(text) ? "'" : "";
  // Tabs and line breaks are data that quotes can carry; the other control characters could only do harm.
  for (size_t at = 0; at < text.size();) {
    const size_t stop = std::min(text.find_first_of("\t\r\n", at), text.size());
    cell.append(EscapeControls(text.substr(at, stop - at))).append(text.substr(stop, 1));
    at = stop + 1;
  }
  const bool is_plain =
      cell.find_first_of(",;\"\t\r\n") == std::string::npos && !cell.starts_with(' ') && !cell.ends_with(' ');
  return is_plain ? cell : '"' + absl::StrReplaceAll(cell, {{"\"", "\"\""}}) + '"';
}

}  // namespace kiln
