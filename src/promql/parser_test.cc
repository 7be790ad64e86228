#include "promql/parser.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

#include "base/error.h"
#include "base/expect_error.h"
#include "promql/engine.h"
#include "promql/type_check.h"

namespace kiln::promql {
namespace {

using ::testing::HasSubstr;
using Cases = std::vector<std::pair<std::string, std::string>>;

constexpr QuerySpan kSpan{.step_seconds = 15, .range_seconds = 3600};

// Writes a tree with every operation in parentheses, and durations in milliseconds.
struct Printer {
  std::string Print(const Expr& expr) const { return std::visit(*this, expr.node); }

  std::string operator()(const Number& number) const { return fmt::format("{}", number.value); }
  std::string operator()(const String& string) const { return '"' + string.value + '"'; }
  std::string operator()(const Unary& unary) const {
    return (unary.negates ? "(-" : "(+") + Print(*unary.operand) + ')';
  }

  std::string operator()(const Selector& selector) const {
    constexpr std::array<std::string_view, 4> kOps = {"=", "!=", "=~", "!~"};
    std::vector<std::string> matchers;
    for (const Matcher& m : selector.matchers) {
      const bool is_name = m.name() == kMetricNameLabel && m.op() == MatchOp::kEqual;
      matchers.push_back(is_name ? m.value()
                                 : fmt::format("{}{}{}", m.name(), kOps[static_cast<int>(m.op())], m.value()));
    }
    std::string text = fmt::format("{}", fmt::join(matchers, "&"));
    if (selector.range) text += fmt::format("[{}]", selector.range->ResolveMs(kSpan));
    if (selector.edge_mode) text += fmt::format(" {}", selector.edge_mode->keyword);
    return text + Print(selector.time);
  }

  std::string operator()(const Subquery& subquery) const {
    return fmt::format("({})[{}:{}]{}", Print(*subquery.operand), subquery.range.ResolveMs(kSpan),
                       subquery.step ? subquery.step->ResolveMs(kSpan) : 0, Print(subquery.time));
  }

  std::string operator()(const Call& call) const {
    std::vector<std::string> arguments;
    arguments.reserve(call.arguments.size());
    for (const ExprPtr& argument : call.arguments) arguments.push_back(Print(*argument));
    const std::string grouping = call.function->Has(Function::kAggregator) ? Print(call.grouping) : "";
    return fmt::format("{}{}({})", call.function->name, grouping, fmt::join(arguments, ", "));
  }

  std::string operator()(const Binary& binary) const {
    const VectorMatching& matching = binary.matching;
    std::string op(binary.op->spelling);
    if (binary.returns_bool) op += "bool";
    if (!matching.signature.excludes || !matching.signature.names.empty()) op += Print(matching.signature);
    if (matching.cardinality != Cardinality::kOneToOne) {
      op +=
          (matching.cardinality == Cardinality::kManyToOne ? "left" : "right") + Print(LabelFilter{matching.included});
    }
    if (binary.fill) op += fmt::format("fill({},{})", binary.fill->left.value_or(9), binary.fill->right.value_or(9));
    return fmt::format("({} {} {})", Print(*binary.left), op, Print(*binary.right));
  }

  static std::string Print(const LabelFilter& filter) {
    return fmt::format("<{}{}>", filter.excludes ? "!" : "", fmt::join(filter.names, ","));
  }

  static std::string Print(const TimeModifiers& time) {
    std::string text = time.offset ? fmt::format(" offset {}", time.offset->ResolveMs(kSpan)) : "";
    if (!time.at) return text;
    if (time.at->kind == At::Kind::kTime) return text + fmt::format(" @{}", time.at->seconds);
    return text + (time.at->kind == At::Kind::kStart ? " @start" : " @end");
  }
};

void ExpectTrees(const Cases& cases) {
  for (const auto& [text, tree] : cases) EXPECT_NO_THROW(EXPECT_EQ(Printer().Print(*Parse(text)), tree)) << text;
}

std::string ParseError(const std::string& text) {
  return ErrorOf(ErrorKind::kBadInput, [&] { Parse(text); });
}

std::string Repeat(std::string_view text, size_t count) {
  std::string repeated;
  for (size_t i = 0; i < count; ++i) repeated += text;
  return repeated;
}

TEST(Parser, Numbers) {
  ExpectTrees({{"1", "1"},
               {".5", "0.5"},
               {"2.", "2"},
               {"1.e3", "1000"},
               {"12.5E-1", "1.25"},
               {"0x1F", "31"},
               {"0X_1e+1", "(30 + 1)"},
               {"017", "15"},
               {"09", "9"},
               {"017.5", "17.5"},
               {"1_000.0_1", "1000.01"},
               {"iNf", "inf"},
               {"NAN", "nan"},
               {"1e-400", "0"},
               {"99999999999999999999", "1e+20"},
               {"1h30m", "5400"},
               {"1s500ms", "1.5"},
               {"1y", "31536000"},
               {"infinity", "infinity"}});
}

TEST(Parser, Strings) {
  ExpectTrees({{R"("a\"b'")", R"("a"b'")"},
               {R"('a\'b"')", R"("a'b"")"},
               {"`a\\n\n\"`", "\"a\\n\n\"\""},
               {R"("\a\b\f\n\r\t\v\\")", "\"\a\b\f\n\r\t\v\\\""},
               {R"("\101\x41\xff\u00e9\u20ac\U0001F600")", "\"AA\xffé€😀\""},
               {R"("é # no comment")", R"("é # no comment")"}});
}

TEST(Parser, Precedence) {
  ExpectTrees({{"1 + 2 * 3 ^ 4", "(1 + (2 * (3 ^ 4)))"},
               {"1 - 2 - 3", "((1 - 2) - 3)"},
               {"2 ^ 3 ^ 4", "(2 ^ (3 ^ 4))"},
               {"-1 ^ 2", "(-(1 ^ 2))"},
               {"-1 * +2", "((-1) * (+2))"},
               {"2 ^ -1 * 3", "((2 ^ (-1)) * 3)"},
               {"(1 + 2) % 3 ATAN2 4", "(((1 + 2) % 3) atan2 4)"},
               {"a or b AND c unless d > e + 1", "(a or ((b and c) unless (d > (e + 1))))"},
               {"# one\na # two\r\n\t+ b #", "(a + b)"}});
}

TEST(Parser, Selectors) {
  ExpectTrees({{"a:b:c", "a:b:c"},
               {":a{}", ":a"},
               {R"(a{b="c",d!='e',f=~`g`,h!~"i",})", "a&b=c&d!=e&f=~g&h!~i"},
               {R"({"http.requests", "a.b"="x"})", "http.requests&a.b=x"},
               {R"({on="a",nan="b",offset="c"})", "on=a&nan=b&offset=c"},
               {"a[5m] offset -1m @ 10", "a[300000] offset -60000 @10"},
               {"a @ -1.5 offset 2", "a offset 2000 @-1.5"},
               {"a @ start() + a @ END()", "(a @start + a @end)"},
               {"rate(a[1m] anchored) + a @ 1 smoothed", "(rate(a[60000] anchored) + a smoothed @1)"},
               {"a offset 1m[5m:]", "(a offset 60000)[300000:0]"},
               {"(a:b + 1)[5m:step()] offset 1s", "((a:b + 1))[300000:15000] offset 1000"}});
}

TEST(Parser, KeywordsAreAlsoNames) {
  ExpectTrees({{"sum + rate", "(sum + rate)"},
               {"and and and", "(and and and)"},
               {"offset offset 1s", "offset offset 1000"},
               {"by / without{a='b'} * start", "((by / without&a=b) * start)"},
               {"fill + fill(1) fill_left", "(fill +fill(1,1) fill_left)"},
               {"sum by (on, by, bool, sum) (sum)", "sum<bool,by,on,sum>(sum)"}});
}

TEST(Parser, DurationArithmetic) {
  ExpectTrees({{"a[1.001]", "a[1001]"},
               {"a[0.0019]", "a[1]"},
               {"a[26m+2*2m]", "a[1800000]"},
               {"a[-5m+35m]", "a[1800000]"},
               {"a[1h30m % 1h / (2^3^0)]", "a[900000]"},
               {"a[max_of(min_of(STEP()+1, 1h), range()/1000)]", "a[16000]"},
               {"a offset 100 + 2", "(a offset 100000 + 2)"},
               {"a offset -2 ^ 2", "(a offset -2000 ^ 2)"},
               {"a offset -step() * 2", "(a offset -15000 * 2)"},
               {"a offset (-2 ^ 2)", "a offset -4000"},
               {"a offset -(1) + 2", "(a offset -1000 + 2)"},
               {"a offset (1) + 2 > 3", "(a offset 3000 > 3)"}});
}

TEST(Parser, JudgesConstantDurations) {
  EXPECT_EQ(ParseError("a[0]"), "1:3: parse error: duration must be greater than 0");
  EXPECT_EQ(ParseError("a[5m:1m-2m]"), "1:6: parse error: duration must be greater than 0");
  EXPECT_EQ(ParseError("a offset (1/0)"), "1:10: parse error: division by zero");
  EXPECT_EQ(ParseError("a[step():range() - 1] offset (1 / step())"), "no error");
}

TEST(Parser, CallsAndModifiers) {
  ExpectTrees({{"SUM(a) BY (c, b, c,)", "sum<b,c>(a)"},
               {R"(topk without ("a.b") (3, a))", "topk<!a.b>(3, a)"},
               {"hour() + round(a, 2) + time()", "((hour() + round(a, 2)) + time())"},
               {R"(label_join(a, "b", "", "c", "d"))", R"(label_join(a, "b", "", "c", "d"))"},
               {R"(info(a, {b=~".*"}))", "info(a, b=~.*)"},
               {"a == bool on() b", "(a ==bool<> b)"},
               {"a * on(x) group_left b", "(a *<x>left<> b)"},
               {"a / ignoring(x) group_right(y) fill_right(-1) b", "(a /<!x>right<y>fill(9,-1) b)"}});
}

TEST(Parser, ErrorsPointAtThePlace) {
  const Cases cases = {
      {" # nothing", "1:1: no expression found in input"},
      {"1 +", "1:4: unexpected end of input"},
      {"a +\n  * b", R"(2:3: unexpected "*")"},
      {"a b", R"(1:3: unexpected identifier "b")"},
      {"a $ b", "1:3: unexpected character: '$'"},
      {"a + é", "1:5: unexpected character: 'é'"},
      {std::string("a\0", 2), R"(1:2: unexpected character: '\x00')"},
      {"'\xff'", "1:1: invalid UTF-8 rune"},
      {"sum(a", "1:6: unclosed left parenthesis"},
      {"a[5m", "1:5: unclosed left bracket"},
      {"a[5mm]", R"(1:3: bad number or duration syntax: "5mm")"},
      {"a[1m1h]", R"(1:3: bad number or duration syntax: "1m1h")"},
      {"1__0", R"(1:1: bad number or duration syntax: "1__0")"},
      {"1_", R"(1:1: bad number or duration syntax: "1_")"},
      {"0x", R"(1:1: bad number or duration syntax: "0x")"},
      {"1.2.3", R"(1:1: bad number or duration syntax: "1.2.3")"},
      {"1e400", R"(1:1: number "1e400" is out of range)"},
      {"'a\nb'", "1:1: unterminated quoted string"},
      {"`a", "1:1: unterminated raw string"},
      {R"("\d")", R"(1:1: unknown escape sequence '\d'; a backslash is written '\\')"},
      {R"("\x4")", "1:1: escape sequence needs 2 hexadecimal digits"},
      {R"("\400")", "1:1: escape sequence is an invalid Unicode code point"},
      {R"("\ud800")", "1:1: escape sequence is an invalid Unicode code point"},
      {"a{b=c}", R"(1:5: unexpected identifier "c" in label matching, expected string)"},
      {"a{b}", R"(1:4: unexpected "}" in label matching, expected label matching operator)"},
      {"a{b='c' d}", R"(1:9: unexpected identifier "d" in label matching, expected "," or "}")"},
      {"a{b=~'('}", "1:3: error parsing regexp: missing ): ("},
      {"a{'b'}", R"(1:1: metric name must not be set twice: "a" or "b")"},
      {"{}", "1:1: vector selector must contain at least one non-empty matcher"},
      {"sum({a=~'.*'})", "1:5: vector selector must contain at least one non-empty matcher"},
      {"on", R"(1:1: unexpected identifier "on")"},
      {"a[]", R"(1:3: unexpected "]" in duration expression, expected number or duration)"},
      {"(a)[5m]", "1:4: ranges only allowed for vector selectors"},
      {"a[5m][5m]", "1:6: ranges only allowed for vector selectors"},
      {"a offset 1m[5m]", "1:12: no offset modifiers allowed before range"},
      {"a @ 1[5m]", "1:6: no @ modifiers allowed before range"},
      {"a offset 1 offset 1", "1:12: offset may not be set multiple times"},
      {"a @ 1 @ 1", "1:7: @ <timestamp> may not be set multiple times"},
      {"a @ NaN", "1:5: timestamp out of bounds for @ modifier: nan"},
      {"(a) offset 1",
       "1:5: offset modifier must be preceded by an instant vector selector or range vector selector "
       "or a subquery"},
      {"1[5m:]", "1:1: subquery is only allowed on instant vector, got scalar instead"},
      {"1 == 1", "1:3: comparisons between scalars must use BOOL modifier"},
      {"a + bool b", "1:3: bool modifier can only be used on comparison operators"},
      {"a and 1", R"(1:1: set operator "and" not allowed in binary scalar expression)"},
      {"1 + on(a) b", "1:1: vector matching only allowed between instant vectors"},
      {"a or on(x) group_left b", R"(1:1: no grouping allowed for "or" operation)"},
      {"a + on(x) group_left(x) b", R"(1:3: label "x" must not occur in ON and GROUP clause at once)"},
      {"a + b[1m]", "1:5: binary expression must contain only scalar and instant vector types"},
      {"-'a'", R"(1:1: unary expression only allowed on expressions of type scalar or instant vector, got "string")"},
      {"Rate(a[1m])", R"(1:1: unknown function with name "Rate")"},
      {"rate(a)", R"(1:6: expected type range vector in call to function "rate", got instant vector)"},
      {"rate()", R"(1:1: expected 1 argument(s) in call to "rate", got 0)"},
      {"round(a, 1, 2)", R"(1:1: expected at most 2 argument(s) in call to "round", got 3)"},
      {"label_join(a)", R"(1:1: expected at least 3 argument(s) in call to "label_join", got 1)"},
      {"sum(a,)", "1:6: trailing commas not allowed in function call args"},
      {"sum()", "1:1: no arguments for aggregate expression provided"},
      {"topk(a)", "1:1: wrong number of arguments for aggregate expression provided, expected 2, got 1"},
      {"topk(a, b)", "1:6: expected type scalar in aggregation parameter, got instant vector"},
      {"sum by ('') (a)", R"(1:9: invalid label name for grouping: "")"},
      {"sum by (a) (b) by (c)", R"(1:16: unexpected identifier "by")"},
  };
  for (auto [text, error] : cases) EXPECT_EQ(ParseError(text), error.insert(error.find(' '), " parse error:")) << text;
}

TEST(Parser, BoundsLengthAndDepth) {
  constexpr size_t kQueryBytesMax = 64 << 10;
  constexpr uint32_t kNestingMax = 256;
  constexpr uint32_t kHeightMax = 2048;
  EXPECT_EQ(Parse('"' + std::string(kQueryBytesMax - 2, 'a') + '"')->type, ValueType::kString);
  EXPECT_THAT(ParseError(std::string(kQueryBytesMax, ' ') + '1'), HasSubstr("query is too long"));

  EXPECT_EQ(Parse(Repeat("a+", kHeightMax - 1) + 'a')->height, kHeightMax);
  EXPECT_THAT(ParseError(Repeat("a+", kHeightMax) + 'a'), HasSubstr("chains too many operations"));
  EXPECT_THAT(ParseError(Repeat("1*", 30'000) + '1'), HasSubstr("chains too many operations"));

  EXPECT_EQ(Parse(Repeat("abs(", kNestingMax - 1) + 'a' + Repeat(")", kNestingMax - 1))->height, kNestingMax);
  for (const std::string_view level : {"(", "-", "abs(", "2^", "1+("}) {
    EXPECT_THAT(ParseError(Repeat(level, 10'000)), HasSubstr("nested too deeply")) << level;
  }
  for (const std::string_view level : {"(", "-", "min_of(", "2^"}) {
    EXPECT_THAT(ParseError("a[" + Repeat(level, 9'000)), HasSubstr("nested too deeply")) << level;
  }
  ExpectTrees({{"a[" + Repeat("1+", 29'999) + "1]", "a[30000000]"}});
}

TEST(Parser, BoundsWhatRegexesCompileTo) {
  std::string hosts = "none";
  for (int i = 0; i < 5000; ++i) hosts += fmt::format("|{}-node.*", i);
  EXPECT_EQ(Parse("a{b=~'(?i)" + hosts + "'}")->type, ValueType::kVector);
  EXPECT_THAT(ParseError(Repeat("a{b=~`\\pL{100}`}+", 3000) + '1'), HasSubstr("regexes are too complex"));
}

TEST(Parser, AnyRunOfTokensParsesOrIsRefusedAtAPlace) {
  const std::vector<std::string_view> pieces = {
      "a",      "1",  "5m",   "'s'",  "(",          ")",        "[",    "]",    "{",  "}",  ",",
      ":",      "+",  "-",    "^",    "=",          "==",       "=~",   "@",    " ",  " ",  "\\",
      "\"",     "#",  "\n",   "\xc3", "sum",        "topk",     "rate", "info", "by", "on", "bool",
      "offset", "or", "step", "fill", "group_left", "smoothed", "0x",   "_",    "."};
  std::mt19937 random(1);
  int parsed = 0;
  for (int i = 0; i < 30'000; ++i) {
    std::string text;
    for (size_t count = random() % 9; count > 0; --count) text += pieces[random() % pieces.size()];
    try {
      Parse(text);
      ++parsed;
    } catch (const Error& error) {
      ASSERT_EQ(error.kind(), ErrorKind::kBadInput) << text;
      ASSERT_THAT(error.what(), HasSubstr(": parse error: ")) << text;
    }
  }
  EXPECT_GT(parsed, 1000);
}

TEST(ParseSelector, TakesOnlyAPlainSelector) {
  EXPECT_EQ(Printer()(Selector{ParseSelector(R"( sum{a=~"b"} )")}), "sum&a=~b");
  for (const std::string_view text : {"", "{}", "{a=''}", "a[5m]", "a offset 1m", "(a)", "sum(a)", "1", "a + b"}) {
    EXPECT_THAT(ErrorOf(ErrorKind::kBadInput, [&] { ParseSelector(text); }), HasSubstr("parse error")) << text;
  }
}

}  // namespace
}  // namespace kiln::promql
