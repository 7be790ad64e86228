#include "rules/templates/unicode.h"

#include <algorithm>
#include <clocale>
#include <cwctype>

#include "promql/text.h"

namespace kiln::rules::templates {
namespace {

locale_t Utf8Locale() {
  static const locale_t locale = [] {
    const locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
    return utf8 != nullptr ? utf8 : newlocale(LC_CTYPE_MASK, "C", nullptr);
  }();
  return locale;
}

template <typename Map>
std::string MapCharacters(std::string_view text, const Map& map) {
  std::string mapped;
  while (!text.empty()) promql::AppendUtf8(mapped, map(TakeCharacter(text)));
  return mapped;
}

}  // namespace

uint32_t TakeCharacter(std::string_view& text) {
  const size_t bytes = promql::Utf8CharacterBytes(text);
  uint32_t character = static_cast<uint8_t>(text[0]) & (bytes == 1 ? 0x7f : 0x7f >> bytes);
  for (size_t i = 1; i < bytes; ++i) character = character << 6 | (text[i] & 0x3f);
  text.remove_prefix(std::max<size_t>(bytes, 1));
  return bytes == 0 ? kReplacementCharacter : character;
}

bool IsPrintable(uint32_t character) {
  // Go counts no space but ASCII's, and the C library counts the no-break ones.
  return character == ' ' || (character != 0xa0 && iswgraph_l(character, Utf8Locale()) != 0);
}

std::string ToUpper(std::string_view text) {
  return MapCharacters(text, [](uint32_t character) { return towupper_l(character, Utf8Locale()); });
}

std::string ToLower(std::string_view text) {
  return MapCharacters(text, [](uint32_t character) { return towlower_l(character, Utf8Locale()); });
}

std::string ToTitle(std::string_view text) {
  bool word_has_letter = false;
  bool after_joiner = false;
  return MapCharacters(text, [&](uint32_t character) {
    // As in Unicode's word breaks, one of these does not end a word, but two in a row do.
    const bool joins = character == '\'' || character == '.' || character == ':' || character == 0x2019;
    const bool in_word = character == '_' || iswalnum_l(character, Utf8Locale()) != 0 || (joins && !after_joiner);
    const bool has_case = iswlower_l(character, Utf8Locale()) != 0 || iswupper_l(character, Utf8Locale()) != 0;
    const bool raises = has_case && !word_has_letter;
    word_has_letter = in_word && (word_has_letter || has_case);
    after_joiner = joins;
    return raises ? towupper_l(character, Utf8Locale()) : character;
  });
}

}  // namespace kiln::rules::templates
