// Classic histograms.

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <fmt/format.h>

#include <algorithm>

#include "promql/testing/oracle/parts.h"

namespace kiln::promql::oracle {
namespace {

struct Bucket {
  double bound = 0;
  Cell count;
};

// Sorted by their bounds, each once.
using Buckets = std::vector<Bucket>;

std::string ForMetric(const LabelSet& labels) {
  return labels.contains(kName) ? fmt::format(" for metric name \"{}\"", labels.at(kName)) : "";
}

Buckets BucketsOf(Evaluator& evaluator, const Group& group) {
  std::map<double, Cell> counts;
  for (const Element& member : group.members) {
    const std::string text = ValueOf(*member.labels, "le");
    double bound = 0;
    if (absl::StripAsciiWhitespace(text) != text || !absl::SimpleAtod(text, &bound)) {
      evaluator.Annotate(kWarningPrefix,
                         fmt::format(R"(bucket label "le" is missing or has a malformed value of "{}"{})", text,
                                     ForMetric(*member.labels)));
    } else if (const auto [bucket, is_new] = counts.emplace(bound, member.cell); !is_new) {
      bucket->second = Calculate("+", bucket->second, member.cell);
    }
  }
  Buckets buckets;
  for (const auto& [bound, count] : counts) buckets.push_back({bound, count});
  return buckets;
}

double LargestError(const Buckets& buckets) {
  return std::ranges::max(buckets, {}, [](const Bucket& bucket) { return bucket.count.error; }).count.error;
}

void ForceMonotonic(Evaluator& evaluator, const LabelSet& labels, Buckets& buckets) {
  const double doubt = 2 * LargestError(buckets);
  for (size_t i = 1; i < buckets.size(); ++i) {
    const double before = buckets[i - 1].count.value;
    double& count = buckets[i].count.value;
    const double noise = 1e-12 * std::min(std::abs(count) + std::abs(before), DBL_MAX);
    const bool is_noise = count != 0 && before != 0 && std::abs(count - before) < noise;
    const bool falls = count < before && !is_noise;
    if (falls || (doubt > 0 && !(count > before + doubt))) {
      evaluator.Annotate(kInfoPrefix,
                         "input to histogram_quantile needed to be fixed for monotonicity (see https://prometheus.io/"
                         "docs/prometheus/latest/querying/functions/#histogram_quantile)" +
                             ForMetric(labels),
                         doubt == 0 || count + doubt + noise < before);
    }
    if (falls || is_noise) count = before;
  }
}

// The value below which `rank` observations lie.
double ValueAtRank(const Buckets& buckets, double rank) {
  // A bisection, which is no scan if a count is NaN.
  size_t found = 0;
  for (size_t end = buckets.size() - 1; found < end;) {
    const size_t middle = (found + end) / 2;
    if (buckets[middle].count.value >= rank) {
      end = middle;
    } else {
      found = middle + 1;
    }
  }
  if (found == buckets.size() - 1) return buckets[found - 1].bound;
  if (found == 0 && buckets[0].bound <= 0) return buckets[0].bound;
  const Bucket below = found == 0 ? Bucket() : buckets[found - 1];
  const double share = (rank - below.count.value) / (buckets[found].count.value - below.count.value);
  return below.bound + (buckets[found].bound - below.bound) * share;
}

Cell HistogramQuantile(Evaluator& evaluator, const LabelSet& labels, Cell q, Buckets buckets) {
  if (!q.IsExact()) evaluator.NoteDoubt();
  if (!(q.value >= 0 && q.value <= 1)) return Quantile(q, {});
  if (buckets.back().bound != HUGE_VAL) return Near(NAN, 0, q.IsExact() ? 0 : HUGE_VAL);
  ForceMonotonic(evaluator, labels, buckets);
  const double total = buckets.back().count.value;
  const double doubt = LargestError(buckets);
  const double value = buckets.size() < 2 || total == 0 ? NAN : ValueAtRank(buckets, q.value * total);
  if (q.IsExact() && (doubt == 0 || buckets.size() < 2)) return {value};
  // Moving every count by up to `doubt` does no more than moving the rank by twice that.
  const Cell rank{q.value * total, 2 * doubt + 4e-12 * std::abs(total)};
  const auto is_finite = [](const Bucket& bucket) { return std::isfinite(bucket.count.value); };
  if (!q.IsExact() || !(rank.low() > 0) || !std::ranges::all_of(buckets, is_finite)) return Any(value);
  return Across(rank, {}, [&](double at, double) { return ValueAtRank(buckets, at); });
}

// The number of observations up to `value`.
double RankOf(const Buckets& buckets, double value) {
  const double total = buckets.back().count.value;
  double start = buckets.front().bound <= 0 ? -HUGE_VAL : 0;
  double rank = 0;
  for (const auto& [end, count] : buckets) {
    if (value <= start) break;
    if (value < end) {
      rank = start == -HUGE_VAL ? count.value : rank + (count.value - rank) * (value - start) / (end - start);
      break;
    }
    start = end;
    rank = count.value;
  }
  return rank > total ? total : rank;
}

Cell HistogramFraction(Cell lower, Cell upper, const Buckets& buckets) {
  const Cell total = buckets.back().count;
  const bool is_sure = lower.IsExact() && upper.IsExact() && !AreTooClose(total, {0});
  if (buckets.back().bound != HUGE_VAL || total.value == 0 || std::isnan(lower.value) || std::isnan(upper.value)) {
    return Near(NAN, 0, is_sure ? 0 : HUGE_VAL);
  }
  if (lower.value >= upper.value) return Near(0, 0, is_sure ? 0 : HUGE_VAL);
  const double doubt = LargestError(buckets);
  const auto rank = [&](Cell bound) { return Near(RankOf(buckets, bound.value), 1e-14, is_sure ? doubt : HUGE_VAL); };
  return Calculate("/", Calculate("-", rank(upper), rank(lower)), total);
}

// As OpenMetrics writes a float.
std::string QuantileText(double q) {
  const std::string text = GoText(q == 0 ? 0 : q);
  return text.find_first_not_of("-0123456789") == std::string::npos ? text + ".0" : text;
}

}  // namespace

Steps EvaluateHistogramFunction(Evaluator& evaluator, const Call& call, Times times) {
  const std::string_view name = call.function->name;
  const std::vector<Steps> arguments = evaluator.EvaluateArguments(call, times);
  Steps result = StepsAfter(arguments, times.size());
  if (arguments.size() == 1) return result;  // These read only native histograms.
  const Steps& input = arguments[call.function->signature.find('v')];
  Relabeling key(evaluator, [](LabelSet& labels) { labels.erase("le"); });
  Relabeling nameless(evaluator, DropName);
  for (size_t step = 0; step < times.size(); ++step) {
    std::vector<Cell> scalars;
    for (size_t i = 0; i < arguments.size(); ++i) {
      if (call.arguments[i]->type != ValueType::kScalar) continue;
      scalars.push_back(ScalarOf(arguments[i][step]));
      if (name != "histogram_fraction") evaluator.CheckQuantile(scalars.back());
    }
    for (const Group& group : GroupBy(input[step], key)) {
      const Buckets buckets = BucketsOf(evaluator, group);
      if (buckets.empty()) continue;
      if (name == "histogram_fraction") {
        result[step].elements.push_back({nameless(group.labels), HistogramFraction(scalars[0], scalars[1], buckets)});
        continue;
      }
      for (const Cell q : scalars) {
        Labels labels = nameless(group.labels);
        if (name == "histogram_quantiles") {
          LabelSet tagged = *labels;
          tagged[StringOf(call.arguments[1])] = QuantileText(q.value);
          labels = evaluator.Intern(std::move(tagged));
          if (!q.IsExact()) result[step].certainty = Certainty::kOpen;
        }
        result[step].elements.push_back({labels, HistogramQuantile(evaluator, *group.labels, q, buckets)});
      }
    }
  }
  return result;
}

}  // namespace kiln::promql::oracle
