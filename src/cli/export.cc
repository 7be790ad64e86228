#include <absl/strings/ascii.h>
#include <absl/strings/strip.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <iterator>
#include <optional>

#include "base/env.h"
#include "base/error.h"
#include "base/log.h"
#include "base/time.h"
#include "cli/answer.h"
#include "cli/answer_format.h"
#include "cli/client_flags.h"
#include "cli/command.h"
#include "cli/common_flags.h"
#include "cli/data_source.h"
#include "cli/event_files.h"
#include "cli/output_file.h"
#include "cli/terminal.h"
#include "columnar/sample_writer.h"
#include "promql/engine.h"

namespace kiln::cli {
namespace {

// Empty for standard output.
std::optional<std::filesystem::path> OutputPathOf(const Arguments& arguments) {
  const std::optional<std::string> path = arguments.Text("output");
  if (!path || path == "-" || path == "/dev/stdout") return std::nullopt;
  if (std::error_code absent; std::filesystem::equivalent(*path, arguments.Text("file").value_or(""), absent)) {
    throw UsageError("--output would replace --file");
  }
  return path;
}

const columnar::FileFormat& FileFormatOf(const Arguments& arguments, const std::optional<std::filesystem::path>& path) {
  const std::string extension = path ? absl::AsciiStrToLower(path->extension().string()) : ".csv";
  const columnar::FileFormat* format = columnar::FindFileFormat(
      arguments.Choice("format", {"parquet", "csv", "arrow"}).value_or(std::string(absl::StripPrefix(extension, "."))));
  if (format == nullptr) throw UsageError("give --format, or an --output that ends in .parquet, .csv or .arrow");
  if (!path && format->name != "csv" && isatty(STDOUT_FILENO) != 0) {
    throw UsageError(fmt::format("{} is not for a terminal; give --output", format->name));
  }
  return *format;
}

server::Fields ExportParameters(const Arguments& arguments, const columnar::FileFormat& format) {
  server::Fields parameters = {{"format", std::string(format.name)}};
  const int64_t now_ms = Env::System().NowMs();
  const std::optional<int64_t> start_ms = arguments.Time("start", now_ms);
  const std::optional<int64_t> end_ms = arguments.Time("end", now_ms);
  if (end_ms && end_ms < start_ms) throw UsageError("--end is before --start");
  if (start_ms) parameters.emplace_back("start", fmt::format("{:.3f}", kiln::Seconds(*start_ms)));
  if (end_ms) parameters.emplace_back("end", fmt::format("{:.3f}", kiln::Seconds(*end_ms)));
  for (const std::string& selector : arguments.operands) {
    try {
      promql::ParseSelector(selector);
    } catch (const Error& error) {
      throw Error(error.kind(), PointAtError(error.what(), selector));
    }
    parameters.emplace_back("match[]", selector);
  }
  return parameters;
}

int Export(const Arguments& arguments) {
  QuietLog();
  const std::optional<std::filesystem::path> path = OutputPathOf(arguments);
  const columnar::FileFormat& format = FileFormatOf(arguments, path);
  const server::Fields parameters = ExportParameters(arguments, format);
  std::signal(SIGPIPE, SIG_IGN);  // Or a closed pipe would leave the temporary folder of --file behind.

  Arguments on_cpu = arguments;
  on_cpu.flags["device"] = "cpu";

  std::optional<OutputFile> file;
  if (path) file.emplace(*path);
  const std::unique_ptr<DataSource> source = DataSource::Open(on_cpu);
  const server::Response response = source->Download("/api/v1/export", parameters, [&](std::string_view bytes) {
    if (file) return file->Append(bytes);
    PrintResult(bytes);
  });
  if (response.status != 200) throw Error(ErrorKind::kExecution, FailureOf(response));
  if (response.content_type != format.media_type) {
    throw Error(ErrorKind::kBadInput,
                fmt::format("the server's reply is not an export, but \"{}\"", response.content_type));
  }
  if (file) file->Commit();
  return source->complete() ? kExitDone : kExitFailed;
}

}  // namespace

Command ExportCommand() {
  Command command = {
      .name = "export",
      .summary = "Write raw samples as Parquet, CSV or Arrow",
      .details =
          "Without a SELECTOR, such as 'power{region=\"eu\"}', all series are written.\n"
          "A TIME is RFC 3339, epoch seconds, now, or a duration before now such as -2h.",
      .operands = {.name = "SELECTOR", .repeated = true},
      .flags =
          {
              ReadUrlFlag(),
              ReadFolderFlag(),
              ReadFileFlag(),
              {"start", "TIME", "By default the oldest sample"},
              {"end", "TIME", "By default the newest sample"},
              {"output", "FILE", "By default standard output. A file is replaced only by a whole one"},
              {"format", "parquet|csv|arrow", "By default as --output ends, and csv for standard output"},
              MovedColdFlag(),
              ThreadsFlag(),
          },
      .run = Export,
  };
  std::ranges::move(ClientFlags(), std::back_inserter(command.flags));
  std::ranges::move(FileFlags(), std::back_inserter(command.flags));
  return command;
}

}  // namespace kiln::cli
