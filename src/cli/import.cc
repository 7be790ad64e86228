#include <absl/strings/numbers.h>
#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <iterator>
#include <thread>

#include "base/error.h"
#include "base/escapes.h"
#include "base/log.h"
#include "base/time.h"
#include "cli/answer.h"
#include "cli/client_flags.h"
#include "cli/command.h"
#include "cli/common_flags.h"
#include "cli/data_source.h"
#include "cli/event_files.h"
#include "cli/import_prometheus.h"
#include "cli/terminal.h"
#include "ingest/constant_labels.h"
#include "ingest/remote_write_sink.h"
#include "server/http_client.h"
#include "storage/bulk_sink.h"

namespace kiln::cli {
namespace {

// How long one request is tried again, while the server is overloaded or restarts.
constexpr double kImportPatienceSeconds = 120;
constexpr int kImportPauseSecondsMax = 30;

// Where an import goes.
class Destination {
 public:
  virtual ~Destination() = default;
  virtual Sink& sink() = 0;
  // Whether a write is durable when it returns, and not only after Finish.
  virtual bool stores_at_once() const = 0;
  // Says, where that is known, how many samples were there already, or what was refused.
  virtual std::string Finish() = 0;
  virtual bool took_all() const { return true; }
};

// Samples are decoded here and sent as remote write, so files may have any size, and mean the same as with --data.
class ServerDestination : public Destination {
 public:
  explicit ServerDestination(const Arguments& arguments)
      : client_(ConnectToUrl(arguments)), sink_([this](std::string_view body) { Send(body); }) {}

  Sink& sink() override { return sink_; }
  bool stores_at_once() const override { return true; }
  std::string Finish() override {
    if (took_all()) return {};
    return fmt::format("the server stored only a part of {}; of the first it said: {}",
                       Plural(cut_requests_, "request"), EscapeControls(first_cut_));
  }
  bool took_all() const override { return cut_requests_ == 0; }

 private:
  void Send(std::string_view body) {
    for (const Stopwatch stopwatch;;) {
      const bool is_patient = stopwatch.Seconds() < kImportPatienceSeconds;
      int pause_seconds = 1;
      if (const std::optional<server::Response> reply = Post(body, is_patient && has_answered_)) {
        has_answered_ = true;
        if (reply->status / 100 == 2) return;
        // A limit has kept some samples out, which is no reason to hold back the others.
        if (reply->status == 400 && reply->body.find(R"("rejectedEvents":)") != std::string::npos) {
          if (cut_requests_++ == 0) first_cut_ = FailureOf(*reply);
          return;
        }
        const auto wait = std::ranges::find(reply->headers, "retry-after", &server::Fields::value_type::first);
        if (!is_patient || (reply->status != 503 && reply->status != 429)) {
          throw Error(ErrorKind::kUnavailable, FailureOf(*reply));
        }
        if (wait != reply->headers.end() && !absl::SimpleAtoi(wait->second, &pause_seconds)) pause_seconds = 1;
      }
      std::this_thread::sleep_for(std::chrono::seconds(std::clamp(pause_seconds, 1, kImportPauseSecondsMax)));
    }
  }

  // Empty if no answer comes, and that `may_fail`.
  std::optional<server::Response> Post(std::string_view body, bool may_fail) try {
    return client_->Post("/api/v1/write", body,
                         {{"Content-Type", "application/x-protobuf"},
                          {"Content-Encoding", "snappy"},
                          {"X-Prometheus-Remote-Write-Version", "0.1.0"}});
  } catch (const Error&) {
    if (!may_fail) throw;
    return std::nullopt;
  }

  std::unique_ptr<server::HttpClient> client_;
  ingest::RemoteWriteSink sink_;
  bool has_answered_ = false;
  uint64_t cut_requests_ = 0;
  std::string first_cut_;
};

class FolderDestination : public Destination {
 public:
  explicit FolderDestination(const Arguments& arguments) : store_(Open(arguments)), sink_(*store_) {}

  Sink& sink() override { return sink_; }
  bool stores_at_once() const override { return false; }
  std::string Finish() override {
    sink_.Finish();
    const storage::Status after = store_->status();
    const uint64_t repeated = after.repeated_samples_total - before_.repeated_samples_total;
    const uint64_t differing = after.conflicting_samples_total - before_.conflicting_samples_total;
    if (repeated == 0) return {};
    return fmt::format("there already: {}{}", Plural(repeated, "sample"),
                       differing == 0 ? "" : fmt::format(", {} with another value, where the first stays", differing));
  }

 private:
  static std::unique_ptr<storage::Store> Open(const Arguments& arguments) {
    storage::Options options = StoreOptionsOf(arguments);
    options.spills = false;  // Only the server knows its tiers' limits.
    options.warm_bytes = 0;  // Or memory would grow with the import.
    return OpenUnlessServed(options);
  }

  std::unique_ptr<storage::Store> store_;
  const storage::Status before_ = store_->status();  // Replaying the log counts too.
  storage::BulkSink sink_;
};

std::unique_ptr<Destination> OpenDestination(const Arguments& arguments) {
  if (arguments.Text("url")) return std::make_unique<ServerDestination>(arguments);
  return std::make_unique<FolderDestination>(arguments);
}

// Makes the import durable, and prints its summary.
void FinishImport(const ImportTotals& totals, Destination& destination, const Stopwatch& stopwatch) {
  const std::string repeats = destination.Finish();
  std::string summary = fmt::format("imported {} ({}) in {:.2f} s", Plural(totals.events, "event"),
                                    Plural(totals.tally.samples(), "sample"), stopwatch.Seconds());
  if (totals.rejected_events > 0) summary += fmt::format("; events rejected: {}", totals.rejected_events);
  if (totals.unread_files > 0) summary += fmt::format("; files not read: {}", totals.unread_files);
  summary += '\n';
  for (const std::string& source : totals.sources) summary += fmt::format("  {}\n", EscapeControls(source));
  if (totals.sources.size() > 1) summary += fmt::format("  in all: {}\n", totals.tally.Extent());
  if (!repeats.empty()) summary += fmt::format("  {}\n", repeats);
  PrintResult(summary);
}

int ImportFiles(const Arguments& arguments) {
  for (const char* flag : {"match", "start", "end"}) {
    if (arguments.Text(flag)) throw UsageError(fmt::format("--{} goes with --from-prometheus", flag));
  }
  const ingest::EventOptions options = EventOptionsOf(arguments);
  CheckAnyReadable(arguments.operands);
  const Stopwatch stopwatch;
  const std::unique_ptr<Destination> destination = OpenDestination(arguments);
  const ImportTotals totals = ReadEventFiles(arguments.operands, options, destination->sink());
  FinishImport(totals, *destination, stopwatch);
  return totals.ok() && destination->took_all() ? kExitDone : kExitFailed;
}

int ImportFromPrometheus(const Arguments& arguments) {
  const ingest::EventOptions options = EventOptionsOf(arguments);
  const Stopwatch stopwatch;
  PrometheusImport import(arguments);
  const std::unique_ptr<Destination> destination = OpenDestination(arguments);
  ImportTotals totals;
  try {
    ingest::ConstantLabelSink labelled(options.constant_labels, destination->sink());
    totals = import.Run(labelled);
    FinishImport(totals, *destination, stopwatch);
  } catch (const Error& error) {
    throw Error(error.kind(),
                fmt::format("{}\n{}", error.what(),
                            destination->stores_at_once() ? import.HowToResume()
                                                          : "running the same command again does no harm"));
  }
  if (!import.failure().empty()) PrintMessage(fmt::format("{}\n{}", import.failure(), import.HowToResume()));
  return totals.ok() && destination->took_all() && import.failure().empty() ? kExitDone : kExitFailed;
}

int Import(const Arguments& arguments) {
  QuietLog();
  const bool from_prometheus = arguments.Text("from-prometheus").has_value();
  if (from_prometheus != arguments.operands.empty())
    throw UsageError("kiln import needs either FILE or --from-prometheus");
  if (!arguments.Text("url") && !arguments.Text("data")) throw UsageError("kiln import needs --url or --data");
  return from_prometheus ? ImportFromPrometheus(arguments) : ImportFiles(arguments);
}

}  // namespace

Command ImportCommand() {
  Command command = {
      .name = "import",
      .summary = "Load files, or a Prometheus's history, into a server or a data folder",
      .details =
          "A FILE is known by its content, gzipped or not: a log of nvidia-smi, dcgmi or amd-smi, Prometheus or\n"
          "OpenMetrics text, CSV, JSON, Parquet or Arrow. - is standard input.\n"
          "A TIME is RFC 3339, epoch seconds, or a duration before now such as -2h.",
      .operands = {.name = "FILE", .repeated = true},
      .flags =
          {
              {"url", "URL", "A running server, such as http://127.0.0.1:9490", "", {"data"}},
              {"data", "DIR", "A data folder that no server has open; it is created if need be"},
              MovedColdFlag(),
              ThreadsFlag(),
              PartitionsFlag(),
          },
      .run = Import,
  };
  std::ranges::move(ClientFlags(), std::back_inserter(command.flags));
  std::ranges::move(FileFlags(), std::back_inserter(command.flags));
  std::ranges::move(PrometheusFlags(), std::back_inserter(command.flags));
  return command;
}

}  // namespace kiln::cli
