#include "promql/testing/script_runner.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <re2/re2.h>

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <set>

#include "base/error.h"
#include "promql/lexer.h"
#include "promql/parser.h"

namespace kiln::promql {
namespace {

namespace fs = std::filesystem;

bool ValuesAgree(double a, double b) {
  constexpr double kTolerance = 1e-6;
  if (IsStale(a) || IsStale(b)) return IsStale(a) && IsStale(b);
  if (a == b || (std::isnan(a) && std::isnan(b))) return true;
  const double size = std::abs(a) + std::abs(b);
  if (a == 0 || b == 0 || size < DBL_MIN) return std::abs(a - b) < kTolerance * DBL_MIN;
  return std::abs(a - b) / std::min(size, DBL_MAX) < kTolerance;
}

bool SeriesAgree(const Series& a, const Series& b) {
  return a.labels == b.labels && a.samples.times_ms == b.samples.times_ms &&
         std::ranges::equal(a.samples.values, b.samples.values, ValuesAgree);
}

std::string DescribeAll(std::span<const Series> all) {
  constexpr size_t kShownMax = 12;
  std::string text = all.empty() ? " nothing" : "";
  for (const auto& [labels, samples] : all.first(std::min(all.size(), kShownMax))) {
    text += "\n    " + Describe(labels);
    for (size_t i = 0; i < std::min(samples.size(), kShownMax); ++i) {
      text += fmt::format(" {}@{}", samples.values[i], static_cast<double>(samples.times_ms[i]) / 1000);
    }
    if (samples.size() > kShownMax) text += " ...";
  }
  return all.size() > kShownMax ? text + "\n    ..." : text;
}

// These return what is wrong, or nothing.

std::string Compare(std::vector<Series> expected, std::vector<Series> actual, bool in_order) {
  if (!in_order) {
    std::ranges::sort(expected, {}, &Series::labels);
    std::ranges::sort(actual, {}, &Series::labels);
  }
  if (std::ranges::equal(expected, actual, SeriesAgree)) return "";
  return fmt::format("expected{}\n  but got{}", DescribeAll(expected), DescribeAll(actual));
}

std::string CheckAnnotations(const std::optional<std::vector<MessagePattern>>& patterns, std::string_view prefix,
                             const Answer& answer) {
  if (!patterns) return "";
  std::vector<std::string> texts;
  std::ranges::copy_if(answer.annotations, std::back_inserter(texts),
                       [&](const std::string& text) { return text.starts_with(prefix); });
  for (const MessagePattern& pattern : *patterns) {
    if (std::ranges::any_of(texts, [&](const std::string& text) { return pattern.Matches(text); })) continue;
    return fmt::format("expected {}\n  but got {}",
                       pattern.text.value_or(pattern.regex.value_or(fmt::format("{}...", prefix))), texts);
  }
  for (const std::string& text : texts) {
    if (std::ranges::none_of(*patterns, [&](const MessagePattern& pattern) { return pattern.Matches(text); })) {
      return "did not expect " + text;
    }
  }
  return "";
}

std::string CheckAnswer(const EvalCommand& eval, const Answer& answer) {
  // A script may write a scalar as a series without labels, and no series for an empty range vector.
  const bool loosely_typed = eval.type == ResultType::kVector && answer.type != ResultType::kString &&
                             (answer.type == ResultType::kScalar || eval.series.empty());
  if (answer.type != eval.type && !loosely_typed) return "the result has another type";
  if (answer.text != eval.text) return "got the string " + answer.text;
  if (answer.type == ResultType::kMatrix && !std::ranges::is_sorted(answer.series, {}, &Series::labels)) {
    return "the matrix is not sorted by labels";
  }
  std::string fault = Compare(eval.series, answer.series, eval.ordered);
  if (fault.empty()) fault = CheckAnnotations(eval.warnings, kWarningPrefix, answer);
  return fault.empty() ? CheckAnnotations(eval.infos, kInfoPrefix, answer) : fault;
}

// Whether the points that `query` gives at `time_ms` are those of the instant case.
std::string CheckRepeat(Subject& subject, const EvalCommand& eval, const Query& query, int64_t time_ms) {
  std::string fault;
  try {
    std::vector<Series> points;
    for (const auto& [labels, samples] : subject.Ask(query).series) {
      for (size_t i = 0; i < samples.size(); ++i) {
        if (samples.times_ms[i] == time_ms) points.push_back({labels, {{eval.query.start_ms}, {samples.values[i]}}});
      }
    }
    fault = Compare(eval.series, std::move(points), eval.ordered && !query.step_ms);
  } catch (const Error& error) {
    fault = std::string("failed with: ") + error.what();
  }
  if (fault.empty()) return "";
  if (query.step_ms) return "as the middle of a range query, " + fault;
  return fmt::format("as {} at {} ms, {}", query.text, time_ms, fault);
}

std::string CheckRepeats(Subject& subject, const EvalCommand& eval) {
  static const RE2 uses_query_span(R"((?i)\b(step|range|start|end)\s*\(\s*\))");
  if (RE2::PartialMatch(eval.query.text, uses_query_span)) return "";
  const int64_t time_ms = eval.query.start_ms;
  Query range = eval.query;
  range.start_ms = time_ms - kMinuteMs;
  range.end_ms = time_ms + kMinuteMs;
  range.step_ms = kMinuteMs;
  std::string fault = CheckRepeat(subject, eval, range, time_ms);
  const std::optional<std::string> text = PinnedAt(eval.query.text, time_ms);
  if (!text) return fault;
  for (const int64_t other_ms : {-10 * time_ms - kSecondMs, 10 * time_ms + kSecondMs}) {
    if (!fault.empty()) break;
    Query pinned = eval.query;
    pinned.text = *text;
    pinned.start_ms = pinned.end_ms = other_ms;
    fault = CheckRepeat(subject, eval, pinned, other_ms);
  }
  return fault;
}

std::string Check(Subject& subject, const EvalCommand& eval, Repeats repeats) {
  Answer answer;
  try {
    answer = subject.Ask(eval.query);
  } catch (const Error& error) {
    const std::string message = error.what();
    const bool blames_query =
        error.kind() == ErrorKind::kExecution ||
        (error.kind() == ErrorKind::kBadInput && message.find(" is not supported") == std::string::npos);
    return blames_query && eval.failure && eval.failure->Matches(message) ? "" : "failed with: " + message;
  }
  if (eval.failure) return "expected it to fail";
  std::string fault = CheckAnswer(eval, answer);
  const bool has_one_step = answer.type == ResultType::kVector || answer.type == ResultType::kScalar;
  return fault.empty() && has_one_step && repeats == Repeats::kAll ? CheckRepeats(subject, eval) : fault;
}

// Finds where the selectors and subqueries that PinnedAt must pin start.
class PinFinder {
 public:
  // False if `expr` reads the time of evaluation.
  bool Visit(const Expr& expr) {
    if (const auto* selector = std::get_if<Selector>(&expr.node)) {
      if (!selector->time.at) selectors_.insert({{expr.place.line, expr.place.column}, selector->range.has_value()});
    } else if (const auto* subquery = std::get_if<Subquery>(&expr.node)) {
      if (!subquery->time.at) selectors_.insert({{subquery->bracket.line, subquery->bracket.column}, true});
    } else if (const auto* unary = std::get_if<Unary>(&expr.node)) {
      return Visit(*unary->operand);
    } else if (const auto* binary = std::get_if<Binary>(&expr.node)) {
      return Visit(*binary->left) && Visit(*binary->right);
    } else if (const auto* call = std::get_if<Call>(&expr.node)) {
      const std::string_view name = call->function->name;
      const bool is_date_of_now = call->arguments.empty() && call->function->signature == "v?";
      const bool is_step_time = name == "timestamp" && !std::holds_alternative<Selector>(call->arguments[0]->node);
      if (is_date_of_now || is_step_time || name == "time" || name == "predict_linear" || name == "info") return false;
      return std::ranges::all_of(call->arguments, [&](const ExprPtr& argument) { return Visit(*argument); });
    }
    return true;
  }

  // The symbol or word that ends what starts at the next token, if that is to be pinned.
  std::optional<std::string_view> LastToken(const TokenStream& tokens) const {
    const Token& first = tokens.Peek();
    const auto found = selectors_.find({first.place.line, first.place.column});
    if (found == selectors_.end()) return std::nullopt;
    if (found->second) return "]";
    return first.Is("{") || tokens.Peek(1).Is("{") ? "}" : first.text;
  }

 private:
  std::map<std::pair<uint32_t, uint32_t>, bool> selectors_;  // By line and column: whether it has brackets.
};

// The lines of each file's cases that must pass.
std::map<std::string, std::set<int>> ReadWantedCases(const fs::path& table) {
  std::map<std::string, std::set<int>> wanted;
  for (const std::vector<std::string>& row : ReadTsv(table)) {
    if (row.at(2) == "core" || row[2] == "promql-experimental-functions") wanted[row[0]].insert(std::stoi(row[1]));
  }
  return wanted;
}

}  // namespace

ScriptOutcome RunScript(std::span<const Command> commands, Subject& subject, Repeats repeats) {
  ScriptOutcome outcome;
  // Loads wait for a case that reads them, so that those of cases left out cost nothing.
  std::vector<const LoadCommand*> loads;
  subject.Clear();
  for (const Command& command : commands) {
    if (const auto* eval = std::get_if<EvalCommand>(&command)) {
      for (const LoadCommand* load : loads) subject.Load(load->series);
      loads.clear();
      const std::string fault = Check(subject, *eval, repeats);
      outcome.passed += fault.empty();
      if (!fault.empty()) outcome.failures.push_back(fmt::format("{}: {}\n  {}", eval->line, eval->query.text, fault));
    } else if (const auto* load = std::get_if<LoadCommand>(&command)) {
      loads.push_back(load);
    } else {
      loads.clear();
      subject.Clear();
    }
  }
  return outcome;
}

ScriptOutcome RunScriptsAt(const fs::path& path, Subject& subject, Repeats repeats) {
  const fs::path table = (fs::is_directory(path) ? path : path.parent_path()) / "CASES.tsv";
  const bool has_table = fs::exists(table);
  std::map<std::string, std::set<int>> wanted = ReadWantedCases(table);
  ScriptOutcome total;
  for (const fs::path& script : ScriptsAt(path)) {
    std::set<int>& lines = wanted[script.filename().string()];
    std::vector<Command> commands = ReadScript(script);
    std::erase_if(commands, [&](const Command& command) {
      const auto* eval = std::get_if<EvalCommand>(&command);
      return has_table && eval && lines.erase(eval->line) == 0;
    });
    ScriptOutcome outcome = RunScript(commands, subject, repeats);
    for (const int line : lines) outcome.failures.push_back(fmt::format("{}: CASES.tsv expects a case here", line));
    for (const std::string& failure : outcome.failures) total.failures.push_back(script.string() + ':' + failure);
    total.passed += outcome.passed;
  }
  return total;
}

std::optional<std::string> PinnedAt(const std::string& query, int64_t time_ms) {
  PinFinder finder;
  if (!finder.Visit(*Parse(query))) return std::nullopt;
  std::string pinned;
  std::optional<std::string_view> last;
  for (TokenStream tokens(query); tokens.Peek().kind != TokenKind::kEnd;) {
    if (!last) last = finder.LastToken(tokens);
    const Token& token = tokens.Next();
    pinned.append(token.text).append(" ");
    if (last != token.text) continue;
    pinned += fmt::format("@ {} ", static_cast<double>(time_ms) / 1000);
    last.reset();
  }
  return pinned;
}

}  // namespace kiln::promql
