#include "promql/printer.h"

#include <gtest/gtest.h>

#include "promql/testing/expect_error.h"

namespace kiln::promql {
namespace {

using Cases = std::initializer_list<std::pair<std::string, std::string>>;

void ExpectFormats(Cases cases) {
  for (const auto& [text, expected] : cases) {
    EXPECT_EQ(FormatQuery(text), expected) << text;
    EXPECT_EQ(FormatQuery(expected), expected);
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
