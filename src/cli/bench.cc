#include "bench/bench.h"

#include <fmt/format.h>

#include "base/env.h"
#include "base/error.h"
#include "cli/command.h"
#include "cli/common_flags.h"
#include "cli/scratch_space.h"
#include "cli/terminal.h"

namespace kiln::cli {
namespace {

constexpr uint64_t kCountMax = 1'000'000'000;

int Bench(const Arguments& arguments) {
  const bool as_json = arguments.Choice("format", {"table", "json"}) == "json";
  bench::Options options = {
      .suites = arguments.operands,
      .rows = arguments.List("rows"),
      .threads = ThreadsOf(arguments),
      .gpus = arguments.Count("gpus", 1, kCountMax),
      .history_ms = arguments.Duration("history"),
      .series = arguments.Count("series", 1, kCountMax),
      .events = arguments.Count("events", 1, kCountMax),
      .repeats = arguments.Count("repeat", 1, kCountMax),
      .duration_ms = arguments.Duration("duration"),
      .peer_program = arguments.Text("victoria-metrics").value_or(""),
      .loader_program = arguments.Text("loader").value_or(""),
      .duckdb_program = arguments.Text("duckdb").value_or(""),
      .clickhouse_program = arguments.Text("clickhouse").value_or(""),
  };
  std::optional<ScratchSpace> space(std::in_place);
  options.hardware = compute::ChooseHardware(DeviceOf(arguments));
  try {
    const bench::Results results = bench::Run(options);
    space.reset();  // Before the output, which a closed pipe can end at any point.
    PrintResult(as_json ? bench::FormatJson(results) : bench::FormatTable(results));
    if (const auto path = arguments.Text("plot")) Env::System().Create(*path)->Append(bench::FormatPlot(results));
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kBadInput) throw UsageError(error.what());
    throw;
  }
  return kExitDone;
}

}  // namespace

Command BenchCommand() {
  std::string suites = "SUITES:";
  for (const auto& [name, description] : bench::Suites()) suites += fmt::format("\n  {:11}{}", name, description);
  return {
      .name = "bench",
      .summary = "Measure Kiln on simulated data, checking every answer",
      .details = std::move(suites),
      .operands = {.name = "SUITE", .repeated = true},
      .flags =
          {
              {"rows", "A,B", "Only the queries of these names"},
              DeviceFlag("auto"),
              ThreadsFlag(),
              {"gpus", "N", "The size of the simulated fleet. Sizes that are not given are fitted to the machine"},
              {"history", "DURATION", "How much of the fleet's past is stored"},
              {"series", "N", "Series for the suites `memory` and `soak`"},
              {"events", "N",
               "Events for the suites `events` and `cluster`, and the most that `tiers` logs before its crash"},
              {"repeat", "N", "Timed runs of each query"},
              {"duration", "DURATION",
               "Of each timed run of `sustained`, `peak`, `overload`, `mixed`, `soak` and `tuning`; by default 150s, "
               "30s, "
               "1m, 20s, 20m and 4s (6.5s for a flood)"},
              {"victoria-metrics", "PROGRAM", "The server that the suite `peer` compares with"},
              {"loader", "PROGRAM", "Feeds the suite `peer` in place of the simulator"},
              {"duckdb", "PROGRAM", "DuckDB's shell, for the suite `peer` to compare with too"},
              {"clickhouse", "PROGRAM", "The same for ClickHouse, which is run as `PROGRAM local`"},
              {"plot", "FILE", "Also draws the times, as SVG; with `peer`, only its own"},
              {"format", "table|json", "How to print the results", "table"},
          },
      .run = Bench,
      .has_concurrent_queries = true,
  };
}

}  // namespace kiln::cli
