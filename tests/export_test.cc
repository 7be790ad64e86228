// `kiln export`, from each source to each place.
#include <fmt/format.h>
#include <gmock/gmock.h>
#include <sys/stat.h>

#include <csignal>
#include <future>

#include "base/error.h"
#include "columnar/testing.h"
#include "harness.h"
#include "server/http_server.h"

namespace kiln::end_to_end {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class ExportCommandTest : public testing::Test {
 protected:
  std::string Path(std::string_view name) const { return directory.path() / name; }
  Words Files() const { return Env::System().List(directory.path()); }

  const TemporaryDirectory directory;
  const std::string events = WriteFile(Path("events.csv"),
                                       "ts,day,GPU,gpu,v,w\n"
                                       "1000,mon,a,0,1,7\n"
                                       "1060,mon,a,0,2.5,8\n"
                                       "1060,tue,b,1,0.25,9\n");
};

TEST_F(ExportCommandTest, AllSourcesGiveTheSameBytes) {
  Server server;
  ASSERT_EQ(RunKiln({"import", events, "--url", server.url()}).status, 0);
  ASSERT_EQ(RunKiln({"import", events, "--data", Path("data")}).status, 0);
  for (const std::string format : {"csv", "parquet", "arrow"}) {
    const std::string output = Path("out." + format);
    const std::string expected = RunKiln({"export", "--file", events, "--format", format}).output;
    for (const std::string& source : {"--url=" + server.url(), "--data=" + Path("data"), "--file=" + events}) {
      WriteFile(output, "older");
      const Outcome outcome = RunKiln({"export", source, "--output", output});
      EXPECT_EQ(outcome.status, 0) << outcome.errors;
      EXPECT_EQ(outcome.output, "");
      EXPECT_EQ(ReadFile(output), expected) << source;
    }
  }
  EXPECT_EQ(columnar::ReadParquetFile(ReadFile(Path("out.parquet"))).rows.size(), 6);
  EXPECT_EQ(columnar::ReadArrowFile(ReadFile(Path("out.arrow"))).rows.size(), 6);
  EXPECT_THAT(Files(), ElementsAre("data", "events.csv", "out.arrow", "out.csv", "out.parquet"));

  EXPECT_EQ(
      RunKiln({"export", "v", "w{gpu='1'}", "--url", server.url(), "--start", "1000.001", "--end", "1060"}).output,
      "timestamp,value,__name__,__label_%47%50%55,__label_day,gpu\n"
      "1970-01-01T00:17:40.000Z,2.5,v,a,mon,0\n"
      "1970-01-01T00:17:40.000Z,0.25,v,b,tue,1\n"
      "1970-01-01T00:17:40.000Z,9,w,b,tue,1\n");
}

TEST_F(ExportCommandTest, DuckDbReadsIt) {
  KILN_NEEDS_PEERS("duckdb");
  for (const std::string& output : {Path("out.parquet"), Path("out.csv")}) {
    ASSERT_EQ(RunKiln({"export", "--file", events, "--output", output}).status, 0);
    ChildProcess duckdb(
        {PeerProgram("duckdb"), "-csv", "-noheader", "-c",
         fmt::format("SET autoinstall_known_extensions = false;"
                     "SELECT __name__, __label_day, gpu, sum(value), max(epoch_ms(timestamp)) FROM '{}' "
                     "GROUP BY ALL ORDER BY ALL",
                     output)});
    EXPECT_EQ(duckdb.Wait(), 0) << duckdb.Errors();
    EXPECT_EQ(duckdb.Output(),
              "v,mon,0,3.5,1060000\nv,tue,1,0.25,1060000\nw,mon,0,15.0,1060000\nw,tue,1,9.0,1060000\n");
  }
}

TEST_F(ExportCommandTest, AFileIsReplacedOnlyByAWholeOne) {
  const std::string output = WriteFile(Path("out.csv"), "older");
  std::promise<void> stalled;
  std::promise<void> killed;
  const server::HttpServer faulty({.port = 0}, [&](const server::Request& request) -> server::Response {
    if (request.path.starts_with("/page")) return {200, "text/html", "<p>Welcome"};
    return {.content_type = "text/csv; charset=utf-8", .stream = [&](const server::BodyOutput& send) {
              send("timestamp,value,__name__\n");
              if (request.path.starts_with("/stall")) {
                stalled.set_value();
                killed.get_future().wait();
              }
              throw Error(ErrorKind::kUnavailable, "the bucket is down");
            }};
  });
  const std::string url = faulty.address().ToString();
  for (const auto& [path, cause] : {std::pair("", "broke off"), {"/page", "not an export"}}) {
    const Outcome outcome = RunKiln({"export", "--url", url + path, "--output", output});
    EXPECT_EQ(outcome.status, 1);
    EXPECT_THAT(outcome.errors, HasSubstr(cause));
  }
  ChildProcess kiln(KilnCommand({"export", "--url", url + "/stall", "--output", output}));
  EXPECT_EQ(stalled.get_future().wait_for(std::chrono::minutes(2)), std::future_status::ready);
  kiln.Signal(SIGKILL);
  kiln.Wait();
  killed.set_value();
  EXPECT_EQ(ReadFile(output), "older");

  ASSERT_EQ(chmod(output.c_str(), 0600), 0);
  std::filesystem::create_symlink(output, Path("link.csv"));
  EXPECT_EQ(RunKiln({"export", "--file", events, "--output", Path("link.csv")}).status, 0);
  EXPECT_THAT(ReadFile(output), HasSubstr("2.5"));
  EXPECT_EQ(std::filesystem::status(output).permissions(), std::filesystem::perms(0600));
}

TEST_F(ExportCommandTest, FailuresNameTheirCause) {
  const auto expect = [&](Words words, int status, const std::string& cause) {
    words.insert(words.begin(), {"export", "--file", events});
    const Outcome outcome = RunKiln(words);
    EXPECT_EQ(outcome.status, status) << cause;
    EXPECT_EQ(outcome.output, "");
    EXPECT_THAT(outcome.errors, HasSubstr(cause));
  };
  expect({"--output", Path("out.xlsx")}, 2, "--format");
  expect({"--output", events}, 2, "would replace --file");
  expect({"--start", "2", "--end", "1"}, 2, "--end is before --start");
  expect({"v{gpu=}", "--output", Path("out.csv")}, 1, "\n  v{gpu=}\n        ^");
  expect({"--output", Path("absent/out.csv")}, 1, "absent/out.csv: No such file");
  expect({"--output", "/dev/full", "--format", "parquet"}, 1, "No space left");
  EXPECT_THAT(Files(), ElementsAre("events.csv"));
}

}  // namespace
}  // namespace kiln::end_to_end
