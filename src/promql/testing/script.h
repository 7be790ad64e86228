#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "promql/engine.h"
#include "promql/testing/series.h"

namespace kiln::promql {

// Prometheus's `.test` language. Native histograms are read as gaps, and start timestamps are passed over.

struct ClearCommand {};

struct LoadCommand {
  std::vector<Series> series;
};

// With neither member, any message will do.
struct MessagePattern {
  std::optional<std::string> text;
  std::optional<std::string> regex;

  bool Matches(const std::string& message) const;
};

struct EvalCommand {
  int line = 0;
  Query query;

  std::optional<MessagePattern> failure;
  ResultType type = ResultType::kVector;
  std::string text;            // Of a string.
  std::vector<Series> series;  // A scalar is one without labels.
  bool ordered = false;
  // Each pattern must match an annotation of its kind, and each annotation a pattern. Unset, any will do.
  std::optional<std::vector<MessagePattern>> warnings;
  std::optional<std::vector<MessagePattern>> infos;
};

using Command = std::variant<ClearCommand, LoadCommand, EvalCommand>;

// Throws kBadInput, naming the line.
std::vector<Command> ParseScript(std::string_view text);
std::vector<Command> ReadScript(const std::filesystem::path& path);

// The project's own scripts, from the repository's root.
inline constexpr std::string_view kOwnScripts = "src/promql/testdata";
// Prometheus's scripts and real queries, in the folder that KILN_SHARED names or in ../shared. It may be absent.
std::filesystem::path SharedFolder();

// The file `path`, or the `.test` files of the folder `path`, sorted.
std::vector<std::filesystem::path> ScriptsAt(const std::filesystem::path& path);
// The rows of a table of three columns, without its header.
std::vector<std::vector<std::string>> ReadTsv(const std::filesystem::path& path);

}  // namespace kiln::promql
