#include "cli/command_line.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdlib>
#include <map>
#include <ranges>
#include <set>
#include <vector>

#include "cli/config_file.h"
#include "server/version.h"

namespace kiln::cli {
namespace {

struct Words {
  std::vector<std::string> flags;  // Each with its value.
  std::vector<std::string> operands;
  bool help = false;
  bool version = false;
};

// `word` is a switch of the command that `operands` begin with, or of any command if they name none yet.
bool IsSwitch(std::span<const Command> commands, const std::vector<std::string>& operands, std::string_view word) {
  return std::ranges::any_of(commands, [&](const Command& command) {
    const auto flag = std::ranges::find(command.flags, word.substr(2), &Flag::name);
    return flag != command.flags.end() && flag->value_name.empty() && (operands.empty() || operands[0] == command.name);
  });
}

// Kiln has no short flags but -h, so that `-2h`, `-foo` and `-` are what they look like: a time, a query and a file.
Words SortWords(std::span<const Command> commands, std::span<const std::string> words) {
  Words sorted;
  for (auto word = words.begin(); word != words.end(); ++word) {
    if (*word == "--") {
      sorted.operands.insert(sorted.operands.end(), word + 1, words.end());
      break;
    }
    if (*word == "--help" || *word == "-h") {
      sorted.help = true;
    } else if (*word == "--version") {
      sorted.version = true;
    } else if (!word->starts_with("--")) {
      sorted.operands.push_back(*word);
    } else if (IsSwitch(commands, sorted.operands, *word)) {
      sorted.flags.push_back(*word + "=true");
    } else {
      const bool value_follows =
          word->find('=') == std::string::npos && word + 1 != words.end() && !word[1].starts_with("--");
      std::string flag = *word;
      if (value_follows) flag.append("=").append(*++word);
      sorted.flags.push_back(std::move(flag));
    }
  }
  return sorted;
}

bool HasFlag(const Command& command, std::string_view name) {
  return std::ranges::find(command.flags, name, &Flag::name) != command.flags.end();
}

std::string Overview(std::span<const Command> commands) {
  std::string text =
      "Kiln is a telemetry database for GPU fleets that stands in for Prometheus.\n\n"
      "Usage: kiln COMMAND [OPTIONS]\n\nCOMMANDS:\n";
  for (const Command& command : commands) text += fmt::format("  {:8}{}\n", command.name, command.summary);
  return text + "\n`kiln COMMAND --help` lists a command's options, and `kiln --version` prints the version.\n";
}

// The flags of one command, as CLI11 knows them.
class FlagParser {
 public:
  explicit FlagParser(const Command& command) : app_(command.summary, "kiln " + command.name) {
    const Operands& operands = command.operands;
    std::string usage = operands.name + (operands.repeated ? "..." : "");
    if (!usage.empty()) usage = operands.required ? " " + usage : " [" + usage + "]";
    app_.usage(fmt::format("Usage: kiln {}{} [OPTIONS]", command.name, usage));
    app_.footer(command.details);
    app_.get_formatter()->enable_footer_formatting(false);
    for (const Flag& flag : command.flags) Add(flag);
    Add({"config", "FILE", "A YAML file that gives flags as `name: value`. The command line wins"});
  }

  std::string Help() const { return app_.help(); }

  FlagValues Parse(const std::vector<std::string>& flags) {
    std::map<std::string, std::string> given;  // By name, with the value.
    for (const std::string& flag : flags) {
      const std::string name = flag.substr(0, flag.find('='));
      if (app_.get_option_no_throw(name) == nullptr) {
        throw UsageError(fmt::format("{} has no flag {}", app_.get_name(), name));
      }
      if (flag.size() <= name.size() + 1) throw UsageError(name + " needs a value");
      const auto [earlier, is_first] = given.emplace(name, flag);
      if (is_first) continue;
      if (!lists_.contains(name)) throw UsageError(name + " is given twice");
      earlier->second.append(",").append(flag, name.size() + 1);
    }
    try {
      const auto words = std::views::values(given);
      app_.parse(std::vector<std::string>(words.begin(), words.end()));
    } catch (const CLI::ParseError& error) {
      throw UsageError(error.what());
    }
    return values_;
  }

 private:
  void Add(const Flag& flag) {
    const auto keep = [this, name = flag.name](const std::string& value) { values_[name] = value; };
    app_.add_option_function<std::string>("--" + flag.name, keep, flag.help)
        ->type_name(flag.value_name)
        ->default_str(flag.default_value);
    if (flag.is_list) lists_.insert("--" + flag.name);
  }

  CLI::App app_;
  std::set<std::string> lists_;
  FlagValues values_;
};

// The flag in `values` that cannot be given with `name`, if there is one.
std::optional<std::string> RivalOf(const Command& command, const std::string& name, const FlagValues& values) {
  for (const Flag& flag : command.flags) {
    for (const std::string& excluded : flag.excludes) {
      if (flag.name == name && values.contains(excluded)) return excluded;
      if (excluded == name && values.contains(flag.name)) return flag.name;
    }
  }
  return std::nullopt;
}

// No shell does this for a path in a YAML file or in `--data=~/kiln`, which would make a folder named ~.
void ExpandHome(std::string& path) {
  const char* const home = std::getenv("HOME");  // NOLINT(concurrency-mt-unsafe): there is one thread yet.
  if (home != nullptr && (path == "~" || path.starts_with("~/"))) path.replace(0, 1, home);
}

// One file may serve several commands, so the flags of the others are passed over.
void AddConfigFile(std::span<const Command> commands, const Command& command, FlagValues& values) {
  const auto path = values.extract("config");
  if (!path) return;
  ExpandHome(path.mapped());
  const FlagValues typed = values;
  for (const auto& [name, value] : ReadConfigFile(path.mapped())) {
    if (std::ranges::none_of(commands, [&](const Command& any) { return HasFlag(any, name); })) {
      throw UsageError(fmt::format("{}: unknown key '{}'", path.mapped(), name));
    }
    if (name == "config.file" && value == path.mapped() && typed.contains(name)) {
      throw UsageError("--config and --config.file both name a prometheus.yml; give one");
    }
    if (value.empty() || !HasFlag(command, name) || RivalOf(command, name, typed)) continue;
    values.emplace(name, value);
  }
}

void DropSwitchesThatAreOff(const Command& command, FlagValues& values) {
  for (const Flag& flag : command.flags) {
    const auto given = values.find(flag.name);
    if (!flag.value_name.empty() || given == values.end()) continue;
    const std::string value = absl::AsciiStrToLower(given->second);
    bool is_on = value == "on";
    if (value != "on" && value != "off" && !absl::SimpleAtob(value, &is_on)) {
      throw UsageError(fmt::format("--{} is true or false, not '{}'", flag.name, given->second));
    }
    if (!is_on) values.erase(given);
  }
}

void CheckOperands(const Command& command, const std::vector<std::string>& given) {
  const Operands& wanted = command.operands;
  if (given.empty() && wanted.required) throw UsageError(fmt::format("kiln {} needs {}", command.name, wanted.name));
  if (wanted.name.empty() && !given.empty()) {
    throw UsageError(fmt::format("kiln {} did not expect '{}'", command.name, given.front()));
  }
  if (given.size() > 1 && !wanted.repeated) {
    throw UsageError(fmt::format("kiln {} takes one {}, and did not expect '{}'; put it in quotes if it has spaces",
                                 command.name, wanted.name, given[1]));
  }
}

}  // namespace

Invocation ParseCommandLine(std::span<const Command> commands, std::span<const std::string> words) {
  Words sorted = SortWords(commands, words);
  if (sorted.version) return {.text = fmt::format("kiln {}\n", server::Version())};
  if (!sorted.operands.empty() && sorted.operands.front() == "help") {
    sorted.operands.erase(sorted.operands.begin());
    sorted.help = true;
  }
  if (sorted.operands.empty()) {
    if (sorted.help) return {.text = Overview(commands)};
    throw UsageError(
        fmt::format("give a command: {}", fmt::join(commands | std::views::transform(&Command::name), ", ")));
  }
  const auto command = std::ranges::find(commands, sorted.operands.front(), &Command::name);
  if (command == commands.end()) throw UsageError(fmt::format("there is no command '{}'", sorted.operands.front()));
  sorted.operands.erase(sorted.operands.begin());

  FlagParser parser(*command);
  if (sorted.help) return {.text = parser.Help()};
  FlagValues values = parser.Parse(sorted.flags);
  CheckOperands(*command, sorted.operands);
  AddConfigFile(commands, *command, values);
  DropSwitchesThatAreOff(*command, values);
  for (const auto& [name, value] : values) {
    if (const std::optional<std::string> rival = RivalOf(*command, name, values)) {
      throw UsageError(fmt::format("--{} and --{} cannot be given together", name, *rival));
    }
  }
  for (const Flag& flag : command->flags) {
    if (!flag.default_value.empty()) values.emplace(flag.name, flag.default_value);
    const bool is_path =
        flag.value_name.starts_with("DIR") || flag.value_name == "FILE" || flag.value_name == "PROGRAM";
    if (!is_path || !values.contains(flag.name)) continue;
    std::vector<std::string> paths = {values[flag.name]};
    if (flag.is_list) paths = absl::StrSplit(values[flag.name], ',');
    std::ranges::for_each(paths, ExpandHome);
    values[flag.name] = fmt::to_string(fmt::join(paths, ","));
  }
  return {&*command, {std::move(values), std::move(sorted.operands)}};
}

}  // namespace kiln::cli
