#include "promql/lexer.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <limits>

#include "base/error.h"
#include "base/limits.h"
#include "promql/literals.h"
#include "promql/text.h"

namespace kiln::promql {
namespace {

// Each comes before its prefixes.
constexpr auto kSymbols =
    std::to_array<std::string_view>({"==", "!=", "=~", "!~", "</", ">/", "<=", ">=", "<", ">", "=", "+", "-",
                                     "*",  "/",  "%",  "^",  "(",  ")",  "{",  "}",  "[", "]", ",", ":", "@"});

class Lexer {
 public:
  explicit Lexer(std::string_view text) : rest_(text) {}

  Token Next() {
    SkipSpaceAndComments();
    Token token{.place = place_};
    if (rest_.empty()) return token;
    std::string_view after = rest_;
    const char first = rest_.front();
    if (first == '"' || first == '\'' || first == '`') {
      token.kind = TokenKind::kString;
      token.string = ConsumeString(after, place_);
    } else if (absl::ascii_isdigit(first) || (first == '.' && rest_.size() > 1 && absl::ascii_isdigit(rest_[1]))) {
      const NumberLiteral literal = ConsumeNumber(after, place_);
      token.kind = literal.is_duration ? TokenKind::kDuration : TokenKind::kNumber;
      token.number = literal.value;
    } else if (IsWordCharacter(first)) {
      token.kind = TokenKind::kWord;
      while (!after.empty() && IsWordCharacter(after.front())) after.remove_prefix(1);
    } else {
      token.kind = TokenKind::kSymbol;
      after.remove_prefix(SymbolBytes());
    }
    token.text = rest_.substr(0, rest_.size() - after.size());
    Advance(token.text.size());
    Interpret(token);
    return token;
  }

 private:
  // A colon may stand in a metric's name, but not in a label's, and in brackets it marks a subquery.
  bool IsWordCharacter(char c) const {
    return absl::ascii_isalnum(c) || c == '_' || (c == ':' && !in_braces_ && !in_brackets_);
  }

  size_t SymbolBytes() const {
    for (const std::string_view symbol : kSymbols) {
      if (rest_.starts_with(symbol)) return symbol.size();
    }
    const size_t bytes = Utf8CharacterBytes(rest_);
    if (bytes == 0) FailParse(place_, "invalid UTF-8 rune");
    if (absl::ascii_iscntrl(rest_.front())) {
      FailParse(place_, fmt::format("unexpected character: '\\x{:02x}'", rest_.front()));
    }
    FailParse(place_, fmt::format("unexpected character: '{}'", rest_.substr(0, bytes)));
  }

  void Interpret(Token& token) {
    if (token.Is("{") || token.Is("}")) in_braces_ = token.Is("{");
    if (token.Is("[") || token.Is("]")) in_brackets_ = token.Is("[");
    if (!in_braces_ && (token.Is("inf") || token.Is("nan"))) {
      using Limits = std::numeric_limits<double>;
      token.number = token.Is("inf") ? Limits::infinity() : Limits::quiet_NaN();
      token.kind = TokenKind::kNumber;
    }
  }

  void SkipSpaceAndComments() {
    while (true) {
      Advance(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
      if (!rest_.starts_with('#')) return;
      Advance(std::min(rest_.find_first_of("\r\n"), rest_.size()));
    }
  }

  void Advance(size_t bytes) {
    for (const char c : rest_.substr(0, bytes)) {
      place_ = c == '\n' ? Place{place_.line + 1, 1} : Place{place_.line, place_.column + 1};
    }
    rest_.remove_prefix(bytes);
  }

  std::string_view rest_;
  Place place_;
  bool in_braces_ = false;
  bool in_brackets_ = false;
};

std::string Describe(const Token& token) {
  switch (token.kind) {
    case TokenKind::kEnd:
      return "end of input";
    case TokenKind::kWord:
      return "identifier " + Quoted(token.text);
    case TokenKind::kNumber:
      return "number " + Quoted(token.text);
    case TokenKind::kDuration:
      return "duration " + Quoted(token.text);
    case TokenKind::kString:
      return "string " + Quoted(token.string);
    case TokenKind::kSymbol:
      break;
  }
  return Quoted(token.text);
}

}  // namespace

bool Token::Is(std::string_view spelling) const {
  return text.size() == spelling.size() && absl::EqualsIgnoreCase(text, spelling);
}

TokenStream::TokenStream(std::string_view text) {
  if (const uint64_t max = LimitOf(Limit::kQueryBytes); text.size() > max) {
    throw Error(ErrorKind::kBadInput, fmt::format("query is too long: {} bytes, and the limit is {}; {}", text.size(),
                                                  max, NoteRefusal(Limit::kQueryBytes)));
  }
  Lexer lexer(text);
  do {
    tokens_.push_back(lexer.Next());
  } while (tokens_.back().kind != TokenKind::kEnd);
}

const Token& TokenStream::Peek(size_t ahead) const { return tokens_[std::min(next_ + ahead, tokens_.size() - 1)]; }

const Token& TokenStream::Next() {
  const Token& token = Peek();
  ++next_;
  return token;
}

bool TokenStream::Accept(std::string_view spelling) {
  if (!Peek().Is(spelling)) return false;
  ++next_;
  return true;
}

void TokenStream::Expect(std::string_view spelling, std::string_view context, std::string_view expected) {
  if (Accept(spelling)) return;
  if (Peek().kind == TokenKind::kEnd && spelling == ")") FailParse(Peek().place, "unclosed left parenthesis");
  if (Peek().kind == TokenKind::kEnd && spelling == "]") FailParse(Peek().place, "unclosed left bracket");
  FailUnexpected(context, expected.empty() ? Quoted(spelling) : std::string(expected));
}

void TokenStream::FailUnexpected(std::string_view context, std::string_view expected) const {
  std::string message = "unexpected " + Describe(Peek());
  if (!context.empty()) message.append(" in ").append(context);
  if (!expected.empty()) message.append(", expected ").append(expected);
  FailParse(Peek().place, message);
}

void TokenStream::ChargeRegex(Place place, int instructions) {
  regex_instructions_ += instructions;
  const uint64_t max = LimitOf(Limit::kQueryRegexSize);
  if (regex_instructions_ <= max) return;
  FailParse(place, fmt::format("regexes are too complex: the limit is {} compiled instructions; {}", max,
                               NoteRefusal(Limit::kQueryRegexSize)));
}

TokenStream::Level::Level(TokenStream& tokens) : tokens_(tokens) {
  if (const uint64_t max = LimitOf(Limit::kQueryDepth); tokens.nesting_ >= max) {
    FailParse(tokens.Peek().place, fmt::format("expression is nested too deeply: the limit is {} levels; {}", max,
                                               NoteRefusal(Limit::kQueryDepth)));
  }
  ++tokens.nesting_;
}

}  // namespace kiln::promql
