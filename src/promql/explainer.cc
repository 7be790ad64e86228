#include "promql/explainer.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <ranges>
#include <utility>

#include "compute/ceiling.h"
#include "promql/result_json.h"
#include "promql/text.h"

namespace kiln::promql {
namespace {

constexpr std::string_view kHostBackend = "cpu";

std::string FilterWords(const LabelFilter& filter, std::string_view keeps, std::string_view excludes) {
  return fmt::format(" {} ({})", filter.excludes ? excludes : keeps, fmt::join(filter.names, ", "));
}

std::string GroupingWords(const LabelFilter& grouping) {
  return grouping.names.empty() && !grouping.excludes ? "" : FilterWords(grouping, "by", "without");
}

std::string SelectorWords(const ScanOp& op, std::span<const Matcher> matchers) {
  constexpr std::array kSpellings = {"=", "!=", "=~", "!~"};
  std::vector<std::string> others;
  for (const Matcher& matcher : matchers) {
    if (matcher.name() == kMetricNameLabel && matcher.op() == MatchOp::kEqual && matcher.value() == op.metric) continue;
    others.push_back(
        fmt::format("{}{}{}", matcher.name(), kSpellings[static_cast<size_t>(matcher.op())], Quoted(matcher.value())));
  }
  return op.metric.value_or("") + (others.empty() ? "" : fmt::format("{{{}}}", fmt::join(others, ", ")));
}

struct OperationWords {
  std::span<const compute::Selection> selections;

  std::string operator()(const NumberOp& op) const { return FormatValue(op.value); }
  std::string operator()(const NegateOp& /*op*/) const { return "negate"; }
  std::string operator()(const CallOp& op) const {
    return std::string(op.call->function->name) + GroupingWords(op.call->grouping);
  }

  std::string operator()(const BinaryOp& op) const {
    const LabelFilter& signature = op.binary->matching.signature;
    return fmt::format("{}{}{}", op.binary->op->spelling, op.binary->returns_bool ? " bool" : "",
                       signature.excludes && signature.names.empty() ? "" : FilterWords(signature, "on", "ignoring"));
  }

  std::string operator()(const AggregateOp& op) const {
    const auto function = std::ranges::find_if(AllFunctions(), [&](const Function& any) {
      const auto* aggregation = std::get_if<compute::Aggregation>(&any.evaluation);
      return aggregation != nullptr && *aggregation == op.aggregation;
    });
    return std::string(function->name) + GroupingWords(op.grouping);
  }

  std::string operator()(const ScanOp& op) const {
    const std::string range = FormatDuration(op.request.windows.range_ms);
    std::string words = op.subquery ? fmt::format("subquery[{}:{}]", range, FormatDuration(op.subquery->step_ms))
                                    : SelectorWords(op, selections[op.request.selection].matchers);
    if (!op.subquery && op.request.function > compute::WindowFunction::kInstantTime)
      words += fmt::format("[{}]", range);
    if (op.call != nullptr) words = fmt::format("{}({})", op.call->function->name, words);
    if (op.aggregate) words = fmt::format("{} ({})", (*this)(*op.aggregate), words);
    return "scan " + words;
  }
};

void NoteScans(compute::Snapshot& snapshot, PlanPart& part) {
  for (const compute::ScanCost& cost : snapshot.TakeScanCosts()) {
    part.scans.push_back({cost, compute::ReadCeiling(cost.stats.backend)});
  }
}

}  // namespace

PlanPart& Explainer::Add(std::string_view backend, size_t inputs) {
  const double seconds = stopwatch_.Seconds();
  const tuning::StageTotals waits = tuning::ThreadStages();
  const auto waited = [&](tuning::Stage stage) {
    return waits[static_cast<size_t>(stage)].seconds - waits_before_[static_cast<size_t>(stage)].seconds;
  };
  nodes_.push_back({{.backend = backend,
                     .seconds = seconds,
                     .kernel_seconds = waited(tuning::Stage::kKernel),
                     .copy_seconds = waited(tuning::Stage::kPcie)},
                    {untaken_.end() - static_cast<ptrdiff_t>(inputs), untaken_.end()}});
  untaken_.resize(untaken_.size() - inputs);
  untaken_.push_back(nodes_.size() - 1);
  return nodes_.back().part;
}

void Explainer::Restart() {
  waits_before_ = tuning::ThreadStages();
  stopwatch_ = Stopwatch();
}

void Explainer::EndStage(std::string name) {
  Add(kHostBackend, 0).operation = std::move(name);
  ++stages_;
  Restart();
}

void Explainer::EndOperation(const Context& context, std::span<const compute::Selection> selections,
                             const Operation& operation, size_t operands, const Vector* result) {
  const bool has_cells = result != nullptr && result->rows() > 0 && result->values.steps > 0;
  if (has_cells) context.backend.Download({result->values.cells, 1, 1});
  PlanPart& part = Add(result != nullptr ? context.backend.name() : kHostBackend, operands);
  part.operation = std::visit(OperationWords{selections}, operation);
  if (result != nullptr) part.series = has_cells ? context.backend.RowsWithValues(result->values).size() : 0;
  NoteScans(context.snapshot, part);
  Restart();
}

void Explainer::EndGathering(const Context& context, std::span<const compute::Selection> selections,
                             const Operation& last, const Vector& result) {
  EndOperation(context, selections, last, 0, &result);
  nodes_.back().part.operation.insert(0, "on the owners: ");
}

Explanation Explainer::Finish(const Context& context, size_t series) {
  PlanPart& answer = Add(kHostBackend, untaken_.size() - stages_);
  answer.operation = "fetch and order the answer";
  answer.series = series;
  NoteScans(context.snapshot, answer);

  Explanation explanation = {{.operation = "query", .backend = context.backend.name(), .series = series}};
  for (const size_t stage : untaken_) nodes_[stage].part.depth = 1;
  for (std::vector<size_t> next(untaken_.rbegin(), untaken_.rend()); !next.empty();) {
    Node& node = nodes_[next.back()];
    next.pop_back();
    for (const size_t input : std::views::reverse(node.inputs)) {
      nodes_[input].part.depth = node.part.depth + 1;
      next.push_back(input);
    }
    explanation.front().seconds += node.part.seconds;
    explanation.push_back(std::move(node.part));
  }
  return explanation;
}

}  // namespace kiln::promql
