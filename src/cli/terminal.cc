#include "cli/terminal.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <system_error>

#include "base/error.h"

namespace kiln::cli {

void PrintResult(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0) return;
  throw Error(ErrorKind::kUnavailable, "cannot write to standard output: " + std::generic_category().message(errno));
}

void PrintMessage(std::string_view message) {
  std::string text = "kiln: ";
  for (const std::string_view line : absl::StrSplit(message, '\n')) text.append(EscapeControls(line)).push_back('\n');
  std::fputs(text.c_str(), stderr);
}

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

size_t Width(std::string_view text) {
  return std::ranges::count_if(text, [](char c) { return (c & 0xc0) != 0x80; });
}

}  // namespace kiln::cli
