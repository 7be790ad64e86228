#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/time.h"
#include "promql/ast.h"
#include "promql/testing/oracle/oracle.h"

// What the oracle's files share.
namespace kiln::promql::oracle {

using Times = std::span<const int64_t>;
using Steps = std::vector<Instant>;  // One for each of some times.

inline const std::string kName = "__name__";

// One query's evaluation.
class Evaluator {
 public:
  Evaluator(std::span<const Series> stored, const Query& query, Outcome& outcome)
      : stored_(stored), query_(query), outcome_(outcome) {}

  // Of a scalar or an instant vector.
  Steps Evaluate(const Expr& expr, Times times);
  // Evaluates each scalar and instant vector among the arguments. The others get no steps.
  std::vector<Steps> EvaluateArguments(const Call& call, Times times);
  // An instant selector; or, for each series, when its sample was taken.
  Steps Select(std::span<const Matcher> matchers, Times times, bool gives_time = false);

  // Sorted by labels.
  std::vector<const Series*> Matching(std::span<const Matcher> matchers) const;
  // The times at which a selector or a subquery reads.
  std::vector<int64_t> Shifted(const TimeModifiers& modifiers, Times times) const;
  QuerySpan span() const;
  const Query& query() const { return query_; }

  Labels Intern(LabelSet labels) { return &*outcome_.labels->insert(std::move(labels)).first; }
  void Annotate(std::string_view prefix, std::string_view text, bool is_sure = true);
  void CheckQuantile(Cell q);
  // For what may decide whether the query fails.
  void NoteDoubt() { outcome_.has_doubt = true; }

 private:
  Steps EvaluateNode(const Expr& expr, Times times);

  std::span<const Series> stored_;
  const Query& query_;
  Outcome& outcome_;
};

// A change of labels, worked out once for each set.
class Relabeling {
 public:
  Relabeling(Evaluator& evaluator, std::function<void(LabelSet&)> change)
      : evaluator_(evaluator), change_(std::move(change)) {}

  Labels operator()(Labels labels);

 private:
  Evaluator& evaluator_;
  std::function<void(LabelSet&)> change_;
  std::unordered_map<Labels, Labels> known_;
};

void DropName(LabelSet& labels);
// Leaves the labels that `by`, `on`, `without` or `ignoring` count.
void KeepCounted(LabelSet& labels, const LabelFilter& filter);
// Empty if it is missing.
std::string ValueOf(const LabelSet& labels, const std::string& name);
// An empty value removes it.
void SetLabel(LabelSet& labels, const std::string& name, const std::string& value);
bool IsLabelName(std::string_view name);

struct Group {
  Labels labels;
  std::vector<Element> members;
};
// In the order of their first members.
std::vector<Group> GroupBy(const Instant& instant, Relabeling& key);

// Throws kExecution.
[[noreturn]] void Fail(const std::string& message);
[[noreturn]] void FailSameLabels();

// Empty steps, open wherever one of the operands is not sure.
Steps StepsAfter(std::span<const Steps> operands, size_t steps);
inline Cell ScalarOf(const Instant& instant) { return instant.elements.front().cell; }
inline const std::string& StringOf(const ExprPtr& expr) { return std::get<String>(expr->node).value; }
// As Go's %g.
std::string GoText(double value);

// Each evaluates one family of calls.
bool IsAggregator(std::string_view name);
Steps EvaluateAggregation(Evaluator& evaluator, const Call& call, Times times);
Steps EvaluateWindowFunction(Evaluator& evaluator, const Call& call, Times times);
Steps EvaluateHistogramFunction(Evaluator& evaluator, const Call& call, Times times);
Steps EvaluateInfo(Evaluator& evaluator, const Call& call, Times times);
Steps EvaluateFunction(Evaluator& evaluator, const Call& call, Times times);
Steps EvaluateBinary(Evaluator& evaluator, const Binary& binary, Times times);

// A range vector as a query's result.
std::map<int64_t, Instant> EvaluateRangeVector(Evaluator& evaluator, const Expr& expr, int64_t time_ms);
// One element at the steps where `present` has none, labelled as `absent` labels it.
Steps Absent(Evaluator& evaluator, const Expr& argument, Steps present);

// Whether `a` comes first, with NaN last.
bool RanksBefore(double a, double b, bool descending);

}  // namespace kiln::promql::oracle
