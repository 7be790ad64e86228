#include "promql/scan.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "promql/aggregate.h"
#include "promql/text.h"

namespace kiln::promql {
namespace {

using compute::Arguments;
using compute::WindowFunction;

bool HasEqualRows(const LabelTable& labels) { return labels.Classify().count < labels.rows(); }

bool IsCounterName(std::string_view name) {
  constexpr std::array kSuffixes = {"_total", "_sum", "_count", "_bucket"};
  return name.empty() || std::ranges::any_of(kSuffixes, [&](const char* suffix) { return name.ends_with(suffix); });
}

// The scan groups the series as they are stored, so a name that is dropped first must be kept out of the groups.
compute::GroupBy FusedGroupBy(const AggregateOp& op, bool drops_name) {
  std::vector<std::string> names = FilteredNames(op.grouping);
  if (drops_name) {
    const std::vector<std::string>& metadata = MetadataLabels();
    std::erase_if(names, [&](const std::string& name) { return std::ranges::count(metadata, name) != 0; });
    if (op.grouping.excludes) names.insert(names.end(), metadata.begin(), metadata.end());
  }
  return {op.aggregation, std::move(names), op.grouping.excludes};
}

class Scanner {
 public:
  Scanner(const Context& context, const ScanOp& op, const Vector* subquery)
      : context_(context),
        backend_(context.backend),
        op_(op),
        subquery_(subquery),
        labels_(subquery ? subquery->labels : context.snapshot.Labels(op.request.selection)) {}

  Vector Run(std::span<const Scalar> scalars) {
    compute::ScanRequest request = op_.request;
    if (!scalars.empty()) request.arguments = ArgumentsOf(scalars);
    CheckArguments(request.arguments);
    const std::vector<std::string> names = CountedMetrics(labels_);
    const bool doubts_names = !std::ranges::all_of(names, IsCounterName);

    if (!NamelessRowsCollide() && !(doubts_names && names.size() > 1)) {
      if (op_.aggregate) request.group_by = FusedGroupBy(*op_.aggregate, op_.DropsName());
      Vector result = Read(std::move(request));
      if (doubts_names && !backend_.RowsWithValues(result.values).empty()) NoteUnlessCounter(names[0]);
      return WithoutDroppedName(std::move(result));
    }
    Vector present = WithoutAbsentRows(backend_, Read(std::move(request)));
    for (const std::string& name : CountedMetrics(present.labels)) NoteUnlessCounter(name);
    present = WithoutDroppedName(std::move(present));
    if (HasEqualRows(present.labels)) FailSameLabels();
    return op_.aggregate ? Aggregate(backend_, *op_.aggregate, present) : present;
  }

 private:
  Vector Read(compute::ScanRequest request) const {
    const auto differ = [](const Arguments& a, const Arguments& b) {
      return BitsOf(a.first) != BitsOf(b.first) || BitsOf(a.second) != BitsOf(b.second);
    };
    if (op_.is_pinned && std::ranges::adjacent_find(request.arguments, differ) != request.arguments.end()) {
      request.windows.step_ms = 0;
      request.windows.steps = op_.steps.count;
    }
    if (!request.arguments.empty()) request.arguments.resize(request.windows.steps);
    const auto scan_subquery = [&](const compute::ScanSpec& spec) {
      return backend_.ScanMatrix(subquery_->values, *op_.subquery, spec);
    };
    auto [labels, values] =
        subquery_ ? compute::ScanRows(request, labels_, scan_subquery) : context_.snapshot.Scan(request);
    if (values.steps < op_.steps.count) values = backend_.RepeatStep(values, op_.steps.count);
    return {std::move(labels), std::move(values)};
  }

  Vector WithoutDroppedName(Vector vector) const {
    if (op_.DropsName()) vector.labels = vector.labels.Drop(MetadataLabels());
    return vector;
  }

  bool NamelessRowsCollide() const {
    if (!op_.DropsName()) return false;
    const std::string name(kMetricNameLabel);
    return MetadataVaries(op_.metric ? labels_.Drop({&name, 1}) : labels_) &&
           HasEqualRows(labels_.Drop(MetadataLabels()));
  }

  std::vector<Arguments> ArgumentsOf(std::span<const Scalar> scalars) const {
    std::vector<Arguments> arguments(op_.steps.count);
    for (uint32_t step = 0; step < arguments.size(); ++step) {
      const int64_t after_window_ms = op_.steps[step] - op_.request.windows.End(op_.is_pinned ? 0 : step);
      const bool predicts = op_.request.function == WindowFunction::kPrediction;
      arguments[step] = {scalars.front()[step], predicts ? static_cast<double>(after_window_ms) : scalars.back()[step]};
    }
    return arguments;
  }

  // A bad argument counts only at the steps where some window has a sample.
  void CheckArguments(std::span<const Arguments> arguments) const {
    const bool smooths = op_.request.function == WindowFunction::kSmoothing;
    const auto is_bad_factor = [](double factor) { return factor <= 0 || factor >= 1; };
    const auto is_bad = [&](const Arguments& at) {
      if (smooths) return is_bad_factor(at.first) || is_bad_factor(at.second);
      return op_.request.function == WindowFunction::kQuantile && !(at.first >= 0 && at.first <= 1);
    };
    if (std::ranges::none_of(arguments, is_bad)) return;
    const Vector any = Read({op_.request.selection, WindowFunction::kPresent, op_.request.windows, compute::GroupBy()});
    const std::vector<double> present = AggregateAll(backend_, any.values, compute::Aggregation::kGroup);
    for (size_t step = 0; step < arguments.size(); ++step) {
      if (compute::IsAbsent(present[step]) || !is_bad(arguments[step])) continue;
      const auto [first, second] = arguments[step];
      if (smooths) {
        FailExecution(is_bad_factor(first)
                          ? fmt::format("invalid smoothing factor. Expected: 0 < sf < 1, got: {:f}", first)
                          : fmt::format("invalid trend factor. Expected: 0 < tf < 1, got: {:f}", second));
      }
      context_.annotations.WarnUnlessQuantile(op_.call->arguments[0]->place, first);
    }
  }

  // The distinct metrics among `rows`, if the function takes them for counters.
  std::vector<std::string> CountedMetrics(const LabelTable& rows) const {
    const WindowFunction function = op_.request.function;
    if ((function != WindowFunction::kRate && function != WindowFunction::kIncrease) || rows.rows() == 0) return {};
    if (op_.metric) return {*op_.metric};
    const LabelColumn column = Groups(rows, {{std::string(kMetricNameLabel)}}).labels.Column(kMetricNameLabel);
    std::vector<std::string> names(column.codes.size());
    for (size_t i = 0; i < names.size(); ++i) names[i] = column[i];
    return names;
  }

  void NoteUnlessCounter(std::string_view name) const {
    if (IsCounterName(name)) return;
    context_.annotations.infos.Add(
        op_.call->arguments[0]->place,
        "metric might not be a counter, name does not end in _total/_sum/_count/_bucket: " + Quoted(name));
  }

  const Context& context_;
  compute::Backend& backend_;
  const ScanOp& op_;
  const Vector* subquery_;
  const LabelTable& labels_;
};

}  // namespace

Vector Scan(const Context& context, const ScanOp& op, std::span<const Scalar> scalars, const Vector* subquery) {
  return Scanner(context, op, subquery).Run(scalars);
}

}  // namespace kiln::promql
