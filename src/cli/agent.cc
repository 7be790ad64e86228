#include <fmt/format.h>

#include <algorithm>
#include <iterator>

#include "agent/footprint.h"
#include "agent/sampler.h"
#include "base/error.h"
#include "base/log.h"
#include "cli/agent_chores.h"
#include "cli/agent_flags.h"
#include "cli/agent_outlet.h"
#include "cli/command.h"
#include "cli/stop_signals.h"

namespace kiln::cli {
namespace {

constexpr int64_t kAgentReportMs = 5 * kSecondMs;

int RunAgent(const Arguments& arguments) {
  const StopSignals signals;
  const agent::SamplerOptions options = SamplerOptionsOf(arguments, "interval");
  const OutletOptions outlet_options(arguments);
  const ChoreOptions chore_options(arguments);
  agent::ReleaseStartUpPages();
  const std::shared_ptr<const gpu::Nvml> nvml = gpu::Nvml::Open();
  const unsigned cards = nvml->CardCount();
  if (cards == 0) throw Error(ErrorKind::kUnavailable, "the NVIDIA driver finds no GPU");

  AgentOutlet sink(outlet_options, options.labels);
  {
    const agent::Sampler sampler(nvml, options, &sink);
    const AgentChores chores(chore_options, nvml, options.labels, sampler, sink);
    LogInfo(
        fmt::format("reading {} GPU{} every {}", cards, cards == 1 ? "" : "s", FormatDuration(options.interval_ms)));
    const int64_t period_ms = (kAgentReportMs + options.interval_ms - 1) / options.interval_ms * options.interval_ms;
    for (int64_t now_ms = Env::System().NowMs(); !signals.Wait(period_ms - now_ms % period_ms);) {
      now_ms = Env::System().NowMs();
      sink.Report(now_ms - now_ms % period_ms);
    }
  }
  return sink.Stop() ? kExitDone : kExitFailed;
}

}  // namespace

Command AgentCommand() {
  std::vector<Flag> flags = OutletFlags();
  std::ranges::move(SamplingFlags("interval"), std::back_inserter(flags));
  std::ranges::move(ChoreFlags(), std::back_inserter(flags));
  return {.name = "agent",
          .summary = "Read this machine's GPUs, and push their telemetry to Kiln or Kafka",
          .flags = std::move(flags),
          .run = RunAgent};
}

}  // namespace kiln::cli
