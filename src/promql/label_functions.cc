#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/error.h"
#include "model/column_builder.h"
#include "model/replacement.h"
#include "promql/builtins.h"
#include "promql/text.h"

// The functions that make labels. They work once for each distinct input, and not for each series.
namespace kiln::promql {
namespace {

void CheckLabelName(const Invocation& call, std::string_view role, std::string_view name) {
  if (IsLabelName(name)) return;
  FailExecution(fmt::format("invalid {} label name in {}(): {}", role, call.call.function->name, name));
}

// Sets the label that the call names first, in each group of rows, to `value_of(group, bytes)`, where `bytes` is the
// length of the values so far. Where that gives nothing, the label is left alone.
template <typename ValueOf>
Vector Relabel(Invocation& call, const Grouping& grouping, ValueOf&& value_of) {
  const std::string_view name = call.strings[0];
  Vector& vector = call.vectors[0];
  ColumnBuilder builder;
  std::vector<uint32_t> codes;
  const LabelColumn old = vector.labels.Column(name);
  builder.Recode(old, codes, std::identity());
  uint64_t bytes = 0;
  for (size_t group = 0; group < grouping.groups(); ++group) {
    call.interrupt.Check();
    const std::optional<std::string> value = value_of(group, bytes);
    if (!value) continue;
    bytes += value->size();
    const uint32_t code = builder.CodeOf(*value);
    for (const uint32_t row : grouping.RowsOf(group)) codes[row] = code;
  }
  call.budget.Hold(bytes + codes.size() * sizeof(uint32_t), "the new labels");
  vector.labels.Set(std::string(name), builder.Column(std::move(codes)));
  // Rows that differed can become equal only by losing a value.
  const bool is_new = std::ranges::all_of(old.codes, [](uint32_t code) { return code == 0; });
  return is_new ? vector : MergeEqualRows(call.backend, vector);
}

// Those that the selector's `=` matchers give, unless a later matcher names the label again.
LabelTable LabelsOfAbsent(const Expr& argument) {
  LabelTable labels(1);
  const auto* selector = std::get_if<Selector>(&argument.node);
  if (selector == nullptr) return labels;
  std::set<std::string_view> equated;
  for (const Matcher& matcher : selector->matchers) {
    if (matcher.name() == kMetricNameLabel) continue;
    const bool gives_value = matcher.op() == MatchOp::kEqual && equated.insert(matcher.name()).second;
    labels.Set(matcher.name(), ConstantColumn(1, gives_value ? matcher.value() : ""));
  }
  return labels;
}

}  // namespace

Vector builtins::LabelReplace(Invocation& call) {
  const std::string_view replacement = call.strings[1];
  const std::string source(call.strings[2]);
  RE2::Options options;
  options.set_log_errors(false);
  const RE2 regex(fmt::format("^(?s:{})$", call.strings[3]), options);
  if (!regex.ok()) FailExecution(fmt::format("invalid regular expression in label_replace(): {}", call.strings[3]));
  CheckLabelName(call, "destination", call.strings[0]);
  // A match keeps the place of every group for each instruction that is alive.
  constexpr int64_t kCapturesMax = 2'000'000;
  if (int64_t{regex.ProgramSize()} * regex.NumberOfCapturingGroups() > kCapturesMax) {
    throw Error(
        ErrorKind::kLimitExceeded,
        fmt::format("the regex of label_replace() has {} groups and {} compiled instructions, and their product "
                    "is past the limit of {}; write (?:...) for a group that is not used",
                    regex.NumberOfCapturingGroups(), regex.ProgramSize(), kCapturesMax));
  }

  const Groups sources(call.vectors[0].labels, {{source}});
  const LabelColumn values = sources.labels.Column(source);
  const uint64_t references = std::ranges::count(replacement, '$');
  std::vector<absl::string_view> groups(regex.NumberOfCapturingGroups() + 1);
  return Relabel(call, sources.grouping, [&](size_t i, uint64_t bytes) -> std::optional<std::string> {
    const std::string_view value = values[i];
    call.budget.Check(bytes + replacement.size() + references * value.size(), "the new labels");
    if (!regex.Match(value, 0, value.size(), RE2::UNANCHORED, groups.data(), static_cast<int>(groups.size())))
      return {};
    return ExpandReplacement(regex, groups, replacement);
  });
}

Vector builtins::LabelJoin(Invocation& call) {
  const std::vector<std::string> names(call.strings.begin() + 2, call.strings.end());
  for (const std::string& name : names) CheckLabelName(call, "source", name);
  CheckLabelName(call, "destination", call.strings[0]);

  const Groups sources(call.vectors[0].labels, {names});
  std::map<std::string_view, LabelColumn> columns;
  for (const std::string& name : names) {
    if (columns.contains(name)) continue;
    call.budget.Check((columns.size() + 1) * sources.labels.rows() * sizeof(uint32_t), "the labels to join");
    columns[name] = sources.labels.Column(name);
  }
  return Relabel(call, sources.grouping, [&](size_t i, uint64_t bytes) {
    std::string joined;
    for (const std::string& name : names) {
      if (&name != names.data()) joined.append(call.strings[1]);
      joined.append(columns[name][i]);
      call.budget.Check(bytes + joined.size(), "the new labels");
    }
    return std::optional(std::move(joined));
  });
}

Vector builtins::Absent(Invocation& call) {
  Scalar cells = AggregateAll(call.backend, call.vectors[0].values, compute::Aggregation::kGroup);
  for (double& cell : cells) cell = compute::IsAbsent(cell) ? 1 : compute::Absent();
  return {LabelsOfAbsent(*call.call.arguments[0]), UploadRow(call.backend, cells)};
}

}  // namespace kiln::promql
