#include "base/time.h"
#include "cli/command.h"
#include "cli/common_flags.h"
#include "cli/service.h"
#include "cli/stop_signals.h"

namespace kiln::cli {
namespace {

int Serve(const Arguments& arguments) {
  const StopSignals stop;
  Service service(arguments);
  service.Open(*arguments.Text("data"));
  service.Ready();
  while (!stop.Wait(kDayMs)) {
  }
  return kExitDone;
}

}  // namespace

Command ServeCommand() {
  std::vector<Flag> flags = ServingFlags();
  flags.insert(flags.begin(), {"data", "DIR", "The data folder, which is created if need be", "kiln-data"});
  return {.name = "serve", .summary = "Run the server", .flags = std::move(flags), .run = Serve};
}

}  // namespace kiln::cli
