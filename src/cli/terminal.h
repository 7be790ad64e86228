#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace kiln::cli {

// To standard output, at once. Throws kUnavailable if that fails, as on a full disk.
void PrintResult(std::string_view text);
// To standard error, after "kiln: " and with a line break. Control characters other than line breaks are escaped.
void PrintMessage(std::string_view message);

// The number of characters in UTF-8 text.
size_t Width(std::string_view text);

}  // namespace kiln::cli
