#include "ingest/events.h"

#include <absl/strings/str_replace.h>
#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/stat.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <thread>

#include "base/env.h"
#include "base/error.h"
#include "base/time.h"
#include "ingest/testing.h"
#include "model/labels.h"
#include "model/sample.h"

namespace kiln::ingest {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

// Random events in each format, and the samples that they stand for.
struct Corpus {
  Corpus(std::mt19937_64& random, size_t events) {
    const Lines hosts = {"n1",         "a,b;c",       "say \"hi\"", "{[", "}]",
                         "two\nlines", "back\\slash", "Zürich",     "😀", " padded "};
    const char separator = ",;\t|"[random() % 4];
    csv = fmt::format("time{0}host{0}gpu{0}a{0}b\n", separator);
    array = "[";
    for (size_t i = 0; i < events; ++i) {
      const auto time_ms = static_cast<int64_t>(1'700'000'000'000 + random() % 100'000'000'000);
      const std::string time = random() % 2 == 0 ? fmt::to_string(time_ms) : '"' + FormatRfc3339(time_ms) + '"';
      const std::string& host = hosts[random() % hosts.size()];
      const std::string gpu = fmt::to_string(random() >> (random() % 64));
      const double any = FromBits(random());
      const double a = std::isnan(any) ? -0.0 : any;
      const double b = static_cast<double>(random() % 700'000) / 1000;
      const bool has_b = random() % 4 != 0;

      Lines members = {
          "\"time\":" + time, "\"gpu\": " + gpu, fmt::format("\"a\":{}", a),
          has_b ? fmt::format("\"b\" :{}", b) : "\"b\":null",
          "\"host\":\"" + absl::StrReplaceAll(host, {{"\\", "\\\\"}, {"\"", "\\\""}, {"\n", "\\n"}}) + '"'};
      std::ranges::shuffle(members, random);
      lines += fmt::format("{{{},{},{},{},{}}}\n", members[0], members[1], members[2], members[3], members[4]);
      array += fmt::format("{0}\n {{\n  {1},\n  {2},\n  {3}, {4}, {5}\n }}", i == 0 ? "" : ",", members[0], members[1],
                           members[2], members[3], members[4]);
      csv += fmt::format("{1}{0}\"{2}\"{0}{3}{0}{4}{0}{5}\n", separator, time,
                         absl::StrReplaceAll(host, {{"\"", "\"\""}}), gpu, a, has_b ? fmt::to_string(b) : "");

      std::vector<Label> labels = {{"host", host}, {"gpu", gpu}};
      std::string key;
      AppendLabelKey(labels, key);
      samples.push_back(SampleLine("a", key, a, time_ms));
      if (has_b) samples.push_back(SampleLine("b", key, b, time_ms));
    }
    array += "]";
    std::ranges::sort(samples);
  }

  std::string lines, array, csv;
  Lines samples;
};

std::string Widened(std::string_view utf8, int unit_bytes, bool big_endian) {
  std::string out;
  const auto put = [&](uint32_t unit) {
    for (int i = 0; i < unit_bytes; ++i) out += static_cast<char>(unit >> (8 * (big_endian ? unit_bytes - 1 - i : i)));
  };
  for (size_t i = 0; i < utf8.size();) {
    const int length = std::countl_one(static_cast<uint8_t>(utf8[i]));
    uint32_t code = utf8[i++] & (0x7f >> length);
    for (int k = 1; k < length; ++k) code = code << 6 | (utf8[i++] & 0x3f);
    if (code >= 0x10000 && unit_bytes == 2) {
      put(0xd800 + ((code - 0x10000) >> 10));
      code = 0xdc00 + (code & 0x3ff);
    }
    put(code);
  }
  return out;
}

TEST(EventsTest, RandomEventsComeBackInEveryFormatAndEncoding) {
  for (uint64_t seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937_64 random(seed);
    const Corpus corpus(random, seed % 4 == 0 ? 3000 : 1 + random() % 20);
    for (std::string body : {corpus.lines, corpus.array, corpus.csv}) {
      ASSERT_EQ(SamplesOf(body), corpus.samples);
      body =
          (random() % 2 == 0 ? "\ufeff" : "") + absl::StrReplaceAll(body, {{"\n", random() % 2 == 0 ? "\r\n" : "\r"}});
      ASSERT_EQ(SamplesOf(body), corpus.samples);
      body = Widened(body, random() % 3 == 0 ? 4 : 2, random() % 2 == 0);
      ASSERT_EQ(SamplesOf(body), corpus.samples);
      const size_t cut = random() % body.size();
      ASSERT_EQ(SamplesOf(Gzip(body.substr(0, cut)) + Gzip(body.substr(cut))), corpus.samples);
    }
  }
}

TEST(EventsTest, DamagedInputIsReportedOrRefused) {
  std::mt19937_64 random(7);
  size_t refused = 0;
  size_t reported = 0;
  for (int round = 0; round < 4000; ++round) {
    const Corpus corpus(random, 4);
    for (const std::string& body :
         {corpus.lines, corpus.array, corpus.csv, Widened(corpus.csv, 2, false), Gzip(corpus.lines)}) {
      RecordingSink sink;
      try {
        const Report report = DecodeEvents(Mutated(body, random), {}, sink);
        ASSERT_EQ(report.samples, sink.lines.size());
        ASSERT_EQ(report.ok(), report.first_bad_line == 0 && report.first_bad_reason.empty());
        reported += report.ok() ? 0 : 1;
      } catch (const Error& error) {
        ASSERT_EQ(error.kind(), ErrorKind::kBadInput) << error.what();
        ASSERT_EQ(sink.batches, 0);
        ++refused;
      }
    }
  }
  EXPECT_GT(refused, 1000);
  EXPECT_GT(reported, 1000);
}

TEST(EventsTest, DamageToOneJsonLineSparesTheOthers) {
  std::mt19937_64 random(8);
  for (int round = 0; round < 5000; ++round) {
    const Corpus before(random, 2);
    const Corpus after(random, 2);
    const std::string body = before.lines + Mutated(Corpus(random, 1).lines, random) + "\n" + after.lines;
    const Lines stored = Decode(body).lines;
    ASSERT_TRUE(std::ranges::includes(stored, before.samples) && std::ranges::includes(stored, after.samples)) << body;
  }
}

TEST(EventsTest, BatchesAreBoundedAndLinesCountAcrossThem) {
  std::mt19937_64 random(9);
  const Corpus corpus(random, 100'000);
  RecordingSink sink;
  EXPECT_EQ(DecodeEvents(corpus.lines + "oops\n", {}, sink).first_bad_line, 100'001);
  EXPECT_GT(sink.batches, 1);
  EXPECT_LE(sink.largest_batch, kBatchSamples + 1);
  std::ranges::sort(sink.lines);
  EXPECT_TRUE(sink.lines == corpus.samples);
}

TEST(EventsTest, BadOrOversizedGzipStoresNothing) {
  std::mt19937_64 random(10);
  const std::string text = Corpus(random, 2000).lines;
  std::string body = Gzip(text);
  RecordingSink sink;
  EXPECT_THAT([&] { DecodeEvents(body, {}, sink, text.size() - 1); },
              testing::Throws<Error>(testing::Property(&Error::kind, ErrorKind::kLimitExceeded)));
  EXPECT_EQ(sink.batches, 0);
  EXPECT_EQ(DecodeEvents(body, {}, sink, text.size()).events, 2000);
  EXPECT_EQ(RefusalOf(body.substr(0, body.size() - 1)), "the gzip data is cut short");
  body[body.size() - 6] ^= 1;
  EXPECT_THAT(RefusalOf(body), HasSubstr("the gzip data is damaged"));
}

TEST(EventsTest, ReadsFilesAndPipes) {
  std::mt19937_64 random(11);
  const Corpus corpus(random, 3000);
  const TemporaryDirectory directory;
  const auto samples_in = [&](const char* name) {
    RecordingSink sink;
    DecodeEventFile(directory.path() / name, {}, sink);
    std::ranges::sort(sink.lines);
    return sink.lines;
  };
  std::ofstream(directory.path() / "file") << Gzip(corpus.array);
  EXPECT_EQ(samples_in("file"), corpus.samples);

  ASSERT_EQ(mkfifo((directory.path() / "pipe").c_str(), 0600), 0);
  const std::jthread writer([&] { std::ofstream(directory.path() / "pipe") << corpus.csv; });
  EXPECT_EQ(samples_in("pipe"), corpus.samples);

  EXPECT_THAT([&] { samples_in("absent"); }, ThrowsMessage<Error>(HasSubstr("absent: No such file")));
  EXPECT_THAT([&] { samples_in("."); }, ThrowsMessage<Error>(HasSubstr("Is a directory")));
}

TEST(EventsTest, TellsFormatsApart) {
  EXPECT_EQ(EventFormatOf("Application/JSON; charset=utf-8"), EventFormat::kJson);
  EXPECT_EQ(EventFormatOf("application/x-ndjson"), EventFormat::kJson);
  EXPECT_EQ(EventFormatOf("text/csv;header=present"), EventFormat::kCsv);
  EXPECT_EQ(EventFormatOf("application/x-www-form-urlencoded"), EventFormat::kDetect);
  EXPECT_EQ(EventFormatOf("application/xml"), std::nullopt);

  EXPECT_EQ(Decode("l\":5}\n{\"x\":1}\n").lines, Lines{"x 1 @777"});
  EXPECT_EQ(Decode("// exported\n[\n {\n  \"x\": 1\n }\n]").lines, Lines{"x 1 @777"});
  EXPECT_EQ(SamplesOf("id,x\n{1f},2\n"), Lines{R"(x{id="{1f}"} 2 @777)"});
  EXPECT_EQ(SamplesOf("[run 1]\nts,x\n1,2\n"), Lines{"x 2 @1000"});
  EXPECT_THAT(RefusalOf("{\"x\":1}", {.format = EventFormat::kCsv}), HasSubstr("is JSON"));
  EXPECT_THAT(RefusalOf("PK\x03\x04...."), HasSubstr("Excel workbook"));
  EXPECT_THAT(RefusalOf(std::string("\177ELF\2\1\1\0", 8)), HasSubstr("not text"));
}

}  // namespace
}  // namespace kiln::ingest
