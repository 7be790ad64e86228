#include "promql/testing/script_runner.h"

#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "base/error.h"
#include "promql/testing/test_store.h"

namespace kiln::promql {
namespace {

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
  std::string text;
  for (const auto& [labels, samples] : all) {
    text += "\n    " + Describe(labels);
    for (size_t i = 0; i < samples.size(); ++i) text += fmt::format(" {}@{}", samples.values[i], samples.times_ms[i]);
  }
  return text;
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

std::string CheckAsMiddleStep(compute::Source& source, const EvalCommand& eval) {
  const int64_t time_ms = eval.query.start_ms;
  std::vector<Series> middle;
  for (const auto& [labels, samples] :
       SeriesOf(Evaluate(source, {eval.query.text, time_ms - kMinuteMs, time_ms + kMinuteMs, kMinuteMs}))) {
    for (size_t i = 0; i < samples.size(); ++i) {
      if (samples.times_ms[i] == time_ms) middle.push_back({labels, {{time_ms}, {samples.values[i]}}});
    }
  }
  const std::string fault = Compare(eval.series, std::move(middle), /*in_order=*/false);
  return fault.empty() ? "" : "as the middle of a range query, " + fault;
}

std::string Check(compute::Source& source, const EvalCommand& eval) {
  static const RE2 uses_query_span(R"((?i)\b(step|range|start|end)\(\))");
  const Result result = Evaluate(source, eval.query);
  if (eval.failure) return "expected it to fail";
  // A script may write a scalar as a series without labels, and no series for an empty range vector.
  const bool loosely_typed = eval.type == ResultType::kVector && result.type != ResultType::kString &&
                             (result.type == ResultType::kScalar || eval.series.empty());
  if (result.type != eval.type && !loosely_typed) return "the result has another type";
  if (result.type == ResultType::kString) return result.text == eval.text ? "" : "got the string " + result.text;
  const std::vector<Series> series = SeriesOf(result);
  const bool is_matrix = result.type == ResultType::kMatrix;
  if (is_matrix && !std::ranges::is_sorted(series, {}, &Series::labels)) return "the matrix is not sorted by labels";
  std::string fault = Compare(eval.series, series, eval.ordered);
  if (!fault.empty() || is_matrix || RE2::PartialMatch(eval.query.text, uses_query_span)) return fault;
  return CheckAsMiddleStep(source, eval);
}

class ScriptRunner {
 public:
  ScriptRunner(std::shared_ptr<compute::Accelerator> accelerator, Placement placement)
      : accelerator_(std::move(accelerator)), placement_(placement) {}

  const ScriptOutcome& outcome() const { return outcome_; }

  void operator()(const ClearCommand&) {
    loads_.clear();
    store_.reset();
  }

  void operator()(const LoadCommand& load) { loads_.push_back(&load); }

  void operator()(const EvalCommand& eval) {
    storage::Store& store = LoadedStore();
    std::string fault;
    try {
      fault = Check(store, eval);
    } catch (const Error& error) {
      const std::string message = error.what();
      if (error.kind() == ErrorKind::kBadInput && message.ends_with(" is not supported yet")) {
        ++outcome_.unsupported;
        return;
      }
      const bool blames_query = error.kind() == ErrorKind::kBadInput || error.kind() == ErrorKind::kExecution;
      if (!blames_query || !eval.failure || !eval.failure->Matches(message)) fault = "failed with: " + message;
    }
    if (fault.empty()) {
      ++outcome_.passed;
      outcome_.unchecked_annotations += std::ssize(eval.annotations);
    } else {
      outcome_.failures.push_back(fmt::format("line {}: {}\n  {}", eval.line, eval.query.text, fault));
    }
  }

 private:
  // Loads wait for a case that reads them, so that those of cases left out cost nothing.
  storage::Store& LoadedStore() {
    if (!store_) store_.emplace(accelerator_);
    storage::Store& store = **store_;
    for (const LoadCommand* load : loads_) WriteSeries(store, load->series);
    if (placement_ == Placement::kBlocks && !loads_.empty()) store.Flush();
    loads_.clear();
    return store;
  }

  std::shared_ptr<compute::Accelerator> accelerator_;
  Placement placement_;
  std::vector<const LoadCommand*> loads_;
  std::optional<TestStore> store_;
  ScriptOutcome outcome_;
};

}  // namespace

ScriptOutcome RunScript(std::span<const Command> commands, const std::shared_ptr<compute::Accelerator>& accelerator,
                        Placement placement) {
  ScriptRunner runner(accelerator, placement);
  for (const Command& command : commands) std::visit(runner, command);
  return runner.outcome();
}

}  // namespace kiln::promql
