#include <fmt/format.h>

#include <filesystem>
#include <optional>

#include "agent/sampler.h"
#include "base/env.h"
#include "base/error.h"
#include "base/log.h"
#include "base/time.h"
#include "cli/agent_flags.h"
#include "cli/card_flags.h"
#include "cli/command.h"
#include "cli/energy_meter.h"
#include "cli/foreground.h"
#include "cli/probe_results.h"
#include "cli/result_store.h"
#include "cli/tally.h"
#include "cli/terminal.h"
#include "probe/names.h"

namespace kiln::cli {
namespace {

agent::SamplerOptions RunOptionsOf(const Arguments& arguments, const std::string& name) {
  agent::SamplerOptions options = {.interval_ms = *arguments.PositiveDuration("interval"),
                                   .labels = agent::WithHostname(LabelsOf(arguments)),
                                   .finds_owners = false};
  if (options.interval_ms < agent::kIntervalMsMin) arguments.Reject("interval", "100ms or more");
  if (!options.labels.emplace(probe::kRunNameLabel, name).second) throw UsageError("give the run's name with --name");
  try {
    agent::CheckLabels(options);
  } catch (const Error& error) {
    throw UsageError(error.what());
  }
  return options;
}

int Record(const Arguments& arguments) {
  QuietLog();
  const Foreground foreground;
  const std::string name = arguments.Text("name").value_or(std::filesystem::path(arguments.operands[0]).filename());
  agent::SamplerOptions options = RunOptionsOf(arguments, name);

  std::shared_ptr<const gpu::Nvml> nvml;
  try {
    nvml = gpu::Nvml::Open();
    options.cards = ChosenCards(arguments, *nvml);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kUnavailable) throw;
    PrintMessage(fmt::format("{}; only the run's duration and exit status are recorded", error.what()));
  }
  ResultStore store(arguments);
  std::optional<agent::Sampler> sampler;
  if (!options.cards.empty()) sampler.emplace(nvml, options, &store);

  const EnergyMeter meter(nvml, options.cards);
  const Stopwatch stopwatch;
  const Foreground::Ending ending = foreground.Run(arguments.operands);
  const double seconds = stopwatch.Seconds();
  Measured run = {options.labels, Env::System().NowMs()};
  const std::optional<double> joules = meter.Joules();
  sampler.reset();

  if (ending.has_run) {
    run.values.emplace_back(probe::kRunDurationSeries, seconds);
    run.values.emplace_back(probe::kRunStatusSeries, ending.status);
    run.values.emplace_back(probe::kRunGpusSeries, options.cards.size());
    if (joules) run.values.emplace_back(probe::kRunEnergySeries, *joules);
    store.Write(run.ToBatch());
    const std::string energy =
        joules ? fmt::format(" and {:.0f} J on {}", *joules, Plural(options.cards.size(), "GPU")) : "";
    PrintMessage(fmt::format("{} took {:.3f} s{}, and ended with status {}{}", name, seconds, energy, ending.status,
                             store.keeps() ? "" : "; give --url or --data to store it"));
  }
  store.Finish();
  return Foreground::PassOn(ending);
}

}  // namespace

Command RecordCommand() {
  Command command = {
      .name = "record",
      .summary = "Run a command, and store its duration, its energy and the GPUs' readings",
      .details =
          "Put -- before the command: kiln record --name train --url URL -- python train.py --epochs 3\n"
          "The exit status is the command's.",
      .operands = {.name = "COMMAND", .required = true, .repeated = true},
      .flags = ResultStoreFlags(),
      .run = Record,
  };
  command.flags.push_back({"name", "NAME", "The label `name` of the run; by default the program's"});
  command.flags.push_back(LabelFlag());
  command.flags.push_back(CardsFlag("that the command uses"));
  command.flags.push_back({"interval", "DURATION", "The time between readings, from 100ms", "200ms"});
  return command;
}

}  // namespace kiln::cli
