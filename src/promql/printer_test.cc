#include "promql/printer.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gtest/gtest.h>

#include <set>

#include "base/expect_error.h"
#include "promql/parser.h"
#include "promql/testing/random_query.h"
#include "promql/testing/script.h"
#include "storage/test_setting.h"

namespace kiln::promql {
namespace {

using Cases = std::initializer_list<std::pair<std::string, std::string>>;

void ExpectFormats(Cases cases) {
  for (const auto& [text, expected] : cases) {
    EXPECT_EQ(FormatQuery(text), expected) << text;
    EXPECT_EQ(FormatQuery(expected), expected);
  }
}

std::string Meaning(const std::optional<Duration>& duration) {
  return fmt::to_string(duration ? duration->ResolveMs({.step_seconds = 7, .range_seconds = 700}) : 0);
}

std::string Meaning(const TimeModifiers& time) {
  const At at = time.at.value_or(At{.seconds = NAN});
  return fmt::format("offset {} at {} {}", Meaning(time.offset), static_cast<int>(at.kind), at.seconds);
}

std::string Meaning(const LabelFilter& filter) { return fmt::format("{} {}", filter.excludes, filter.names); }

// All that evaluation reads of a tree, with the signs of numbers worked in.
std::string Meaning(const Expr& expr) {
  if (const auto* number = std::get_if<Number>(&expr.node)) return fmt::format("#{}", number->value);
  if (const auto* string = std::get_if<String>(&expr.node)) return fmt::format("{:?}", string->value);
  if (const auto* selector = std::get_if<Selector>(&expr.node)) {
    std::multiset<std::tuple<std::string, int, std::string>> matchers;
    for (const Matcher& m : selector->matchers) matchers.emplace(m.name(), static_cast<int>(m.op()), m.value());
    return fmt::format("({} {} {} {})", matchers, Meaning(selector->range), Meaning(selector->time),
                       selector->edge_mode ? selector->edge_mode->keyword : "");
  }
  if (const auto* subquery = std::get_if<Subquery>(&expr.node)) {
    return fmt::format("({} {} {} {})", Meaning(*subquery->operand), Meaning(subquery->range), Meaning(subquery->step),
                       Meaning(subquery->time));
  }
  if (const auto* unary = std::get_if<Unary>(&expr.node)) {
    const std::string operand = Meaning(*unary->operand);
    if (!operand.starts_with('#')) return fmt::format("({} {})", unary->negates, operand);
    return fmt::format("#{}", std::stod(operand.substr(1)) * (unary->negates ? -1 : 1));
  }
  if (const auto* call = std::get_if<Call>(&expr.node)) {
    std::string text = fmt::format("({} {}", call->function->name, Meaning(call->grouping));
    for (const ExprPtr& argument : call->arguments) text += ' ' + Meaning(*argument);
    return text + ')';
  }
  const auto& binary = std::get<Binary>(expr.node);
  const Fill fill = binary.fill.value_or(Fill());
  return fmt::format("({} {} {} {} {} {} {} {} {})", Meaning(*binary.left), binary.op->spelling, binary.returns_bool,
                     Meaning(binary.matching.signature), static_cast<int>(binary.matching.cardinality),
                     binary.matching.included, fill.left.value_or(0.125), fill.right.value_or(0.125),
                     Meaning(*binary.right));
}

void ExpectRoundTrip(const std::string& query) {
  const std::string line = FormatQuery(query);
  EXPECT_EQ(Meaning(*Parse(line)), Meaning(*Parse(query))) << query;
  EXPECT_EQ(FormatQuery(line), line) << query;
  EXPECT_EQ(FormatQuery(PrettifyQuery(query)), line) << query;
}

TEST(Printer, KeepsTheMeaningOfRandomQueries) {
  Dice dice(Setting("KILN_SEED", 0));
  for (int i = 0; i < 2000 && !HasFailure(); ++i) ExpectRoundTrip(MakeRandomQuery({-kDayMs, kDayMs}, dice).query.text);
}

TEST(Printer, KeepsTheMeaningOfOddQueries) {
  Dice dice(Setting("KILN_SEED", 0));
  for (int accepted = 0; accepted < 150 && !HasFailure();) {
    const std::string query = Mutated(MakeRandomQuery({0, kDayMs}, dice).query.text, dice);
    if (ErrorOf(ErrorKind::kBadInput, [&] { Meaning(*Parse(query)); }) != "no error") continue;
    ExpectRoundTrip(query);
    ++accepted;
  }
}

TEST(Printer, KeepsTheMeaningOfSharedQueries) {
  if (!std::filesystem::exists(SharedFolder())) GTEST_SKIP() << SharedFolder() << " is absent";
  for (const std::vector<std::string>& row : ReadTsv(SharedFolder() / "real_queries.tsv")) ExpectRoundTrip(row.at(2));
  for (const std::filesystem::path& path : ScriptsAt(SharedFolder() / "scripts")) {
    for (const Command& command : ReadScript(path)) {
      const auto* eval = std::get_if<EvalCommand>(&command);
      if (eval && !eval->failure) ExpectRoundTrip(eval->query.text);
    }
  }
}

TEST(Printer, SpellsAsPrometheusDoes) {
  ExpectFormats({
      {"sum(a)by(b,a,b,)", "sum by (b, a, b) (a)"},
      {"SUM without()(a)", "sum without () (a)"},
      {"topk by()(3,a)", "topk(3, a)"},
      {"sum by('a.b',\"c\",by)(a)", R"(sum by ("a.b", c, by) (a))"},
      {"a+ignoring()b", "a + b"},
      {"a AND on()b", "a and on () b"},
      {"a>BOOL on(b,a)group_right b", "a > bool on (b, a) group_right () b"},
      {"-1+ +1- -(1)+ - -1 + -a + -1^2 + +a + - 5m", "-1 + 1 - -(1) + 1 + -a + -1 ^ 2 + +a + -5m"},
      {"1e21+1e-7+0x10+Inf+-inf+nan+1h90m+010+7d+ -0",
       "1000000000000000000000 + 0.0000001 + 16 + +Inf + -Inf + NaN + 2h30m + 8 + 1w + -0"},
      {R"({"a.b",z='1',"c.d"=~`\d`,"e"!="é\n\x00\xff\u200b\x7f😀"})",
       R"({"c.d"=~"\\d",__name__="a.b",e!="é\n\x00\xff\u200b\x7f😀",z="1"})"},
      {"((A:b{}))  # Note.", "((A:b))"},
      {"a[300] offset 90 @ 1.5", "a[5m] @ 1.500 offset 1m30s"},
      {"a offset -1m @ start()", "a @ start() offset -1m"},
      {"a offset 0 @ -1", "a @ -1.000"},
      {"a offset 1m[1.5:] @ END() offset (7d)", "a offset 1m[1s500ms:] @ end() offset 1w"},
      {"a[1m+2*(30s):-(-1m)] offset -(1m+1)", "a[1m + 2 * 30s:1m] offset -(1m + 1)"},
      {"rate(a[max_of(STEP(),1m)] offset -range())*2", "rate(a[max_of(step(), 1m)] offset -range()) * 2"},
      {"label_join(a,'b',`c`)or vector(time( ))", R"(label_join(a, "b", "c") or vector(time()))"},
      {"info(a,{})", "info(a, {})"},
  });
}

TEST(Printer, KeepsTheMeaningWherePrometheusLosesIt) {
  ExpectFormats({
      {"a+ignoring()group_left b", "a + ignoring () group_left () b"},
      {"a+on('b.c')d", R"(a + on ("b.c") d)"},
      {"Inf^0", "Inf ^ 0"},
      {"a[(-2)^2]", "a[(-2) ^ 2]"},
      {"a offset (1+1) @ 5 + 2", "a offset (1 + 1) @ 5.000 + 2"},
      {"a offset -(1m)+2", "a offset -1m + 2"},
      {"a offset - -1m+2", "a offset (1m + 2)"},
  });
}

TEST(Printer, SplitsWhatIsLongerThanALine) {
  const std::string a(48, 'a');
  const std::string b(49, 'b');
  EXPECT_EQ(PrettifyQuery(a + "+" + b), a + " + " + b);
  EXPECT_EQ(PrettifyQuery(b + "+" + b), "  " + b + "\n+\n  " + b);
  EXPECT_EQ(PrettifyQuery("-topk(2,rate((" + a + "/on(l)" + b + ")[5m:] offset 1m))by(l)"),
            "-topk by (l) (\n  2,\n  rate(\n    (\n        " + a + "\n      / on (l)\n        " + b +
                "\n    )[5m:] offset 1m\n  )\n)");
}

TEST(Printer, RefusesWhatDoesNotParse) {
  EXPECT_EQ(ErrorOf(ErrorKind::kBadInput, [] { FormatQuery("sum(a"); }), "1:6: parse error: unclosed left parenthesis");
  EXPECT_NE(ErrorOf(ErrorKind::kBadInput, [] { PrettifyQuery("rate(a)"); }), "no error");
}

}  // namespace
}  // namespace kiln::promql
