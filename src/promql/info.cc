#include <algorithm>
#include <map>

#include "model/column_builder.h"
#include "promql/builtins.h"

// info(): adds to each series the labels of the info metrics that have its `instance` and `job`.
namespace kiln::promql {
namespace {

using Rows = std::vector<uint32_t>;

bool IsOfName(const Matcher& matcher) { return matcher.name() == kMetricNameLabel; }

class Enricher {
 public:
  explicit Enricher(Invocation& call)
      : call_(call), base_(call.vectors[0]), info_(call.vectors[1]), matchers_(builtins::InfoMatchers(call.call)) {
    for (const Matcher& matcher : matchers_) {
      if (IsOfName(matcher)) continue;
      wanted_.push_back(matcher.name());
      needs_info_ = needs_info_ || !matcher.Matches("");
    }
  }

  Vector Run() {
    const LabelFilter identity = {{"instance", "job"}};
    // A row with neither label goes first, so that those which lack both get the identity 0.
    const LabelTable both =
        LabelTable::Concatenate(ApplyFilter(base_.labels, identity), ApplyFilter(info_.labels, identity));
    const LabelTable::Classes identities = LabelTable::Concatenate(LabelTable(1), both).Classify();
    const auto of_base = std::span(identities.of_row).subspan(1, base_.rows());
    const auto of_info = std::span(identities.of_row).last(info_.rows());

    std::vector<Rows> base_rows(identities.count);
    Rows untouched;
    const LabelColumn names = base_.labels.Column(kMetricNameLabel);
    for (uint32_t row = 0; row < base_.rows(); ++row)
      (IsInfoMetric(names[row]) ? untouched : base_rows[of_base[row]]).push_back(row);
    std::vector<Rows> info_rows(identities.count);
    Rows used;
    for (uint32_t row = 0; row < info_.rows(); ++row) {
      if (of_info[row] == 0 || base_rows[of_info[row]].empty()) continue;
      info_rows[of_info[row]].push_back(static_cast<uint32_t>(used.size()));
      used.push_back(row);
    }
    call_.budget.Hold(used.size() * call_.steps.count * sizeof(double), "the info series");
    info_ = TakeRows(call_.backend, info_, std::move(used));
    times_ = call_.backend.Download(info_.values);
    info_names_ = info_.labels.Column(kMetricNameLabel);

    AddVariant({}, Scalar(call_.steps.count, 1), untouched);
    for (size_t i = 0; i < base_rows.size(); ++i) {
      if (!base_rows[i].empty()) AddVariants(info_rows[i], base_rows[i]);
    }
    return Assemble();
  }

 private:
  bool IsInfoMetric(std::string_view name) const {
    return std::ranges::all_of(matchers_,
                               [&](const Matcher& matcher) { return !IsOfName(matcher) || matcher.Matches(name); });
  }

  // Of each info metric, the row with the newest sample.
  Rows NewestAt(uint32_t step, const Rows& candidates) const {
    Rows newest;
    for (const uint32_t row : candidates) {
      const double time = times_.Row(row)[step];
      if (compute::IsAbsent(time)) continue;
      const auto rival =
          std::ranges::find(newest, info_names_.codes[row], [&](uint32_t other) { return info_names_.codes[other]; });
      if (rival == newest.end()) {
        newest.push_back(row);
      } else if (time == times_.Row(*rival)[step]) {
        FailExecution("found duplicate series for info metric " + std::string(info_names_[row]));
      } else if (time > times_.Row(*rival)[step]) {
        *rival = row;
      }
    }
    return newest;
  }

  // A variant is a choice of info rows, and the steps at which it holds.
  void AddVariants(const Rows& candidates, const Rows& base_rows) {
    call_.interrupt.Check();
    std::map<Rows, Rows> steps_of_choice;
    for (uint32_t step = 0; step < call_.steps.count; ++step)
      steps_of_choice[NewestAt(step, candidates)].push_back(step);
    for (const auto& [choice, steps] : steps_of_choice) {
      if (choice.empty() && needs_info_) continue;
      Scalar mask(call_.steps.count, compute::Absent());
      for (const uint32_t step : steps) mask[step] = 1;
      AddVariant(choice, mask, base_rows);
    }
  }

  void AddVariant(const Rows& choice, const Scalar& mask, const Rows& base_rows) {
    call_.budget.Hold(mask.size() * sizeof(double) + 2 * base_rows.size() * sizeof(uint32_t), "the info series");
    masks_.insert(masks_.end(), mask.begin(), mask.end());
    base_of_pair_.insert(base_of_pair_.end(), base_rows.begin(), base_rows.end());
    variant_of_pair_.resize(base_of_pair_.size(), static_cast<uint32_t>(choices_.size()));
    choices_.push_back(choice);
  }

  Vector Assemble() const {
    compute::Backend& backend = call_.backend;
    const compute::Operand masks = {backend.Upload(masks_, call_.steps.count), variant_of_pair_};
    const compute::Matrix values =
        backend.Combine(compute::Arithmetic::kIfPresent, {base_.values, base_of_pair_}, masks, base_of_pair_.size());
    const Rows pairs = backend.RowsWithValues(values);
    Vector result = TakeRows(backend, {base_.labels.Take(base_of_pair_), values}, pairs);
    for (const std::string& name : (wanted_.empty() ? info_.labels : info_.labels.Keep(wanted_)).Names()) {
      if (name != kMetricNameLabel) result.labels.Set(name, Enriched(name, result.labels.Column(name), pairs));
    }
    return MergeEqualRows(backend, result);
  }

  // A series' own value of a label stays.
  LabelColumn Enriched(const std::string& name, const LabelColumn& own, const Rows& pairs) const {
    const LabelColumn offered = info_.labels.Column(name);
    ColumnBuilder builder;
    Rows codes;
    builder.Recode(own, codes, std::identity());
    for (size_t row = 0; row < pairs.size(); ++row) {
      if (own.codes[row] != 0) continue;
      for (const uint32_t info_row : choices_[variant_of_pair_[pairs[row]]]) {
        if (offered.codes[info_row] == 0) continue;
        const uint32_t code = builder.CodeOf(offered[info_row]);
        if (codes[row] != 0 && codes[row] != code) FailExecution("conflicting label: " + name);
        codes[row] = code;
      }
    }
    return builder.Column(std::move(codes));
  }

  Invocation& call_;
  const Vector& base_;
  Vector info_;
  std::vector<Matcher> matchers_;
  std::vector<std::string> wanted_;  // The labels to add; all if empty.
  bool needs_info_ = false;          // If so, a sample without any is dropped.

  compute::HostMatrix times_;
  LabelColumn info_names_;
  std::vector<Rows> choices_;  // By variant.
  std::vector<double> masks_;  // A row for each variant.
  Rows base_of_pair_;          // A pair is a base row in one variant.
  Rows variant_of_pair_;
};

}  // namespace

std::vector<Matcher> builtins::InfoMatchers(const Call& call) {
  std::vector<Matcher> matchers;
  if (call.arguments.size() > 1) matchers = std::get<Selector>(call.arguments[1]->node).matchers;
  const auto names_metrics = [](const Matcher& matcher) {
    return IsOfName(matcher) && (matcher.op() == MatchOp::kEqual || matcher.op() == MatchOp::kRegex);
  };
  if (std::ranges::none_of(matchers, IsOfName)) {
    matchers.emplace_back(std::string(kMetricNameLabel), MatchOp::kEqual, "target_info");
  } else if (std::ranges::none_of(matchers, names_metrics)) {
    matchers.emplace_back(std::string(kMetricNameLabel), MatchOp::kRegex, ".+_info");
  }
  return matchers;
}

Vector builtins::Info(Invocation& call) { return Enricher(call).Run(); }

}  // namespace kiln::promql
