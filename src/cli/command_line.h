#pragma once

#include <span>
#include <string>

#include "cli/command.h"

namespace kiln::cli {

// Either a command to run, or the text that --help or --version asks for.
struct Invocation {
  const Command* command = nullptr;
  Arguments arguments;
  std::string text;
};

// `words` follow the program's name. A flag's value comes from the command line, else from the file of --config, else
// from its default. Throws UsageError.
Invocation ParseCommandLine(std::span<const Command> commands, std::span<const std::string> words);

}  // namespace kiln::cli
