#include <fmt/format.h>

#include "base/error.h"
#include "base/log.h"
#include "base/time.h"
#include "cli/answer.h"
#include "cli/command.h"
#include "cli/common_flags.h"
#include "cli/data_source.h"
#include "cli/event_files.h"
#include "cli/terminal.h"
#include "ingest/remote_write_sink.h"
#include "server/http_client.h"
#include "storage/bulk_sink.h"

namespace kiln::cli {
namespace {

// Files are decoded here and sent as remote write, so they may have any size, and mean the same as with --data.
FileTotals ImportToServer(const Arguments& arguments) {
  const std::unique_ptr<server::HttpClient> client = ConnectToUrl(arguments);
  ingest::RemoteWriteSink sink([&](std::string_view body) {
    const server::Response reply = client->Post("/api/v1/write", body,
                                                {{"Content-Type", "application/x-protobuf"},
                                                 {"Content-Encoding", "snappy"},
                                                 {"X-Prometheus-Remote-Write-Version", "0.1.0"}});
    if (reply.status / 100 != 2) throw Error(ErrorKind::kUnavailable, FailureOf(reply));
  });
  return ReadEventFiles(arguments.operands, arguments.List("labels"), sink);
}

FileTotals ImportToFolder(const Arguments& arguments) {
  storage::Options options = StoreOptionsOf(arguments);
  options.spills = false;  // Only the server knows its tiers' limits.
  const std::unique_ptr<storage::Store> store = OpenUnlessServed(options);
  storage::BulkSink sink(*store);
  const FileTotals totals = ReadEventFiles(arguments.operands, arguments.List("labels"), sink);
  sink.Finish();
  return totals;
}

int Import(const Arguments& arguments) {
  QuietLog();
  if (!arguments.Text("url") && !arguments.Text("data")) throw UsageError("kiln import needs --url or --data");
  CheckReadable(arguments.operands);
  const Stopwatch stopwatch;
  const FileTotals totals = arguments.Text("url") ? ImportToServer(arguments) : ImportToFolder(arguments);

  std::string summary =
      fmt::format("imported {} events ({} samples) in {:.2f} s", totals.events, totals.samples, stopwatch.Seconds());
  if (totals.rejected_events > 0) summary += fmt::format("; events rejected: {}", totals.rejected_events);
  if (totals.unread_files > 0) summary += fmt::format("; files not read: {}", totals.unread_files);
  PrintResult(summary + '\n');
  return totals.ok() ? kExitDone : kExitFailed;
}

}  // namespace

Command ImportCommand() {
  return {
      .name = "import",
      .summary = "Load files of events into a server or a data folder",
      .details = "A FILE is CSV, JSON Lines or a JSON array, gzipped or not; - is standard input.",
      .operands = {.name = "FILE", .required = true, .repeated = true},
      .flags =
          {
              {"url", "URL", "A running server, such as http://127.0.0.1:9490", "", {"data"}},
              {"data", "DIR", "A data folder that no server has open; it is created if need be"},
              MovedColdFlag(),
              LabelsFlag(),
              ThreadsFlag(),
              PartitionsFlag(),
          },
      .run = Import,
  };
}

}  // namespace kiln::cli
