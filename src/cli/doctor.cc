#include <absl/strings/numbers.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>
#include <iterator>

#include "base/env.h"
#include "base/error.h"
#include "base/log.h"
#include "cli/client_flags.h"
#include "cli/command.h"
#include "cli/common_flags.h"
#include "cli/data_source.h"
#include "cli/doctor_flags.h"
#include "cli/doctor_screen.h"
#include "cli/event_files.h"
#include "cli/report_tables.h"
#include "cli/terminal.h"
#include "doctor/report.h"
#include "doctor/settings_file.h"

namespace kiln::cli {
namespace {

constexpr size_t kReportRows = 30;

// What is to be examined. An operand is a file, a data folder, a server or a selector, by what it looks like.
struct Patient {
  explicit Patient(const Arguments& given) : arguments(given) {
    if (const std::optional<std::string> file = given.Text("file")) files.push_back(*file);
    for (const std::string& operand : given.operands) Add(operand);
    if (given.Text("file") || files.empty()) return;
    if (arguments.Text("url") || arguments.Text("data")) {
      throw UsageError(fmt::format(R"('{}' is no selector such as '{{Hostname="n1"}}', and files cannot be read )"
                                   "together with --url or --data",
                                   files.front()));
    }
  }

  void Add(const std::string& operand) {
    std::error_code unreadable;
    const std::filesystem::file_status status = std::filesystem::status(operand, unreadable);
    if (std::filesystem::is_directory(status)) return SetSource("data", operand);
    if (operand.starts_with("http://") || operand.starts_with("https://")) return SetSource("url", operand);
    if (std::filesystem::exists(status) || operand.find_first_of("{=~") == std::string::npos) {
      return files.push_back(operand);
    }
    if (!selector.empty()) throw UsageError("give one selector, in quotes if it has commas or spaces");
    try {
      doctor::ParseGpuSelector(selector = operand);
    } catch (const Error& error) {
      throw UsageError(
          fmt::format(R"('{}' is no file, and no selector such as '{{Hostname="n1"}}': {})", operand, error.what()));
    }
  }

  void SetSource(const char* flag, const std::string& value) {
    if (arguments.Text("url") || arguments.Text("data") || arguments.Text("file")) {
      throw UsageError("give only one of a server, a data folder and files");
    }
    arguments.flags.emplace(flag, value);
  }

  Arguments arguments;
  std::vector<std::string> files;
  std::string selector;
};

// A server has defaults of its own.
void AddTimes(const Arguments& arguments, server::Fields& parameters) {
  const int64_t now_ms = Env::System().NowMs();
  std::optional<int64_t> start_ms = arguments.Time("start", now_ms);
  std::optional<int64_t> end_ms = arguments.Time("end", now_ms);
  if (end_ms && end_ms < start_ms) throw UsageError("--end is before --start");
  if (!arguments.Text("url")) {
    start_ms = start_ms.value_or(-kTimeMsMax);
    end_ms = end_ms.value_or(kTimeMsMax);
  }
  if (start_ms) parameters.emplace_back("start", fmt::format("{:.3f}", kiln::Seconds(*start_ms)));
  if (end_ms) parameters.emplace_back("end", fmt::format("{:.3f}", kiln::Seconds(*end_ms)));
}

void AddReportOptions(const Arguments& arguments, server::Fields& parameters) {
  doctor::ReportOptions options = {.card = arguments.Text("card").value_or("")};
  if (const std::optional<std::string> text = arguments.Text("target-load")) {
    if (!absl::SimpleAtod(*text, &options.target_load)) arguments.Reject("target-load", "a share such as 0.8");
    parameters.emplace_back("target_load", *text);
  }
  try {
    doctor::CheckReportOptions(options);
  } catch (const Error& error) {
    throw UsageError(error.what());
  }
  parameters.emplace_back("card", options.card);
}

ScreenOptions ScreenOptionsOf(const Arguments& arguments) {
  ScreenOptions options = {.kinds = arguments.List("kind")};
  options.findings_max = arguments.Text("limit") == "all" ? SIZE_MAX : arguments.Count("limit", 0, UINT32_MAX);
  for (const std::string& kind : options.kinds) {
    if (std::ranges::count(doctor::kKindNames, kind) > 0) continue;
    arguments.Reject("kind", fmt::format("some of {}", fmt::join(doctor::kKindNames, ", ")));
  }
  return options;
}

int Doctor(const Arguments& given) {
  QuietLog();
  const Patient patient(given);
  const Arguments& arguments = patient.arguments;
  const bool is_json = arguments.Choice("format", {"table", "json"}) == "json";
  const ScreenOptions screen = ScreenOptionsOf(arguments);
  if (is_json && (screen.findings_max || !screen.kinds.empty())) {
    throw UsageError("--kind and --limit are for the table; the JSON has all findings");
  }
  std::optional<std::string> report =
      arguments.Choice("report", {"tenant", "job", "region", "model", "roofline", "headroom"});
  if (!report && arguments.Text("card")) report = "roofline";
  if (!report && arguments.Text("target-load")) report = "headroom";

  server::Fields parameters = DoctorParameters(arguments);
  parameters.emplace_back("selector", patient.selector);
  AddTimes(arguments, parameters);
  AddReportOptions(arguments, parameters);
  std::unique_ptr<DataSource> source = DataSource::Open(arguments, patient.files);
  const std::string json = DataOf(source->Ask("/api/v1/doctor", parameters));
  const int status = source->complete() ? kExitDone : kExitFailed;
  source.reset();  // Its temporary folder goes before the output, which a closed pipe can end at any point.
  PrintResult(is_json  ? json + '\n'
              : report ? ReportTable(json, *report, screen.findings_max.value_or(kReportRows))
                       : DoctorScreen(json, screen));
  return status;
}

}  // namespace

Command DoctorCommand() {
  Command command = {
      .name = "doctor",
      .summary = "Find the GPUs that are wasted, hung, slow or failing, and what that costs",
      .details =
          "A SELECTOR such as '{region=\"eu\"}' picks GPUs by their labels.\n"
          "A TIME is RFC 3339, epoch seconds, now, or a duration before now such as -2h.",
      .operands = {.name = "SELECTOR|FILE", .repeated = true},
      .flags =
          {
              ReadUrlFlag(),
              ReadFolderFlag(),
              {"file", "FILE", "A file, as `kiln import` takes it; more may follow"},
              {"start", "TIME", "By default a day before the end, or for a folder or file its first sample"},
              {"end", "TIME", "By default the newest sample"},
              {"format", "table|json", "json has all findings with their evidence, and all reports", "table"},
              {.name = "kind", .value_name = "A,B", .help = "Shows only findings of these kinds", .is_list = true},
              {"limit", "N|all", "How many findings or rows to show; by default what fits on a screen"},
              {"report",
               "NAME",
               "In place of the findings: usage by tenant, job, region or model; roofline; or headroom",
               "",
               {"kind"}},
              {"card", "MODEL", "Estimates each job's speed and cost on this card, in the roofline"},
              {"target-load", "SHARE",
               fmt::format("The load that the headroom is for; by default {}", doctor::ReportOptions().target_load)},
          },
      .run = Doctor,
  };
  std::ranges::move(DoctorSettingsFlags(), std::back_inserter(command.flags));
  command.flags.insert(command.flags.end(), {MovedColdFlag(), DeviceFlag("cpu"), ThreadsFlag()});
  std::ranges::move(ClientFlags(), std::back_inserter(command.flags));
  std::ranges::move(FileFlags(), std::back_inserter(command.flags));
  std::ranges::copy_if(QueryFlags(), std::back_inserter(command.flags),
                       [](const Flag& flag) { return flag.name == "query-memory" || flag.name == "query.timeout"; });
  return command;
}

}  // namespace kiln::cli
