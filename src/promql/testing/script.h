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

struct AnnotationLine {
  std::string kind;  // "info", "warn", "no_info" or "no_warn".
  MessagePattern pattern;
};

struct EvalCommand {
  int line = 0;
  Query query;

  std::optional<MessagePattern> failure;
  ResultType type = ResultType::kVector;
  std::string text;            // Of a string.
  std::vector<Series> series;  // A scalar is one without labels.
  bool ordered = false;
  std::vector<AnnotationLine> annotations;
};

using Command = std::variant<ClearCommand, LoadCommand, EvalCommand>;

// Throws kBadInput, naming the line.
std::vector<Command> ParseScript(std::string_view text);
std::vector<Command> ReadScript(const std::filesystem::path& path);

}  // namespace kiln::promql
