#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "ingest/testing.h"

namespace kiln::ingest {
namespace {

using testing::HasSubstr;

const EventOptions kJsonEvents = {.format = EventFormat::kJson};

TEST(JsonEventsTest, StringsAreLabelsAndNumbersAreFields) {
  EXPECT_EQ(SamplesOf(R"({"timestamp": 1798156800000, "region": "eu", "gpu": 3, "util": 97, "power": 612.5})"),
            (Lines{R"(power{gpu="3", region="eu"} 612.5 @1798156800000)",
                   R"(util{gpu="3", region="eu"} 97 @1798156800000)"}));
  EXPECT_EQ(
      SamplesOf(R"({"up": true, "down": false, "gone": null, "empty": "", "n": "5", "job_id": 7, "GPU_I_ID": 2})"),
      (Lines{R"(down{GPU_I_ID="2", job_id="7", n="5"} 0 @777)", R"(up{GPU_I_ID="2", job_id="7", n="5"} 1 @777)"}));
  EXPECT_EQ(SamplesOf(R"({"rack": 4, "spot": true, "x": 1})", {.labels = ParseLabelList(" rack, ,spot")}),
            Lines{R"(x{rack="4", spot="true"} 1 @777)"});
  EXPECT_EQ(SamplesOf(R"({"\u00e9.x": 1, "a\"": "}\n\ud83d\ude00"})"), Lines{R"({"é.x", "a\""="}\n😀"} 1 @777)"});
}

TEST(JsonEventsTest, NumbersKeepTheirValue) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"-0", "-0"},
      {"-0.0", "-0"},
      {"808334905", "808334905"},
      {"0.1", "0.1"},
      {"5e-324", "5e-324"},
      {"1e-999", "0"},
      {"123456789012345678901234567890", "1.2345678901234568e+29"},
      {"NaN", "nan"},
      {"Infinity", "inf"},
      {"-Infinity", "-inf"}};
  for (const auto& [written, stored] : cases) {
    EXPECT_EQ(SamplesOf("{\"x\": " + written + " }"), Lines{"x " + stored + " @777"});
  }
}

TEST(JsonEventsTest, OneNumberIsOneLabel) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"3", "3"},
      {"3.0", "3"},
      {"\"3\"", "3"},
      {"30e-1", "3"},
      {"1e6", "1000000"},
      {"2.50", "2.5"},
      {"-0", "0"},
      {"-4", "-4"},
      {"9007199254740993", "9007199254740993"},
      {"340282366920938463463374607431768211455", "340282366920938463463374607431768211455"}};
  for (const auto& [written, label] : cases) {
    EXPECT_EQ(SamplesOf(R"({"x":1,"id":)" + written + "}"), Lines{"x{id=\"" + label + "\"} 1 @777"});
  }
}

TEST(JsonEventsTest, FindsTheTime) {
  EXPECT_EQ(SamplesOf(R"({"ts": 1798156800123999999, "x": 1})"), Lines{"x 1 @1798156800123"});
  EXPECT_EQ(SamplesOf(R"({"Time": "1798156800.5", "x": 1})"), Lines{"x 1 @1798156800500"});
  EXPECT_EQ(SamplesOf(R"({"timestamp": null, "time": "1970-01-01T00:00:02Z", "x": 1})"), Lines{"x 1 @2000"});
  EXPECT_EQ(SamplesOf(R"({"time": 0.25, "ts": "later", "timestamp": 5})"), Lines{"time 0.25 @5000"});
  EXPECT_EQ(SamplesOf(R"({"time": "day", "x": 1})", {.labels = {"time"}}), Lines{R"(x{time="day"} 1 @777)"});
  EXPECT_THAT(Decode("{\"x\":1}\n{\"y\":1}\n{\"x\":2}").report.notes,
              testing::ElementsAre(HasSubstr("line 3 has no timestamp")));
}

TEST(JsonEventsTest, AStringAmongNumbersIsALabelAndIsPointedOut) {
  const Decoded decoded = Decode(R"({"ts":1,"a":1,"b":2} {"ts":2,"a":1,"b":"n/a"} {"ts":3,"a":1,"b":"n/a"})");
  EXPECT_THAT(decoded.lines, testing::Contains(R"(a{b="n/a"} 1 @2000)"));
  EXPECT_THAT(decoded.report.notes, testing::ElementsAre(HasSubstr("\"b\" has held both")));
}

TEST(JsonEventsTest, AnEventOfNullsIsGoodAndStoresNothing) {
  const Decoded decoded = Decode(R"({"gpu": 1, "util": null})");
  EXPECT_EQ(decoded.report.Summary(), "stored 1 event (0 samples)");
}

TEST(JsonEventsTest, ABadLineCostsOnlyItself) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"not json", "expected a JSON object, but found \"not json\""},
      {"[INFO] ready", "expected a JSON object"},
      {"[1, 2]", "expected a JSON object"},
      {"42", "expected a JSON object"},
      {"}", "expected a JSON object"},
      {R"({"x": 1)", "not closed"},
      {R"({"x":)", "not closed"},
      {R"({"x": 1,)", "not closed"},
      {R"({"x": "ab)", "not closed"},
      {R"({"x": 1 "y": 2})", "missing or extra after \"x\""},
      {R"({"x": 1,})", "malformed JSON"},
      {R"({"x":, "y": 1})", "malformed JSON"},
      {R"({'x': 1})", "double quotes"},
      {R"({"x": 1.2.3})", "\"x\" has the value \"1.2.3\""},
      {R"({"x": 1e999})", "number in range"},
      {R"({"x": tru})", "\"tru\""},
      {R"({"x": 1, "a": "\q"})", "bad escape"},
      {R"({"x": 1, "a": "\ud800"})", "bad escape"},
      {"{\"x\": 1, \"a\": \"\xff\"}", "not valid UTF-8"},
      {R"({"x": 1, "tags": {"a": "b"}})", "\"tags\" holds an object or an array"},
      {R"({"x": [1, 2], "y": 1})", "\"x\" holds an object or an array"},
      {R"({"x": 1, "x": 2})", "\"x\" is given twice"},
      {R"({"": 1})", "name is empty"},
      {R"({"__name__": "up", "x": 1})", "__name__ is reserved"},
      {R"({"ts": 1, "gpu": 1, "x": "97"})", "no field"},
      {"{}", "no field"},
      {R"({"ts": "soon", "x": 1})", "the time \"soon\""},
      {R"({"ts": true, "x": 1})", "the time \"true\""},
      {R"({"ts": 1e30, "x": 1})", "out of range"},
      {R"({"ts": "03/04/2026", "x": 1})", "day or the month first"},
      {R"({"x": 1, "a": ")" + std::string(2 * kEventBytesMax, 'a') + "\"}", "longer than 4 MiB"},
  };
  for (const auto& [line, reason] : cases) {
    SCOPED_TRACE(line.substr(0, 100));
    const Decoded decoded = Decode(fmt::format("{{\"a\":1}}\n\n{0}\n{{\"b\":2}}\n{0}\n{0}\n{{\"c\":3}}\n{0}", line));
    EXPECT_EQ(decoded.lines, (Lines{"a 1 @777", "b 2 @777", "c 3 @777"}));
    EXPECT_THAT(decoded.report.Summary(), testing::StartsWith("stored 3 events (3 samples) and rejected 4; line 3: "));
    EXPECT_THAT(decoded.report.first_bad_reason, HasSubstr(reason));
  }
}

TEST(JsonEventsTest, ReadsEveryFraming) {
  for (const char* body : {R"([{"a":1},{"b":2}])", R"({"a":1}{"b":2})", "[{\"a\":1}]\n[]\n[{\"b\":2}]",
                           "{\"a\":1},\n{\"b\":2}", "\n [\n  {\n    \"a\": 1\n  },\n  {\n    \"b\": 2\n  }\n]\n",
                           "{\n\"a\": 1\n}\n{\n\"b\":\n 2\n}", "\xef\xbb\xbf{\"a\":1}\r\n\xef\xbb\xbf{\"b\":2}\r"}) {
    EXPECT_EQ(SamplesOf(body), (Lines{"a 1 @777", "b 2 @777"})) << body;
  }
  for (const char* body : {"", " \n", "[]", "[\n]"}) EXPECT_EQ(SamplesOf(body, kJsonEvents), Lines{});
}

TEST(JsonEventsTest, ArraysNameTheLineOfTheBadElement) {
  const Decoded decoded =
      Decode("[\n {\n  \"a\": 1\n },\n {\n  \"b\": {\n  }\n },\n 7, \"x,]\", [1, 2], {\"c\": 3}\n]");
  EXPECT_EQ(decoded.lines, (Lines{"a 1 @777", "c 3 @777"}));
  EXPECT_EQ(decoded.report.rejected_events, 4);
  EXPECT_EQ(decoded.report.first_bad_line, 5);

  EXPECT_EQ(Decode("[{\"a\":1},\n{\"b\":2}").report.Summary(),
            "stored 2 events (2 samples) and rejected 1; line 2: the JSON ends inside the array that starts on line 1");
  EXPECT_FALSE(Decode(std::string(1 << 20, '['), kJsonEvents).report.ok());
}

}  // namespace
}  // namespace kiln::ingest
