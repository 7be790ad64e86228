#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "promql/place.h"

namespace kiln::promql {

// Keywords are words like any other, because most of them may also be names.
enum class TokenKind : uint8_t { kEnd, kWord, kNumber, kDuration, kString, kSymbol };

struct Token {
  TokenKind kind = TokenKind::kEnd;
  Place place;
  std::string_view text;  // As written.
  double number = 0;      // Of a number, or of a duration in seconds.
  std::string string;     // Of a string, without quotes and escapes.

  // Whether this is the symbol, or the keyword in any case.
  bool Is(std::string_view spelling) const;
  bool IsNumeric() const { return kind == TokenKind::kNumber || kind == TokenKind::kDuration; }
};

// The tokens of a query, and a position among them. After the last comes kEnd, for ever. Borrows the text.
// Every failure throws kBadInput, naming the place.
class TokenStream {
 public:
  explicit TokenStream(std::string_view text);

  const Token& Peek(size_t ahead = 0) const;
  const Token& Next();
  // Takes the next token if it is `spelling`.
  bool Accept(std::string_view spelling);
  // `context` and `expected` are as FailUnexpected takes them; `expected` defaults to `spelling`.
  void Expect(std::string_view spelling, std::string_view context, std::string_view expected = {});
  // Blames the next token: "unexpected <token> in <context>, expected <expected>". Either part may be empty.
  [[noreturn]] void FailUnexpected(std::string_view context = {}, std::string_view expected = {}) const;

  // Counts a compiled regex toward the limit for all of a query's.
  void ChargeRegex(Place place, int instructions);

  // A parser holds one for each level that it recurses.
  class Level {
   public:
    explicit Level(TokenStream& tokens);
    Level(const Level&) = delete;
    Level& operator=(const Level&) = delete;
    ~Level() { --tokens_.nesting_; }

   private:
    TokenStream& tokens_;
  };

 private:
  std::vector<Token> tokens_;
  size_t next_ = 0;
  uint32_t nesting_ = 0;
  uint64_t regex_instructions_ = 0;
};

}  // namespace kiln::promql
