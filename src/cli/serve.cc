#include <algorithm>
#include <iterator>

#include "cli/command.h"
#include "cli/common_flags.h"
#include "cli/configuration.h"
#include "cli/service.h"
#include "cli/stop_signals.h"
#include "cli/streams.h"

namespace kiln::cli {
namespace {

int Serve(const Arguments& arguments) {
  StopSignals signals(StopSignals::Hangup::kReloads);
  const server::ApiOptions api_options = ApiOptionsOf(arguments);
  const MonitoringFlags flags = MonitoringFlagsOf(arguments);
  Configuration configuration = LoadConfiguration(flags, api_options.features);
  std::optional<Streams> streams = OpenStreams(arguments);
  Service service(arguments, api_options);
  service.Open(*arguments.Text("data"));
  Monitoring& monitoring = service.Monitor(flags, std::move(configuration));
  if (streams) service.Consume(std::move(*streams));
  service.Ready();
  while (signals.AwaitReload()) monitoring.Reload();
  service.Stop();
  return kExitDone;
}

}  // namespace

Command ServeCommand() {
  std::vector<Flag> flags = ServingFlags();
  flags.insert(flags.begin(), {"data", "DIR", "The data folder, which is created if need be", "kiln-data"});
  std::ranges::move(MonitoringFlagList(), std::back_inserter(flags));
  std::ranges::move(StreamFlags(), std::back_inserter(flags));
  return {.name = "serve", .summary = "Run the server", .flags = std::move(flags), .run = Serve};
}

}  // namespace kiln::cli
