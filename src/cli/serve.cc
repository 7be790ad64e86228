#include <algorithm>
#include <atomic>
#include <iterator>

#include "base/error.h"
#include "base/log.h"
#include "cli/access_flags.h"
#include "cli/agent_flags.h"
#include "cli/cluster_flags.h"
#include "cli/command.h"
#include "cli/common_flags.h"
#include "cli/configuration.h"
#include "cli/gpu_flags.h"
#include "cli/service.h"
#include "cli/stop_signals.h"
#include "cli/streams.h"

namespace kiln::cli {
namespace {

// A machine that has lost its driver still serves its data.
void WatchLocalGpus(const agent::SamplerOptions& options, Sink& sink, std::optional<agent::Sampler>& sampler) {
  try {
    sampler.emplace(gpu::Nvml::Open(), options, &sink);
  } catch (const Error& error) {
    LogError(std::string("--agent watches no GPU: ") + error.what());
  }
}

int ServeUntilStopped(const Arguments& arguments, const compute::GpuChoice& gpus, StopSignals& signals) {
  const server::ApiOptions api_options = ApiOptionsOf(arguments);
  const MonitoringFlags flags = MonitoringFlagsOf(arguments);
  Configuration configuration = LoadConfiguration(flags, api_options.features);
  std::optional<Streams> streams = OpenStreams(arguments);
  RequireFor(arguments, {"label"}, arguments.IsOn("agent"), "--agent");
  const agent::SamplerOptions sampling = SamplerOptionsOf(arguments, "agent-interval");
  std::optional<cluster::NodeOptions> node = NodeOptionsOf(arguments);
  std::atomic<bool> is_expelled = false;
  if (node) {
    node->on_expelled = [&](const std::string& why) {
      LogError("this node is out of the cluster, and stops: " + why);
      is_expelled = true;
      signals.RequestStop();
    };
  }
  Service service(arguments, api_options, gpus);
  storage::Database& store = node ? service.Join(*std::move(node), {0, [&] { return signals.requested(); }})
                                  : service.Open(*arguments.Text("data"));
  Monitoring& monitoring = service.Monitor(flags, std::move(configuration));
  if (streams) service.Consume(std::move(*streams));
  std::optional<agent::Sampler> sampler;
  if (arguments.IsOn("agent")) WatchLocalGpus(sampling, store, sampler);
  service.Ready();
  while (signals.AwaitReload()) monitoring.Reload();
  sampler.reset();
  service.Stop();
  return is_expelled ? kExitFailed : kExitDone;
}

int Serve(const Arguments& arguments) {
  const compute::GpuChoice gpus = GpuChoiceOf(arguments);
  StopSignals signals(StopSignals::Hangup::kReloads);
  try {
    return ServeUntilStopped(arguments, gpus, signals);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kCanceled) throw;
    return kExitDone;  // The node was still waiting for its brokers.
  }
}

}  // namespace

Command ServeCommand() {
  std::vector<Flag> flags = ServingFlags();
  flags.insert(flags.begin(),
               {"data", "DIR", "The data folder, which is created if need be", std::string(kDefaultDataFolder)});
  std::ranges::move(GpuFlags(), std::back_inserter(flags));
  std::ranges::move(MonitoringFlagList(), std::back_inserter(flags));
  std::ranges::move(StreamFlags(), std::back_inserter(flags));
  std::ranges::move(NodeFlags(), std::back_inserter(flags));
  flags.push_back({"agent", "", "Also reads this machine's GPUs, as kiln agent does"});
  std::ranges::move(SamplingFlags("agent-interval"), std::back_inserter(flags));
  return {.name = "serve",
          .summary = "Run the server",
          .flags = std::move(flags),
          .run = Serve,
          .has_concurrent_queries = true};
}

}  // namespace kiln::cli
