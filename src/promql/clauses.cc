#include "promql/clauses.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/error.h"
#include "model/labels.h"
#include "promql/text.h"

namespace kiln::promql {
namespace {

// Every other keyword is also a legal metric name.
constexpr auto kReservedWords =
    std::to_array<std::string_view>({"on", "ignoring", "group_left", "group_right", "bool", "atan2"});
constexpr std::string_view kMatching = "label matching";
constexpr std::string_view kGrouping = "grouping opts";

// The one of `spellings` that `token` is, or empty.
std::string_view SpellingOf(const Token& token, std::initializer_list<std::string_view> spellings) {
  const auto* found = std::ranges::find_if(spellings, [&](std::string_view spelling) { return token.Is(spelling); });
  return found == spellings.end() ? "" : *found;
}

std::string ParseLabelName(TokenStream& tokens, std::string_view context, std::string_view expected) {
  const TokenKind kind = tokens.Peek().kind;
  if (kind != TokenKind::kWord && kind != TokenKind::kString) tokens.FailUnexpected(context, expected);
  const Token& token = tokens.Next();
  return kind == TokenKind::kWord ? std::string(token.text) : token.string;
}

std::optional<MatchOp> ParseMatchOp(TokenStream& tokens) {
  if (tokens.Accept("=")) return MatchOp::kEqual;
  if (tokens.Accept("!=")) return MatchOp::kNotEqual;
  if (tokens.Accept("=~")) return MatchOp::kRegex;
  if (tokens.Accept("!~")) return MatchOp::kNotRegex;
  return std::nullopt;
}

Matcher NameMatcher(std::string name) { return {std::string(kMetricNameLabel), MatchOp::kEqual, std::move(name)}; }

Matcher ParseMatcher(TokenStream& tokens) {
  const Token& first = tokens.Peek();
  std::string name = ParseLabelName(tokens, kMatching, R"(identifier or "}")");
  const std::optional<MatchOp> op = ParseMatchOp(tokens);
  if (!op && first.kind == TokenKind::kString) return NameMatcher(std::move(name));
  if (!op) tokens.FailUnexpected(kMatching, "label matching operator");
  if (tokens.Peek().kind != TokenKind::kString) tokens.FailUnexpected(kMatching, "string");
  try {
    return {std::move(name), *op, tokens.Next().string};
  } catch (const Error& error) {
    FailParse(first.place, error.what());
  }
}

// Calls `parse_item` for each item up to `close`. A comma may follow the last.
template <typename ParseItem>
void ParseList(TokenStream& tokens, std::string_view close, std::string_view context, ParseItem&& parse_item) {
  while (!tokens.Peek().Is(close)) {
    parse_item();
    if (!tokens.Accept(",")) break;
  }
  tokens.Expect(close, context, fmt::format(R"("," or "{}")", close));
}

std::vector<std::string> ParseLabelList(TokenStream& tokens) {
  std::vector<std::string> names;
  tokens.Expect("(", kGrouping);
  ParseList(tokens, ")", kGrouping, [&] {
    const Place place = tokens.Peek().place;
    const std::string& name = names.emplace_back(ParseLabelName(tokens, kGrouping, "label"));
    if (name.empty() || !IsUtf8(name)) FailParse(place, "invalid label name for grouping: " + Quoted(name));
  });
  std::ranges::sort(names);
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return names;
}

std::optional<LabelFilter> ParseLabelFilter(TokenStream& tokens, std::string_view keep, std::string_view exclude) {
  const bool excludes = tokens.Accept(exclude);
  if (!excludes && !tokens.Accept(keep)) return std::nullopt;
  return LabelFilter{ParseLabelList(tokens), excludes};
}

double ParseSignedNumber(TokenStream& tokens, std::string_view context, std::string_view expected) {
  const bool negative = !tokens.Accept("+") && tokens.Accept("-");
  if (!tokens.Peek().IsNumeric()) tokens.FailUnexpected(context, expected);
  const double number = tokens.Next().number;
  return negative ? -number : number;
}

std::optional<Fill> ParseFill(TokenStream& tokens) {
  std::optional<Fill> fill;
  // Without a parenthesis these words are metric names.
  while (tokens.Peek(1).Is("(")) {
    const std::string_view keyword = SpellingOf(tokens.Peek(), {"fill", "fill_left", "fill_right"});
    if (keyword.empty()) break;
    if (!fill) fill = Fill{tokens.Peek().place, keyword};
    const bool left = keyword != "fill_right";
    const bool right = keyword != "fill_left";
    if ((left && fill->left) || (right && fill->right)) tokens.FailUnexpected();
    tokens.Next();
    tokens.Next();
    const double value = ParseSignedNumber(tokens, keyword, "number");
    tokens.Expect(")", keyword);
    if (left) fill->left = value;
    if (right) fill->right = value;
  }
  return fill;
}

At ParseAt(TokenStream& tokens, Place place) {
  const Token& first = tokens.Peek();
  if (tokens.Accept("start") || tokens.Accept("end")) {
    tokens.Expect("(", "@");
    tokens.Expect(")", "@");
    return {place, first.Is("start") ? At::Kind::kStart : At::Kind::kEnd};
  }
  const double seconds = ParseSignedNumber(tokens, "@", "timestamp");
  if (!(std::abs(seconds) < 0x1p63)) {
    FailParse(first.place, fmt::format("timestamp out of bounds for @ modifier: {}", seconds));
  }
  return {place, At::Kind::kTime, seconds};
}

TimeModifiers& TimeModifiersOf(Expr& expr, Place place, std::string_view modifier) {
  if (!expr.parenthesized) {
    if (auto* selector = std::get_if<Selector>(&expr.node)) return selector->time;
    if (auto* subquery = std::get_if<Subquery>(&expr.node)) return subquery->time;
  }
  FailParse(place, fmt::format("{} modifier must be preceded by an instant vector selector or range vector "
                               "selector or a subquery",
                               modifier));
}

}  // namespace

bool AtSelector(const TokenStream& tokens) {
  const Token& token = tokens.Peek();
  if (token.kind != TokenKind::kWord) return token.Is("{");
  return std::ranges::none_of(kReservedWords, [&](std::string_view word) { return token.Is(word); });
}

std::vector<Matcher> ParseMatchers(TokenStream& tokens) {
  const Token& first = tokens.Peek();
  const bool named = first.kind == TokenKind::kWord;
  std::vector<Matcher> matchers;
  if (named) matchers.push_back(NameMatcher(std::string(tokens.Next().text)));
  if (!tokens.Accept("{")) return matchers;
  ParseList(tokens, "}", kMatching, [&] {
    const Place place = tokens.Peek().place;
    const Matcher& matcher = matchers.emplace_back(ParseMatcher(tokens));
    tokens.ChargeRegex(place, matcher.RegexInstructions());
    if (named && matcher.name() == kMetricNameLabel) {
      FailParse(first.place, fmt::format("metric name must not be set twice: {} or {}", Quoted(first.text),
                                         Quoted(matcher.value())));
    }
  });
  return matchers;
}

std::optional<LabelFilter> ParseGrouping(TokenStream& tokens) { return ParseLabelFilter(tokens, "by", "without"); }

void ParseBinaryModifiers(TokenStream& tokens, Binary& binary) {
  binary.returns_bool = tokens.Accept("bool");
  if (std::optional<LabelFilter> signature = ParseLabelFilter(tokens, "on", "ignoring")) {
    VectorMatching& matching = binary.matching;
    matching.signature = std::move(*signature);
    const bool left = tokens.Accept("group_left");
    if (left || tokens.Accept("group_right")) {
      matching.cardinality = left ? Cardinality::kManyToOne : Cardinality::kOneToMany;
      if (tokens.Peek().Is("(")) matching.included = ParseLabelList(tokens);
    }
  }
  binary.fill = ParseFill(tokens);
}

bool ParseTimeModifier(TokenStream& tokens, Expr& expr) {
  const std::string_view keyword = SpellingOf(tokens.Peek(), {"offset", "@", "anchored", "smoothed"});
  if (keyword.empty()) return false;
  const Place place = tokens.Next().place;
  if (keyword == "offset") {
    TimeModifiers& time = TimeModifiersOf(expr, place, keyword);
    if (time.offset) FailParse(place, "offset may not be set multiple times");
    time.offset = Duration::ParseOffset(tokens);
    if (time.offset->IsConstant()) time.offset->ResolveMs({});
  } else if (keyword == "@") {
    TimeModifiers& time = TimeModifiersOf(expr, place, keyword);
    if (time.at) FailParse(place, "@ <timestamp> may not be set multiple times");
    time.at = ParseAt(tokens, place);
  } else {
    auto* selector = expr.parenthesized ? nullptr : std::get_if<Selector>(&expr.node);
    if (!selector) FailParse(place, fmt::format("{} modifier must be preceded by a selector", keyword));
    if (selector->edge_mode) FailParse(place, "only one of anchored and smoothed may be given");
    selector->edge_mode = EdgeMode{place, keyword};
  }
  return true;
}

}  // namespace kiln::promql
