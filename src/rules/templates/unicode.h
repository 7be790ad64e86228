#pragma once

#include <cstdint>
#include <string>
#include <string_view>

// Characters beyond ASCII are classed by the C library's C.UTF-8 locale; without it they have no case.
namespace kiln::rules::templates {

inline constexpr uint32_t kReplacementCharacter = 0xfffd;

// Removes the first character of `text`, which is not empty. A byte that is not UTF-8 gives kReplacementCharacter.
uint32_t TakeCharacter(std::string_view& text);
bool IsPrintable(uint32_t character);

std::string ToUpper(std::string_view text);
std::string ToLower(std::string_view text);
// Raises the first letter of each word, and leaves the others as they are.
std::string ToTitle(std::string_view text);

}  // namespace kiln::rules::templates
