#include "cli/terminal.h"

#include <absl/strings/str_split.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <system_error>

#include "base/error.h"
#include "base/escapes.h"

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

size_t Width(std::string_view text) {
  return std::ranges::count_if(text, [](char c) { return (c & 0xc0) != 0x80; });
}

}  // namespace kiln::cli
