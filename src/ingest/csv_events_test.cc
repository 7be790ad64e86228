#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "ingest/testing.h"

namespace kiln::ingest {
namespace {

using testing::Contains;
using testing::HasSubstr;

// A file with a time column and one more, a row for each cell.
std::string Column(std::string_view name, const Lines& cells, char separator = ',') {
  std::string csv = fmt::format("ts{0}{1}{0}x\n", separator, name);
  for (size_t i = 0; i < cells.size(); ++i) csv += fmt::format("{1}{0}\"{2}\"{0}\n", separator, i + 1, cells[i]);
  return csv;
}

TEST(CsvEventsTest, FilesAsPeopleSaveThemGiveTheSameSamples) {
  const Lines expected = {R"(power{gpu="0", host="a"} 612.5 @1798192800000)",
                          R"(power{gpu="1", host="b"} 1070.25 @1798192801000)"};
  for (const char* body : {
           "ts,host,gpu,power\n1798192800,a,0,612.5\n1798192801,b,1,1070.25",
           "\xef\xbb\xbfTimestamp,host,gpu,power\r\n1798192800,a,0,612.5\r\n1798192801,b,1,1070.25\r\n",
           "ts\thost\tgpu\tpower\r1798192800\ta\t0\t612.5\r1798192801\tb\t1\t1070.25\r",
           "ts | host | gpu | power\n1798192800 | a | 0 | 612.5\n1798192801 | b | 1 | 1070.25\n",
           "sep=;\nts;host;gpu;power\n1798192800;a;0;612,5\n1798192801;b;1;1.070,25\n",
           "TIME;host;gpu;power\n1798192800,0;a;0,0;612,50\n1.798.192.801;b;1,0;1 070,25\n",
           R"("ts","host","gpu","power"
"1798192800", "a" ,="0"," 612.5"
"1,798,192,801",b,1,"1,070.25")",
           "\n\nts,host,gpu,power,,\n,,,,,\n1798192800,a,0.0,612.5,,\n  \n1798192801,b,1.0,1070.25\n",
           "ts,host,gpu,power\n1798192800,a,0,612.5\n\ufeffts,host,gpu,power\n# again\n1798192801,b,1,1070.25\n",
           "Power report; all, \"raw\n\nRows,2\nts,host,gpu,power\n1798192800,a,0,612.5\n1798192801,b,1,1070.25\n",
           "Report,,,\nTime,2026-12-25,,\nts,host,gpu,power\n1798192800,a,0,612.5\n1798192801,b,1,1070.25\n",
           "# ts,host,gpu,power\n1.7981928000e+09,a,0,6.125e+02\n1.7981928010e+09,b,1,1.07025e+03\n",
           ",ts,host,gpu,power\n0,1798192800,a,0,612.5 W\n1,1798192801,b,1,1070.25 W\n",
           ",host,gpu,power\n2026-12-25 10:00:00,a,0,612.5\n2026-12-25 10:00:01,b,1,1070.25\n",
           "Date,Time,host,gpu,power\n12/25/2026,10:00:00 AM,a,0,612.5\n12/25/2026,10:00:01 AM,b,1,1070.25\n",
           "datetime,host,gpu,power\n25.12.2026 10:00,a,0,612.5\n25.12.2026 10:00:01,b,1,1070.25\n",
           "ts,time,host,gpu,power\n2026-12-25 10:00,1798192800,a,0,612.5\n2026-12-25 10:00,1798192801,b,1,1070.25\n",
       }) {
    EXPECT_EQ(SamplesOf(body), expected) << body;
  }
}

TEST(CsvEventsTest, QuotesKeepText) {
  EXPECT_EQ(SamplesOf("ts,note,x\n1,\"a,\"\"b\"\"\r\n c \",1\n2,5\" disk,2\n"),
            (Lines{R"(x{note="5\" disk"} 2 @2000)", R"(x{note="a,\"b\"\n c "} 1 @1000)"}));
}

TEST(CsvEventsTest, MissingValuesAreNoSample) {
  EXPECT_EQ(SamplesOf(Column(
                "v", {"N/A", "[N/A]", "", "[Not Supported]", "null", "#N/A", "-", "5", "NaN", "-Inf", "TRUE", "-0"})),
            (Lines{"v -0 @12000", "v -inf @10000", "v 1 @11000", "v 5 @8000", "v nan @9000"}));
  EXPECT_EQ(SamplesOf("ts,fan,x\n1,[N/A],2\n"), Lines{"x 2 @1000"});
  EXPECT_EQ(SamplesOf("ts,region,x\n1,NA,2\n"), Lines{R"(x{region="NA"} 2 @1000)"});
}

TEST(CsvEventsTest, ATypoCostsItsRowWhereverItStands) {
  for (size_t bad = 0; bad < 3; ++bad) {
    Lines cells = {"1", "2", "3"};
    cells[bad] = "9o";
    const Decoded decoded = Decode(Column("util", cells));
    EXPECT_EQ(decoded.lines.size(), 2);
    EXPECT_THAT(decoded.lines, testing::Each(testing::StartsWith("util ")));
    EXPECT_EQ(decoded.report.first_bad_line, bad + 2);
    EXPECT_THAT(decoded.report.first_bad_reason,
                HasSubstr("\"9o\" is not a number like the others in column \"util\""));
  }
  EXPECT_EQ(Decode(Column("memory", {"5 MiB", "1 GiB", "7 MiB"})).report.first_bad_line, 3);
}

TEST(CsvEventsTest, NamesThatLookLikeNumbersStayLabels) {
  EXPECT_EQ(SamplesOf("ts,Hostname,x\n1,1234,1\n1,1e5,2\n1,n1,3\n"),
            (Lines{R"(x{Hostname="1234"} 1 @1000)", R"(x{Hostname="1e5"} 2 @1000)", R"(x{Hostname="n1"} 3 @1000)"}));
  EXPECT_THAT(SamplesOf("ts,box,x\n1,1e5,1\n1,a,2\n1,b,3\n"), Contains(R"(x{box="1e5"} 1 @1000)"));
  EXPECT_EQ(
      SamplesOf("ts,GPU,job_id,v,ip,size,x\n1,007,18446744073709551617,1.10,192.168.100.200,80GB,1\n",
                {.labels = {"v"}}),
      Lines{R"(x{GPU="007", ip="192.168.100.200", job_id="18446744073709551617", size="80GB", v="1.10"} 1 @1000)"});
}

TEST(CsvEventsTest, AColumnIsJudgedByTheWholeFile) {
  std::string csv = "ts,host,late,x\n";
  const size_t rows = kBatchSamples + 10;
  for (size_t i = 0; i < rows; ++i) csv += fmt::format("{},1234,,1\n", i);
  const Lines lines = SamplesOf(csv + "5,n1,2.5,1\n");
  EXPECT_EQ(lines.size(), rows + 2);
  EXPECT_EQ(lines[0], R"(late{host="n1"} 2.5 @5000)");
  EXPECT_EQ(lines[1], R"(x{host="1234"} 1 @0)");
}

TEST(CsvEventsTest, OtherCellsSettleWhatOneLeavesOpen) {
  EXPECT_EQ(SamplesOf(Column("v", {"1,234", "0,5"}, ';')), (Lines{"v 0.5 @2000", "v 1.234 @1000"}));
  EXPECT_EQ(SamplesOf(Column("v", {"1,234", "0.5"})), (Lines{"v 0.5 @2000", "v 1234 @1000"}));
  EXPECT_EQ(SamplesOf(Column("v", {"1.234"}, ';')), Lines{"v 1.234 @1000"});
  EXPECT_EQ(SamplesOf("ts;a;b;c\n1;129,336;0,5;1.980\n"), (Lines{"a 129.336 @1000", "b 0.5 @1000", "c 1980 @1000"}));
  EXPECT_EQ(SamplesOf("ts,x\n02/01/1970,1\n13/01/1970,2\n"), (Lines{"x 1 @86400000", "x 2 @1036800000"}));
  EXPECT_EQ(SamplesOf("ts,x\n01/02/1970,1\n01/13/1970,2\n"), (Lines{"x 1 @86400000", "x 2 @1036800000"}));
}

TEST(CsvEventsTest, NotesItsChoices) {
  EXPECT_EQ(
      Decode("Title\nts,a,b,c,d\n1,5%,6 W,N/A,\"0,5\"\n", {.labels = {"rak"}}).report.notes,
      (Lines{"line 2 is the header; the text above it is not stored",
             R"(listed as labels, but not in the header: "rak")",
             R"(columns stored as numbers, without their units: "a", "b")", R"(columns read with a decimal comma: "d")",
             R"(columns that hold only marks for missing values: "c")"}));
}

TEST(CsvEventsTest, ASnapshotNeedsNoTime) {
  EXPECT_EQ(SamplesOf("bus,x\n00000000:19:00.0,1\n"), Lines{R"(x{bus="00000000:19:00.0"} 1 @777)"});
  EXPECT_EQ(SamplesOf("Snapshot\ngpu,util\n0,5\n1,6\n"), (Lines{R"(util{gpu="0"} 5 @777)", R"(util{gpu="1"} 6 @777)"}));
  EXPECT_EQ(SamplesOf("util\n5\n"), Lines{"util 5 @777"});
  EXPECT_EQ(SamplesOf("ts,0,1\n1,5,6\n"), (Lines{R"({"0"} 5 @1000)", R"({"1"} 6 @1000)"}));
  for (const char* body : {"", "\n\n", "ts,gpu,util\n"}) EXPECT_EQ(SamplesOf(body), Lines{});
}

TEST(CsvEventsTest, RefusesWhatItWouldHaveToGuess) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"t,gpu,util\n1,0,5\n2,0,6\n", "line 3 has the same labels as an earlier row"},
      {"when,util\n2026-12-25T10:00:00Z,5\n", "but column \"when\" has \"2026-12-25T10:00:00Z\" on line 2"},
      {"ts,x\n03/04/2026 10:00,1\n", "line 2: the time \"03/04/2026 10:00\" may have the day or the month first"},
      {"ts,x\n13/04/2026,1\n04/14/2026,1\n", "on line 3 has the month first"},
      {Column("v", {"1,234"}, ';'), "\"1,234\" on line 2, whose comma may mark decimals or thousands"},
      {"ts,gpus,x\n1,\"0,1\",0.5\n", "while other columns have decimal points"},
      {Column("v", {"1", "2", "3", "off", "off", "off", "off"}), "column \"v\" has 3 numbers"},
      {Column("v", {"1", "oops", "2", "bad"}), "2 other cells, such as \"oops\" on line 3"},
      {"clock,util\n10:00:01,5\n10:00:02,6\n", "but column \"clock\""},
      {"when,util\n12/25/26 9:05,5\n12/25/26 9:06,6\n", "but column \"when\""},
      {"ts,a,a\n1,2,3\n", "two columns are named \"a\""},
      {"ts,,a\n1,2,3\n", "column 2 has no name"},
      {"ts,__name__,a\n1,b,3\n", "__name__ is reserved"},
      {"ts,\xb0,a\n1,2,3\n", "save the file as UTF-8"},
      {"1798192800,a,5\n1798192801,a,6\n", "line 1: the CSV has no header"},
      {"1,a,5\nts,host,x\n2,a,6\n", "line 1: the CSV has no header"},
      {"ts,a,b\n1,2,3\nts,b,a\n2,3,2\n", "line 3 is a header that differs"},
      {"ts,host\n1,a\n", "no column of the CSV holds numbers"},
      {"ts x\n1 2\n", "no column of the CSV holds numbers"},
      {"hello", "no column of the CSV holds numbers"},
  };
  for (const auto& [body, message] : cases) EXPECT_THAT(RefusalOf(body), HasSubstr(message)) << body;
}

TEST(CsvEventsTest, ABadRowCostsOnlyItself) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"2,a", "the row has 2 cells, but the header on line 1 has 3"},
      {"2,a,5,6", "the row has 4 cells"},
      {"2,\"a,5", "quote is not closed"},
      {"2,\"a\"b\",5", "not doubled"},
      {",a,5", "the time is empty"},
      {"Total,all,many", "the time \"Total\""},
      {"1.79819E+12,a,5", "lost its digits"},
      {"2,Z\xfcrich,5", "save the file as UTF-8"},
      {"2," + std::string(2 * kEventBytesMax, 'a') + ",5", "longer than 4 MiB"},
  };
  for (const auto& [row, reason] : cases) {
    SCOPED_TRACE(row.substr(0, 100));
    const Decoded decoded = Decode(fmt::format("ts,host,x\n1,\"a\nb\",1\n{0}\n3,\"c\",3\n{0}", row));
    EXPECT_EQ(decoded.lines, (Lines{R"(x{host="a\nb"} 1 @1000)", R"(x{host="c"} 3 @3000)"}));
    EXPECT_THAT(decoded.report.Summary(), HasSubstr("rejected 2; line 4: "));
    EXPECT_THAT(decoded.report.first_bad_reason, HasSubstr(reason));
  }
}

TEST(CsvEventsTest, ReadsTheRecordingOfAnH200) {
  RecordingSink sink;
  const Report report = DecodeEventFile("examples/h200_workloads.csv", {}, sink);
  EXPECT_EQ(report.Summary(), "stored 986 events (20706 samples)");
  EXPECT_THAT(report.notes, testing::IsEmpty());
  EXPECT_EQ(sink.lines.at(2),
            R"(DCGM_FI_DEV_POWER_USAGE{Hostname="node-1", gpu="0", modelName="NVIDIA H200"} 129.336 @1798189505800)");
}

}  // namespace
}  // namespace kiln::ingest
