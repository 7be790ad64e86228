#include "promql/testing/script.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>

#include "base/env.h"
#include "base/error.h"
#include "promql/clauses.h"
#include "promql/literals.h"

namespace kiln::promql {
namespace {

using Points = std::vector<std::optional<double>>;

[[noreturn]] void Fail(std::string_view what, std::string_view text) {
  throw Error(ErrorKind::kBadInput, fmt::format("bad {}: {}", what, text));
}

int64_t ReadTime(std::string_view text) {
  const std::optional<int64_t> time_ms = ParseDuration(text);
  if (!time_ms) Fail("time", text);
  return *time_ms;
}

double ReadNumber(std::string_view text) {
  double number = 0;
  // In a script `0x10` is eleven zeros, so no number holds an `x`.
  if (text.find('x') != std::string_view::npos || !absl::SimpleAtod(text, &number)) Fail("value", text);
  return number;
}

void AppendValues(std::string_view word, Points& values) {
  static const RE2 repeated(R"((_|[+-]?(?:[\d.]+(?:[eE][+-]?\d+)?|[a-zA-Z]{3}))([+-].+)?x(\d+))");
  std::string first;
  std::string increment;
  size_t count = 0;
  if (!RE2::FullMatch(word, repeated, &first, &increment, &count)) {
    values.push_back(word == "_" ? std::nullopt : std::optional(word == "stale" ? StaleMarker() : ReadNumber(word)));
  } else if (first == "_") {
    values.resize(values.size() + count);
  } else {
    const double step = increment.empty() ? 0 : ReadNumber(increment);
    values.emplace_back(ReadNumber(first));
    for (size_t i = 0; i < count; ++i) values.emplace_back(*values.back() + step);
  }
}

Points ReadValues(std::string text) {
  static const RE2 repeated_histogram(R"(\{\{[^}]*\}\}(?:[+-]\{\{[^}]*\}\})?x(\d+))");
  static const RE2 histogram(R"(\{\{[^}]*\}\})");
  RE2::GlobalReplace(&text, repeated_histogram, R"( _ _x\1 )");
  RE2::GlobalReplace(&text, histogram, " _ ");
  Points values;
  for (const std::string_view word : absl::StrSplit(text, absl::ByAnyChar(" \t"), absl::SkipEmpty())) {
    AppendValues(word, values);
  }
  return values;
}

LabelSet ReadLabels(std::string_view text) {
  TokenStream tokens(text);
  LabelSet labels;
  for (const Matcher& matcher : ParseMatchers(tokens)) {
    if (matcher.op() != MatchOp::kEqual) Fail("series", text);
    if (!matcher.value().empty()) labels[matcher.name()] = matcher.value();
  }
  return labels;
}

// Empty for a line of start timestamps.
std::optional<Series> ReadSeries(std::string_view line, int64_t start_ms, int64_t step_ms) {
  static const RE2 shape(R"(([\w:]*(?:\s*\{(?:[^{}"']|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')*\})?)(.*))");
  std::string labels;
  std::string rest;
  if (!RE2::FullMatch(line, shape, &labels, &rest)) Fail("series", line);
  if (rest.starts_with("@st")) return std::nullopt;
  Series series{ReadLabels(labels)};
  int64_t time_ms = start_ms;
  for (const std::optional<double>& value : ReadValues(rest)) {
    if (value) series.samples.Add(time_ms, *value);
    time_ms += step_ms;
  }
  return series;
}

MessagePattern ReadPattern(std::string_view text) {
  if (text.empty()) return {};
  if (absl::ConsumePrefix(&text, "msg:")) return {.text = std::string(absl::StripAsciiWhitespace(text))};
  if (absl::ConsumePrefix(&text, "regex:")) return {.regex = std::string(absl::StripAsciiWhitespace(text))};
  Fail("message pattern", text);
}

class ScriptParser {
 public:
  explicit ScriptParser(std::string_view text)
      : lines_(absl::StrSplit(absl::StripPrefix(text, "\xef\xbb\xbf"), '\n')) {}

  std::vector<Command> Parse() {
    std::vector<Command> commands;
    try {
      while (next_ < lines_.size()) {
        if (const std::string_view line = NextLine(); !line.empty()) commands.push_back(ParseCommand(line));
      }
    } catch (const Error& error) {
      throw Error(ErrorKind::kBadInput, fmt::format("line {}: {}", next_, error.what()));
    }
    return commands;
  }

 private:
  // Empty for a blank line, a comment and the end.
  std::string_view NextLine() {
    if (next_ == lines_.size()) return "";
    const std::string_view line = absl::StripAsciiWhitespace(lines_[next_++]);
    return line.starts_with('#') ? "" : line;
  }

  Command ParseCommand(std::string_view line) {
    static const RE2 load(R"(load(?:_with_nhcb)?\s+(\S+))");
    static const RE2 instant(R"(eval(?:_fail|_warn|_info|_ordered)?\s+instant\s+at\s+(\S+)\s+(.+))");
    static const RE2 range(R"(eval(?:_fail|_warn|_info)?\s+range\s+from\s+(\S+)\s+to\s+(\S+)\s+step\s+(\S+)\s+(.+))");
    std::string start, end, step, text;
    if (line == "clear") return ClearCommand();
    if (RE2::FullMatch(line, load, &step)) return ParseLoad(ReadTime(step));
    EvalCommand eval{.line = static_cast<int>(next_)};
    if (line.starts_with("eval_fail")) eval.failure.emplace();
    if (line.starts_with("eval_warn")) eval.warnings.emplace(1);
    if (line.starts_with("eval_info")) eval.infos.emplace(1);
    eval.ordered = line.starts_with("eval_ordered");
    if (RE2::FullMatch(line, instant, &start, &text)) {
      eval.query = {text, ReadTime(start)};
    } else if (RE2::FullMatch(line, range, &start, &end, &step, &text)) {
      eval.query = {text, ReadTime(start), ReadTime(end), ReadTime(step)};
      eval.type = ResultType::kMatrix;
    } else {
      Fail("command", line);
    }
    eval.query.features.experimental_functions = true;
    ParseExpectations(eval);
    return eval;
  }

  LoadCommand ParseLoad(int64_t step_ms) {
    LoadCommand load;
    for (std::string_view line = NextLine(); !line.empty(); line = NextLine()) {
      std::optional<Series> series = ReadSeries(line, 0, step_ms);
      if (!series) continue;
      std::erase_if(load.series, [&](const Series& earlier) { return earlier.labels == series->labels; });
      load.series.push_back(std::move(*series));
    }
    return load;
  }

  void ParseExpectations(EvalCommand& eval) {
    static const RE2 message(R"(expect\s+(fail|info|warn|no_info|no_warn)\b\s*(.*))");
    static const RE2 range_vector(R"(expect range vector from (\S+) to \S+ step (\S+))");
    int64_t start_ms = eval.query.start_ms;
    int64_t step_ms = eval.query.step_ms.value_or(0);
    for (std::string_view line = NextLine(); !line.empty(); line = NextLine()) {
      std::string first, second;
      if (double scalar = 0; absl::SimpleAtod(line, &scalar)) {
        if (!eval.query.step_ms) eval.type = ResultType::kScalar;
        eval.series.push_back({.samples = {{start_ms}, {scalar}}});
      } else if (line == "expect ordered") {
        eval.ordered = true;
      } else if (absl::ConsumePrefix(&line, "expect string ")) {
        eval.type = ResultType::kString;
        eval.text = ConsumeString(line, Place());
      } else if (absl::ConsumePrefix(&line, "expected_fail_message ")) {
        eval.failure = {.text = std::string(line)};
      } else if (absl::ConsumePrefix(&line, "expected_fail_regexp ")) {
        eval.failure = {.regex = std::string(line)};
      } else if (RE2::FullMatch(line, range_vector, &first, &second)) {
        eval.type = ResultType::kMatrix;
        start_ms = ReadTime(first);
        step_ms = ReadTime(second);
      } else if (!RE2::FullMatch(line, message, &first, &second)) {
        std::optional<Series> series = ReadSeries(line, start_ms, step_ms);
        if (series && !series->samples.empty()) eval.series.push_back(std::move(*series));
      } else if (first == "fail") {
        eval.failure = ReadPattern(second);
      } else {
        std::optional<std::vector<MessagePattern>>& patterns = first.ends_with("warn") ? eval.warnings : eval.infos;
        if (!patterns) patterns.emplace();
        if (!first.starts_with("no_")) patterns->push_back(ReadPattern(second));
      }
    }
  }

  std::vector<std::string_view> lines_;
  size_t next_ = 0;
};

}  // namespace

bool MessagePattern::Matches(const std::string& message) const {
  return (!text || message == *text) && (!regex || RE2::PartialMatch(message, *regex));
}

std::vector<Command> ParseScript(std::string_view text) { return ScriptParser(text).Parse(); }

std::vector<Command> ReadScript(const std::filesystem::path& path) {
  try {
    return ParseScript(Env::System().Map(path)->bytes());
  } catch (const Error& error) {
    throw Error(error.kind(), fmt::format("{}: {}", path.string(), error.what()));
  }
}

std::filesystem::path SharedFolder() {
  const char* folder = std::getenv("KILN_SHARED");
  return std::filesystem::path(folder != nullptr ? folder : "../shared") / "promql";
}

std::vector<std::filesystem::path> ScriptsAt(const std::filesystem::path& path) {
  if (!std::filesystem::is_directory(path)) return {path};
  std::vector<std::filesystem::path> paths;
  for (const std::filesystem::directory_entry& entry : std::filesystem::directory_iterator(path)) {
    if (entry.path().extension() == ".test") paths.push_back(entry.path());
  }
  std::ranges::sort(paths);
  return paths;
}

std::vector<std::vector<std::string>> ReadTsv(const std::filesystem::path& path) {
  std::vector<std::vector<std::string>> rows;
  std::ifstream file(path);
  std::string line;
  for (std::getline(file, line); std::getline(file, line);) {
    rows.push_back(absl::StrSplit(absl::StripTrailingAsciiWhitespace(line), absl::MaxSplits('\t', 2)));
  }
  return rows;
}

}  // namespace kiln::promql
