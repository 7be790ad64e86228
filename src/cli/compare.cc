#include <fmt/format.h>

#include <algorithm>
#include <iterator>

#include "base/env.h"
#include "base/error.h"
#include "base/log.h"
#include "base/time.h"
#include "cli/client_flags.h"
#include "cli/command.h"
#include "cli/common_flags.h"
#include "cli/data_source.h"
#include "cli/doctor_flags.h"
#include "cli/event_files.h"
#include "cli/report_tables.h"
#include "cli/terminal.h"
#include "doctor/settings_file.h"
#include "promql/engine.h"

namespace kiln::cli {
namespace {

// Returns `text`.
std::string CheckedSelector(const std::string& text, std::vector<Matcher> (*parse)(std::string_view)) try {
  parse(text);
  return text;
} catch (const Error& error) {
  throw UsageError(fmt::format("'{}' is not a selector that fits here: {}", text, error.what()));
}

// `letter` is a or b. A server has default times of its own.
void AddSide(const Arguments& arguments, const std::string& letter, int64_t now_ms, server::Fields& parameters) {
  const std::vector<std::string>& selectors = arguments.operands;
  if (!selectors.empty()) {
    parameters.emplace_back(
        letter, CheckedSelector(letter == "a" ? selectors.front() : selectors.back(), doctor::ParseGpuSelector));
  }
  if (const std::optional<std::string> work = arguments.Text(letter + "-work")) {
    parameters.emplace_back(letter + "_work", CheckedSelector(*work, doctor::ParseGpuSelector));
  }
  const auto add_time = [&](const std::string& name, int64_t farthest_ms) {
    std::optional<int64_t> time_ms = arguments.Time(name, now_ms);
    if (const std::optional<int64_t> own_ms = arguments.Time(letter + '-' + name, now_ms)) time_ms = own_ms;
    if (time_ms || !arguments.Text("url")) {
      parameters.emplace_back(letter + '_' + name, fmt::format("{:.3f}", kiln::Seconds(time_ms.value_or(farthest_ms))));
    }
    return time_ms.value_or(farthest_ms);
  };
  const int64_t start_ms = add_time("start", -kTimeMsMax);
  if (add_time("end", kTimeMsMax) < start_ms) {
    throw UsageError(fmt::format("side {} ends before it starts", letter == "a" ? 'A' : 'B'));
  }
}

int Compare(const Arguments& arguments) {
  QuietLog();
  const bool is_json = arguments.Choice("format", {"table", "json"}) == "json";
  const bool has_periods = std::ranges::any_of(std::array{"a-start", "a-end", "b-start", "b-end"},
                                               [&](const char* flag) { return arguments.Text(flag).has_value(); });
  if (arguments.operands.size() > 2 || (arguments.operands.size() < 2 && !has_periods)) {
    throw UsageError(R"(give two selectors, as in '{rack="r1"}' '{rack="r2"}'; or two periods, as in --a-end -1h )"
                     "--b-start -1h");
  }
  server::Fields parameters = DoctorParameters(arguments);
  const int64_t now_ms = Env::System().NowMs();
  for (const char* letter : {"a", "b"}) AddSide(arguments, letter, now_ms, parameters);
  parameters.emplace_back("work", arguments.Choice("work", {"runs", "flops"}).value_or(""));
  for (const char* flag : {"counter", "rate"}) {
    const std::optional<std::string> series = arguments.Text(flag);
    if (series) parameters.emplace_back(flag, CheckedSelector(*series, promql::ParseSelector));
  }

  std::unique_ptr<DataSource> source = DataSource::Open(arguments);
  const std::string json = DataOf(source->Ask("/api/v1/compare", parameters));
  const int status = source->complete() ? kExitDone : kExitFailed;
  source.reset();  // Its temporary folder goes before the output, which a closed pipe can end at any point.
  PrintResult(is_json ? json + '\n' : ComparisonTable(json));
  return status;
}

}  // namespace

Command CompareCommand() {
  Command command = {
      .name = "compare",
      .summary = "Compare two selections or periods: throughput, work per watt, and cost per unit of work",
      .details =
          "Two SELECTORs such as '{modelName=~\".*H100.*\"}' pick the GPUs of A and of B. Two periods need one, or "
          "none.\n"
          "A TIME is RFC 3339, epoch seconds, now, or a duration before now such as -2h.",
      .operands = {.name = "SELECTOR", .repeated = true},
      .flags =
          {
              ReadUrlFlag(),
              ReadFolderFlag(),
              ReadFileFlag(),
              {"start", "TIME", "By default a day before the end, or for a folder or file its first sample"},
              {"end", "TIME", "By default now, or for a folder or file its newest sample"},
              {"a-start", "TIME", "For A, in place of --start"},
              {"a-end", "TIME", "For A, in place of --end"},
              {"b-start", "TIME", "For B, in place of --start"},
              {"b-end", "TIME", "For B, in place of --end"},
              {"counter", "SERIES", "Work is the increase of these series, such as tokens_total", "", {"rate", "work"}},
              {"rate", "SERIES", "These series give the work of each second", "", {"work"}},
              {"work", "runs|flops", "By default the runs of `kiln record` if both sides have some, and else FLOPs"},
              {"a-work", "SELECTOR", "The labels of A's work, where they are not those of its GPUs"},
              {"b-work", "SELECTOR", "The same for B"},
              {"format", "table|json", "json is the data of the HTTP API", "table"},
          },
      .run = Compare,
  };
  std::ranges::copy_if(DoctorSettingsFlags(), std::back_inserter(command.flags),
                       [](const Flag& flag) { return flag.name != "watch"; });
  command.flags.insert(command.flags.end(), {MovedColdFlag(), DeviceFlag("cpu"), ThreadsFlag()});
  std::ranges::move(ClientFlags(), std::back_inserter(command.flags));
  std::ranges::move(FileFlags(), std::back_inserter(command.flags));
  std::ranges::copy_if(QueryFlags(), std::back_inserter(command.flags),
                       [](const Flag& flag) { return flag.name == "query-memory" || flag.name == "query.timeout"; });
  return command;
}

}  // namespace kiln::cli
