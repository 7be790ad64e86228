#include <fmt/format.h>

#include <algorithm>
#include <cstdio>
#include <iterator>

#include "base/env.h"
#include "base/error.h"
#include "base/host_device.h"
#include "base/log.h"
#include "base/time.h"
#include "cli/answer.h"
#include "cli/answer_format.h"
#include "cli/client_flags.h"
#include "cli/command.h"
#include "cli/common_flags.h"
#include "cli/data_source.h"
#include "cli/event_files.h"
#include "cli/plan_tree.h"
#include "cli/terminal.h"

namespace kiln::cli {
namespace {

constexpr int64_t kDefaultSteps = 250;

std::string Seconds(int64_t time_ms) { return fmt::format("{:.3f}", static_cast<double>(time_ms) / kSecondMs); }

// The flags that say when, checked before any source is opened.
class Times {
 public:
  Times(const Arguments& arguments, int64_t now_ms)
      : time_ms_(arguments.Time("time", now_ms)),
        start_ms_(arguments.Time("start", now_ms)),
        end_ms_(arguments.Time("end", now_ms)),
        step_ms_(arguments.PositiveDuration("step")) {
    if ((end_ms_ || step_ms_) && !start_ms_) throw UsageError("--end and --step need --start");
    if (end_ms_ && end_ms_ < start_ms_) throw UsageError("--end is before --start");
  }

  server::Response Ask(DataSource& source, server::Fields parameters) const {
    if (!start_ms_) {
      parameters.emplace_back("time", Seconds(time_ms_.value_or(source.DefaultTimeMs())));
      return source.Ask("/api/v1/query", parameters);
    }
    const int64_t end_ms = end_ms_.value_or(source.DefaultTimeMs());
    if (end_ms < *start_ms_) {
      throw Error(ErrorKind::kBadInput, fmt::format("--start is after {}, where the data ends", FormatRfc3339(end_ms)));
    }
    const int64_t fitting_step_ms =
        std::max<int64_t>(CeilDiv(end_ms - *start_ms_, kDefaultSteps * kSecondMs), 1) * kSecondMs;
    parameters.emplace_back("start", Seconds(*start_ms_));
    parameters.emplace_back("end", Seconds(end_ms));
    parameters.emplace_back("step", Seconds(step_ms_.value_or(fitting_step_ms)));
    return source.Ask("/api/v1/query_range", parameters);
  }

 private:
  std::optional<int64_t> time_ms_;
  std::optional<int64_t> start_ms_;
  std::optional<int64_t> end_ms_;
  std::optional<int64_t> step_ms_;
};

// Beside a format that programs read, it goes to standard error.
void ShowPlan(const std::string& body, bool is_result) {
  const std::string tree = FormatPlanTree(body);
  if (tree.empty()) return PrintMessage("the server gave no plan; only Kiln explains queries");
  if (is_result) return PrintResult('\n' + tree);
  std::fputs(tree.c_str(), stderr);
}

int Query(const Arguments& arguments) {
  QuietLog();
  const std::string& query = arguments.operands.front();
  const std::string format = *arguments.Choice("format", {"table", "csv", "json"});
  const Times times(arguments, Env::System().NowMs());

  std::unique_ptr<DataSource> source = DataSource::Open(arguments);
  server::Fields parameters = {{"query", query}};
  if (arguments.IsOn("explain")) parameters.emplace_back("explain", "true");
  if (arguments.IsOn("partial-response")) parameters.emplace_back("partial_response", "true");
  if (arguments.IsOn("stale")) parameters.emplace_back("stale", "true");
  const server::Response response = times.Ask(*source, std::move(parameters));
  const int status = source->complete() ? kExitDone : kExitFailed;
  source.reset();  // Its temporary folder goes before the output, which a closed pipe can end at any point.
  if (response.status != 200) throw Error(ErrorKind::kExecution, PointAtError(FailureOf(response), query));

  const Answer answer = ReadAnswer(response.body);
  for (const std::string& note : answer.notes) PrintMessage(note);
  if (format == "table" && answer.series.empty()) PrintMessage("the result is empty");
  PrintResult(format == "json" ? response.body + '\n' : format == "csv" ? FormatCsv(answer) : FormatTable(answer));
  if (arguments.IsOn("explain")) ShowPlan(response.body, /*is_result=*/format == "table");
  return status;
}

}  // namespace

Command QueryCommand() {
  Command command = {
      .name = "query",
      .summary = "Evaluate PromQL on a server, a data folder or a file",
      .details = "A TIME is RFC 3339, epoch seconds, now, or a duration before now such as -2h.",
      .operands = {.name = "EXPR", .required = true},
      .flags =
          {
              ReadUrlFlag(),
              ReadFolderFlag(),
              ReadFileFlag(),
              {"time",
               "TIME",
               "By default now, or for a folder or file its newest sample",
               "",
               {"start", "end", "step"}},
              {"start", "TIME", "Makes it a range query"},
              {"end", "TIME", "By default as --time"},
              {"step", "DURATION", "By default whole seconds that give about 250 points"},
              {"format", "table|csv|json", "json is the body of the HTTP API", "table"},
              {"explain", "", "Also show the plan: where each part ran, its time, and what it read"},
              {"partial-response", "", "Lets a cluster leave out partitions that no node serves, with a warning"},
              {"stale", "", "Lets a cluster answer without the newest writes, as while Kafka is down"},
              MovedColdFlag(),
              DeviceFlag("cpu"),
              ThreadsFlag(),
          },
      .run = Query,
  };
  std::ranges::move(ClientFlags(), std::back_inserter(command.flags));
  std::ranges::move(FileFlags(), std::back_inserter(command.flags));
  std::ranges::move(QueryFlags(), std::back_inserter(command.flags));
  return command;
}

}  // namespace kiln::cli
