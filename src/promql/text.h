#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace kiln::promql {

// The length of the character that `text` starts with, or 0 if it does not start with valid UTF-8.
size_t Utf8CharacterBytes(std::string_view text);
bool IsUtf8(std::string_view text);
// `code_point` is at most U+10FFFF, and no surrogate.
void AppendUtf8(std::string& out, uint32_t code_point);

// As a JSON string, which is also how messages quote a user's text. Bytes that are not UTF-8 become U+FFFD.
void AppendQuoted(std::string& out, std::string_view text);
std::string Quoted(std::string_view text);
// The same, but such bytes are shown as \xc5, for a message about them.
std::string QuotedBytes(std::string_view text);

inline bool IsLabelName(std::string_view text) { return !text.empty() && IsUtf8(text); }

}  // namespace kiln::promql
