#include "promql/printer.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>
#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "base/error.h"
#include "base/time.h"
#include "model/labels.h"
#include "promql/clauses.h"
#include "promql/number_format.h"
#include "promql/parser.h"
#include "promql/text.h"

// A parsed Expr has forgotten what is only spelling: the order of labels, repeated parentheses, units, the terms of a
// duration. So the printer reads the tokens of a query that Parse has accepted, into a tree that holds only text.
namespace kiln::promql {
namespace {

constexpr size_t kLineBytesMax = 100;

struct Piece {
  enum class Kind : uint8_t {
    kAtom,
    kLiteral,  // A number, which takes up the signs before it.
    kList,     // `text(parts, ...)`: a call or, with no text, parentheses.
    kPrefix,
    kInfix,
    kSuffix,
  };

  Kind kind = Kind::kAtom;
  std::string text;
  std::vector<Piece> parts;
  size_t bytes = 0;  // On one line.
};
using enum Piece::Kind;

Piece MakePiece(Piece::Kind kind, std::string text, std::vector<Piece> parts = {}) {
  size_t bytes = text.size();
  for (const Piece& part : parts) bytes += part.bytes;
  if (kind == kInfix) bytes += 2;
  if (kind == kList) bytes += 2 * std::max<size_t>(parts.size(), 1);
  return {kind, std::move(text), std::move(parts), bytes};
}

// A braced list would copy them.
template <typename... Pieces>
std::vector<Piece> Parts(Pieces... pieces) {
  std::vector<Piece> parts;
  (parts.push_back(std::move(pieces)), ...);
  return parts;
}

void AppendLine(const Piece& piece, std::string& out) {
  if (piece.kind == kInfix || piece.kind == kSuffix) AppendLine(piece.parts.front(), out);
  out += piece.kind == kInfix ? ' ' + piece.text + ' ' : piece.text;
  if (piece.kind == kInfix || piece.kind == kPrefix) AppendLine(piece.parts.back(), out);
  if (piece.kind != kList) return;
  out += '(';
  for (const Piece& part : piece.parts) {
    if (&part != &piece.parts.front()) out += ", ";
    AppendLine(part, out);
  }
  out += ')';
}

std::string Line(const Piece& piece) {
  std::string out;
  AppendLine(piece, out);
  return out;
}

void AppendLines(const Piece& piece, size_t level, std::string& out) {
  const auto indent = [&] { out.append(2 * level, ' '); };
  if (piece.bytes <= kLineBytesMax || piece.parts.empty()) {
    if (piece.kind != kSuffix) indent();  // Prometheus does not indent a short subquery.
    AppendLine(piece, out);
  } else if (piece.kind == kSuffix) {
    AppendLines(piece.parts.front(), level, out);
    out += piece.text;
  } else if (piece.kind == kPrefix) {
    indent();
    out += piece.text;
    const size_t operand = out.size();
    AppendLines(piece.parts.front(), level, out);
    out.erase(operand, out.find_first_not_of(' ', operand) - operand);
  } else if (piece.kind == kInfix) {
    AppendLines(piece.parts.front(), level + 1, out);
    out += '\n';
    indent();
    out += piece.text + '\n';
    AppendLines(piece.parts.back(), level + 1, out);
  } else {
    indent();
    out += piece.text + "(\n";
    for (const Piece& part : piece.parts) {
      AppendLines(part, level + 1, out);
      out += &part == &piece.parts.back() ? "\n" : ",\n";
    }
    indent();
    out += ')';
  }
}

// As Go quotes a string, which keeps bytes that are not UTF-8.
std::string StringText(std::string_view text) {
  static const RE2 printable(R"([\pL\pM\pN\pP\pS ])");
  constexpr std::string_view kEscaped = "\a\b\f\n\r\t\v\"\\";
  constexpr std::string_view kLetters = "abfnrtv\"\\";
  std::string out = "\"";
  while (!text.empty()) {
    const std::string_view character = text.substr(0, std::max<size_t>(Utf8CharacterBytes(text), 1));
    const auto first = static_cast<uint8_t>(character.front());
    text.remove_prefix(character.size());
    if (const size_t escape = kEscaped.find(character.front()); escape != std::string_view::npos) {
      out += {'\\', kLetters[escape]};
    } else if (character.size() == 1 ? absl::ascii_isprint(first) : RE2::FullMatch(character, printable)) {
      out += character;
    } else if (character.size() == 1) {
      out += fmt::format("\\x{:02x}", first);
    } else {
      uint32_t code_point = first & (0x7fU >> character.size());
      for (const char byte : character.substr(1)) code_point = code_point << 6 | (byte & 0x3f);
      out += code_point > 0xffff ? fmt::format("\\U{:08x}", code_point) : fmt::format("\\u{:04x}", code_point);
    }
  }
  return out + '"';
}

std::string LabelText(const std::string& name) {
  const auto is_plain = [](char c) { return absl::ascii_isalnum(c) || c == '_'; };
  const bool is_word = !name.empty() && !absl::ascii_isdigit(name.front()) && std::ranges::all_of(name, is_plain);
  return is_word ? name : StringText(name);
}

std::string MatcherText(const Matcher& matcher) {
  constexpr std::string_view kOperators[] = {"=", "!=", "=~", "!~"};
  return fmt::format("{}{}{}", LabelText(matcher.name()), kOperators[static_cast<size_t>(matcher.op())],
                     StringText(matcher.value()));
}

// With units, unless that would change it.
std::string SecondsText(double seconds) {
  const double ms = std::round(seconds * 1000);
  const bool has_units = std::abs(seconds) < 9e9 && ms / 1000 == seconds;
  return has_units ? FormatDuration(static_cast<int64_t>(ms)) : ScalarValueText(seconds);
}

class Reader {
 public:
  explicit Reader(std::string_view text) : tokens_(text) {}

  Piece ReadQuery() { return ReadBinary(Precedence::kOr, /*in_duration=*/false); }

 private:
  std::string NextWord() { return absl::AsciiStrToLower(tokens_.Next().text); }

  Piece ReadBinary(Precedence loosest, bool in_duration) {
    Piece left = ReadOperand(in_duration);
    while (const BinaryOperator* op = FindOperator(tokens_.Peek(), loosest)) {
      if (in_duration && op->spelling == "atan2") break;
      tokens_.Next();
      std::string text = std::string(op->spelling) + ReadBinaryModifiers();
      left = MakePiece(kInfix, std::move(text), Parts(std::move(left), ReadBinary(op->RightPrecedence(), in_duration)));
    }
    return left;
  }

  Piece ReadOperand(bool in_duration) {
    if (tokens_.Peek().Is("-") || tokens_.Peek().Is("+")) {
      const std::string sign = NextWord();
      return Signed(sign, ReadBinary(Precedence::kPower, in_duration));
    }
    Piece piece = ReadPrimary(in_duration);
    return in_duration ? std::move(piece) : ReadTimeClauses(std::move(piece));
  }

  static Piece Signed(const std::string& sign, Piece operand) {
    if (operand.kind != kLiteral) return MakePiece(kPrefix, sign, Parts(std::move(operand)));
    if (sign == "+" || operand.text == "NaN") return operand;
    const std::string& text = operand.text;
    if (text.ends_with("Inf")) return MakePiece(kLiteral, text == "+Inf" ? "-Inf" : "+Inf");
    return MakePiece(kLiteral, text.starts_with('-') ? text.substr(1) : '-' + text);
  }

  Piece ReadPrimary(bool in_duration) {
    const Token& token = tokens_.Peek();
    if (token.kind == TokenKind::kDuration) return MakePiece(kLiteral, SecondsText(tokens_.Next().number));
    if (token.kind == TokenKind::kNumber) {
      const std::string text = ScalarValueText(tokens_.Next().number);
      // A sign binds less tightly than a power.
      return MakePiece(kLiteral, text == "+Inf" && tokens_.Peek().Is("^") ? "Inf" : text);
    }
    if (token.kind == TokenKind::kString) return MakePiece(kAtom, StringText(tokens_.Next().string));
    if (token.Is("(")) {
      std::vector<Piece> inner = ReadArguments(in_duration);
      const bool is_bare = in_duration && inner.front().kind == kLiteral && !tokens_.Peek().Is("^");
      return is_bare ? std::move(inner.front()) : MakePiece(kList, "", std::move(inner));
    }
    const Token& next = tokens_.Peek(1);
    const bool is_call = token.kind == TokenKind::kWord && (next.Is("(") || next.Is("by") || next.Is("without"));
    if (!is_call) return ReadSelector();
    const std::string name = NextWord();
    std::string grouping = ReadGrouping();
    std::vector<Piece> arguments = ReadArguments(in_duration);
    return MakePiece(kList, name + grouping + ReadGrouping(), std::move(arguments));
  }

  std::vector<Piece> ReadArguments(bool in_duration) {
    std::vector<Piece> arguments;
    for (tokens_.Next(); !tokens_.Accept(")"); tokens_.Accept(",")) {
      arguments.push_back(ReadBinary(Precedence::kOr, in_duration));
    }
    return arguments;
  }

  Piece ReadSelector() {
    KILN_CHECK(AtSelector(tokens_));
    const std::string name(tokens_.Peek().kind == TokenKind::kWord ? tokens_.Peek().text : "");
    std::vector<std::string> matchers;
    for (const Matcher& matcher : ParseMatchers(tokens_)) {
      if (name.empty() || matcher.name() != kMetricNameLabel) matchers.push_back(MatcherText(matcher));
    }
    std::ranges::sort(matchers);
    const bool has_braces = name.empty() || !matchers.empty();
    return MakePiece(kAtom, has_braces ? fmt::format("{}{{{}}}", name, absl::StrJoin(matchers, ",")) : name);
  }

  std::string ReadLabels() {
    std::vector<std::string> names;
    if (tokens_.Accept("(")) {
      for (; !tokens_.Accept(")"); tokens_.Accept(",")) {
        const Token& token = tokens_.Next();
        names.push_back(LabelText(token.kind == TokenKind::kString ? token.string : std::string(token.text)));
      }
    }
    return fmt::format("({})", absl::StrJoin(names, ", "));
  }

  // Empty unless one of the two keywords comes next.
  std::string ReadLabelClause(std::string_view keyword, std::string_view other) {
    if (!tokens_.Peek().Is(keyword) && !tokens_.Peek().Is(other)) return "";
    const std::string word = NextWord();
    return fmt::format(" {} {}", word, ReadLabels());
  }

  std::string ReadGrouping() {
    const std::string clause = ReadLabelClause("by", "without");
    return clause.empty() || clause == " by ()" ? "" : clause + ' ';
  }

  std::string ReadBinaryModifiers() {
    std::string text = tokens_.Accept("bool") ? " bool" : "";
    std::string matching = ReadLabelClause("on", "ignoring");
    matching += ReadLabelClause("group_left", "group_right");
    if (matching != " ignoring ()") text += matching;
    const auto is_fill = [](const Token& word) {
      return word.Is("fill") || word.Is("fill_left") || word.Is("fill_right");
    };
    while (is_fill(tokens_.Peek()) && tokens_.Peek(1).Is("(")) {
      text += ' ' + NextWord();
      text += fmt::format(" ({})", Line(ReadArguments(/*in_duration=*/false).front()));
    }
    return text;
  }

  // A lone number gets units.
  static std::string DurationText(const Piece& duration) {
    return duration.kind == kLiteral ? SecondsText(LiteralValue(duration.text)) : Line(duration);
  }

  static double LiteralValue(std::string_view text) {
    TokenStream tokens(text);
    const bool negative = !tokens.Accept("+") && tokens.Accept("-");
    return negative ? -tokens.Next().number : tokens.Next().number;
  }

  std::string ReadDuration() { return DurationText(ReadBinary(Precedence::kSum, /*in_duration=*/true)); }

  // An offset ends at its first operand, unless it starts with a parenthesis or with two signs.
  std::string ReadOffset() {
    const bool has_sign = tokens_.Peek().Is("-") || tokens_.Peek().Is("+");
    const Token& first = tokens_.Peek(has_sign ? 1 : 0);
    if (first.kind == TokenKind::kSymbol && !(has_sign && first.Is("("))) {
      const Piece duration = ReadBinary(Precedence::kSum, /*in_duration=*/true);
      const std::string text = DurationText(duration);
      const bool stands_alone = duration.kind != kInfix || text.starts_with('(');
      return stands_alone ? text : '(' + text + ')';
    }
    const std::string sign = has_sign ? NextWord() : "";
    Piece operand = ReadPrimary(/*in_duration=*/true);
    if (has_sign) operand = Signed(sign, std::move(operand));
    return DurationText(operand);
  }

  std::string ReadAt() {
    if (tokens_.Peek().kind == TokenKind::kWord) return Line(ReadPrimary(/*in_duration=*/true));
    const bool negative = !tokens_.Accept("+") && tokens_.Accept("-");
    const double seconds = std::round(tokens_.Next().number * 1000) / 1000;
    return fmt::format("{:.3f}", negative && seconds != 0 ? -seconds : seconds);
  }

  // Ranges, subqueries and their modifiers, which are put in one order.
  Piece ReadTimeClauses(Piece piece) {
    std::string range, edge, at, offset;
    const auto attach = [&] {
      // An offset that ends in a parenthesis would swallow the arithmetic that follows it.
      const bool offset_first = offset.ends_with(')') && FindOperator(tokens_.Peek(), Precedence::kSum);
      piece.text += range + (offset_first ? offset + edge + at : edge + at + offset);
      piece = MakePiece(piece.kind, std::move(piece.text), std::move(piece.parts));
      range = edge = at = offset = "";
    };
    while (true) {
      if (tokens_.Accept("[")) {
        std::string brackets = '[' + ReadDuration();
        if (tokens_.Accept(":")) {
          attach();
          piece = MakePiece(kSuffix, "", Parts(std::move(piece)));
          brackets += ':' + (tokens_.Peek().Is("]") ? "" : ReadDuration());
        }
        range = brackets + NextWord();
      } else if (tokens_.Accept("offset")) {
        const std::string text = ReadOffset();
        offset = text == "0s" ? "" : " offset " + text;
      } else if (tokens_.Accept("@")) {
        at = " @ " + ReadAt();
      } else if (tokens_.Peek().Is("anchored") || tokens_.Peek().Is("smoothed")) {
        edge = ' ' + NextWord();
      } else {
        attach();
        return piece;
      }
    }
  }

  TokenStream tokens_;
};

Piece Read(std::string_view text) {
  Parse(text);
  return Reader(text).ReadQuery();
}

}  // namespace

std::string FormatQuery(std::string_view text) { return Line(Read(text)); }

std::string PrettifyQuery(std::string_view text) {
  std::string out;
  AppendLines(Read(text), 0, out);
  return out;
}

}  // namespace kiln::promql
