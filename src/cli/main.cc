#include <csignal>
#include <cstdlib>
#include <exception>
#include <new>
#include <string>
#include <vector>

#include "base/allocator.h"
#include "cli/command_line.h"
#include "cli/limit_flags.h"
#include "cli/terminal.h"

namespace {

int Run(const kiln::cli::Command& command, const kiln::cli::Arguments& arguments) {
  // CUDA deals streams out to 8 queues unless told otherwise, and a small query would wait behind others in its queue.
  // Each further queue slows the start.
  if (command.has_concurrent_queries) setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", /*replace=*/0);
  return command.run(arguments);
}

}  // namespace

int main(int argc, char** argv) {
  using namespace kiln::cli;
  kiln::KeepFreedMemoryForReuse();
  // A file that may not grow is then a failed write, as on a full disk, and not the end of the process.
  std::signal(SIGXFSZ, SIG_IGN);
  try {
    const std::vector<Command> commands = {ServeCommand(),   DemoCommand(),    AgentCommand(),  ProbeCommand(),
                                           RecordCommand(),  PowerCommand(),   ImportCommand(), QueryCommand(),
                                           DoctorCommand(),  CompareCommand(), ExportCommand(), VerifyCommand(),
                                           RestoreCommand(), ResumeCommand(),  TokenCommand(),  BenchCommand()};
    const Invocation invocation = ParseCommandLine(commands, std::vector<std::string>(argv + 1, argv + argc));
    ApplyLimitFlags(invocation.arguments);
    if (invocation.command != nullptr) return Run(*invocation.command, invocation.arguments);
    PrintResult(invocation.text);
    return kExitDone;
  } catch (const UsageError& error) {
    PrintMessage(std::string(error.what()) + "\nSee `kiln --help`, or `kiln COMMAND --help`.");
    return kExitUsage;
  } catch (const std::bad_alloc&) {
    PrintMessage("out of memory");
  } catch (const std::exception& error) {
    PrintMessage(error.what());
  }
  return kExitFailed;
}
