#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "cli/arguments.h"

namespace kiln::cli {

inline constexpr int kExitDone = 0;
inline constexpr int kExitFailed = 1;
inline constexpr int kExitUsage = 2;

// A flag takes one value, on the command line or in the file of --config.
struct Flag {
  std::string name;        // Without its dashes.
  std::string value_name;  // Empty for a switch, which is off unless it is given, and true or false in the file.
  std::string help;
  std::string default_value;          // Empty if there is none.
  std::vector<std::string> excludes;  // Flags that cannot be given with this one.
  bool is_list = false;               // Its value is "a,b", and giving it again adds to that.
};

struct Operands {
  std::string name;  // Empty if the command takes none.
  bool required = false;
  bool repeated = false;
};

struct Command {
  std::string name;
  std::string summary;
  std::string details;  // Ends its --help.
  Operands operands;
  std::vector<Flag> flags;
  // Returns the exit status. A UsageError that it throws becomes kExitUsage, and any other exception kExitFailed.
  int (*run)(const Arguments& arguments);
  bool has_concurrent_queries = false;
};

// Each is in the file of its name.
Command ServeCommand();
Command DemoCommand();
Command AgentCommand();
Command ProbeCommand();
Command RecordCommand();
Command PowerCommand();
Command ImportCommand();
Command QueryCommand();
Command DoctorCommand();
Command CompareCommand();
Command ExportCommand();
Command VerifyCommand();
Command RestoreCommand();
Command ResumeCommand();
Command TokenCommand();
Command BenchCommand();

}  // namespace kiln::cli
