#include "cli/answer_format.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "base/error.h"

namespace kiln::cli {
namespace {

Answer WithLabel(const std::string& name, const std::string& value) {
  return {.series = {{.labels = {{name, value}}, .points = {{0, "-Inf"}}}}};
}

TEST(AnswerFormat, GivesEachPointARowAndEachLabelAColumn) {
  const Answer answer = ReadAnswer(R"({"status":"success","warnings":["w"],"data":{"resultType":"matrix","result":[
      {"metric":{"Host":"zürich","__name__":"a"},"values":[[1,"1"],[2.5,"NaN"]]},
      {"metric":{"value":"v"},"values":[[1,"1e+21"]]}]}})");
  EXPECT_THAT(answer.notes, testing::ElementsAre("w"));
  EXPECT_EQ(FormatCsv(answer),
            "__name__,Host,value,timestamp,value_\n"
            "a,zürich,,1970-01-01T00:00:01Z,1\n"
            "a,zürich,,1970-01-01T00:00:02.500Z,NaN\n"
            ",,v,1970-01-01T00:00:01Z,1e+21\n");
  EXPECT_EQ(FormatTable(answer),
            "__name__  Host    value  timestamp                 value_\n"
            "a         zürich         1970-01-01T00:00:01Z      1\n"
            "a         zürich         1970-01-01T00:00:02.500Z  NaN\n"
            "                  v      1970-01-01T00:00:01Z      1e+21\n");
}

TEST(AnswerFormat, CsvKeepsUsersTextText) {
  for (const auto& [text, cell] : server::Fields{
           {"a,b", R"("a,b")"},
           {"say \"hi\"\nbye", "\"say \"\"hi\"\"\nbye\""},
           {"=1+1", "'=1+1"},
           {" @SUM(A1)", "' @SUM(A1)"},
           {"\t-2+3", "\"'\t-2+3\""},
           {"a;=1", R"("a;=1")"},
           {"+Inf", "'+Inf"},
           {"-1.5", "-1.5"},
           {"\x1b[2J", R"(\x1b[2J)"},
       }) {
    EXPECT_EQ(FormatCsv(WithLabel(text, text)),
              fmt::format("{0},timestamp,value\n{0},1970-01-01T00:00:00Z,-Inf\n", cell));
  }
  EXPECT_EQ(FormatCsv(ReadAnswer(R"({"data":{"resultType":"string","result":[0,"=x"]}})")),
            "timestamp,value\n1970-01-01T00:00:00Z,'=x\n");
}

TEST(AnswerFormat, TablesCannotSteerTheTerminal) {
  EXPECT_THAT(FormatTable(WithLabel("a", "\x1b[2J\n\x7f\xc2\x9b\xe2\x80\xae€\xe2\x80\xac")),
              testing::HasSubstr(R"(\x1b[2J\x0a\x7f\u009b\u202e€\u202c)"));
}

TEST(AnswerFormat, PutsACaretUnderTheError) {
  EXPECT_EQ(PointAtError("2:10: bad", "sum(\n\tx{a=\"é\"!"), "2:10: bad\n   x{a=\"é\"!\n          ^");
  EXPECT_EQ(PointAtError("1:5: ends", "sum("), "1:5: ends\n  sum(\n      ^");
  EXPECT_EQ(
      PointAtError("1:101: far", std::string(100, 'a') + "!" + std::string(100, 'b')),
      "1:101: far\n  ..." + std::string(60, 'a') + "!" + std::string(59, 'b') + "...\n" + std::string(65, ' ') + "^");
  for (const char* placeless : {"no place", "9:1: no such line", "0:0: zero"}) {
    EXPECT_EQ(PointAtError(placeless, "x"), placeless);
  }
}

TEST(AnswerFormat, SomethingElseAtTheUrlIsNamed) {
  EXPECT_THROW(ReadAnswer("<html>"), Error);
  EXPECT_THROW(ReadAnswer(R"({"data":{"resultType":"vector","result":[{"metric":1}]}})"), Error);
  EXPECT_EQ(FailureOf({.status = 502, .body = "Bad Gateway\n"}), "the server answered 502: Bad Gateway");
}

}  // namespace
}  // namespace kiln::cli
