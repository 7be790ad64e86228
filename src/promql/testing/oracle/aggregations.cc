#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "promql/testing/oracle/parts.h"

namespace kiln::promql::oracle {
namespace {

// The largest k that Prometheus takes for a 64-bit integer.
constexpr double kRanksMax = 9223372036854774784.0;

// The shortest digits that read back the same, padded with zeros in place of an exponent.
std::string PlainText(double value) {
  if (!std::isfinite(value)) return GoText(value);
  char buffer[400];
  const bool is_huge = std::abs(value) >= 1e15;
  std::string text(buffer, std::to_chars(buffer, std::end(buffer), value,
                                         is_huge ? std::chars_format::scientific : std::chars_format::fixed)
                               .ptr);
  if (!is_huge) return text;
  const size_t digits = std::stoul(text.substr(text.find('+'))) + 1 + (value < 0);
  text.erase(text.find('e'));
  const size_t point = text.find('.');
  if (point != std::string::npos) text.erase(point, 1);
  if (text.size() > digits) return text.insert(digits, ".");
  text.resize(digits, '0');
  return text;
}

struct Bounds {
  double least = HUGE_VAL;
  double most = -HUGE_VAL;
  bool has_nan = false;
};

Bounds BoundsOf(Evaluator& evaluator, const Steps& parameter) {
  Bounds bounds;
  for (const Instant& instant : parameter) {
    const Cell cell = ScalarOf(instant);
    if (!cell.IsExact()) evaluator.NoteDoubt();
    bounds = {std::fmin(bounds.least, cell.value), std::fmax(bounds.most, cell.value),
              bounds.has_nan || std::isnan(cell.value)};
  }
  return bounds;
}

// A parameter is judged over all steps at once, whether or not there is anything to aggregate.
void CheckParameter(Evaluator& evaluator, std::string_view name, const Steps& parameter) {
  const auto [least, most, has_nan] = BoundsOf(evaluator, parameter);
  if (name == "quantile") {
    if (has_nan) evaluator.CheckQuantile({NAN});
    if (most > 1) evaluator.CheckQuantile({most});
    if (least < 0) evaluator.CheckQuantile({least});
  } else if (name == "limit_ratio") {
    if (has_nan) Fail("Ratio value is NaN");
    for (const double ratio : {least, most}) {
      if (std::abs(ratio) <= 1) continue;
      evaluator.Annotate(kWarningPrefix, fmt::format("ratio value should be between -1 and 1, got {}, capping to {}",
                                                     GoText(ratio), ratio > 0 ? 1 : -1));
    }
  } else {
    if (has_nan) Fail("Parameter value is NaN");
    if (most < 1) return;
    if (least <= -0x1p63) Fail(fmt::format("Scalar value {} underflows int64", GoText(least)));
    if (most >= kRanksMax) Fail(fmt::format("Scalar value {} overflows int64", GoText(most)));
  }
}

void Weaken(Instant& instant, Certainty certainty) { instant.certainty = std::max(instant.certainty, certainty); }

// Keeps the first `k`. `may_swap` says whether a right answer may rank two members the other way round.
template <typename MaySwap>
void KeepLeading(std::span<const Element> members, size_t k, Instant& out, MaySwap&& may_swap) {
  const std::span<const Element> kept = members.first(std::min(k, members.size()));
  const std::span<const Element> rest = members.subspan(kept.size());
  const auto has_rival = [&](const Element& member, std::span<const Element> others) {
    return std::ranges::any_of(others, [&](const Element& other) { return may_swap(member.cell, other.cell); });
  };
  // A member in doubt can push out one that is no rival of any spare, so all those around it are in doubt too.
  const bool has_wild = std::ranges::any_of(members, [](const Element& member) { return member.cell.IsAny(); });
  for (const Element& member : kept) {
    const bool is_tied = !rest.empty() && (has_wild || has_rival(member, rest));
    out.elements.push_back({member.labels, member.cell, is_tied});
    if (is_tied) Weaken(out, Certainty::kSwap);
  }
  for (const Element& member : rest) {
    if (has_wild || has_rival(member, kept)) out.spares.push_back(member);
  }
}

void Rank(std::string_view name, Cell k, std::vector<Element>& members, Instant& out) {
  if (std::floor(k.low()) != std::floor(k.high()) || k.IsAny()) Weaken(out, Certainty::kOpen);
  if (k.value < 1) return;
  const auto count = static_cast<size_t>(k.value);
  if (name == "limitk") return KeepLeading(members, count, out, [](Cell, Cell) { return true; });
  std::ranges::stable_sort(members, [&](const Element& a, const Element& b) {
    return RanksBefore(a.cell.value, b.cell.value, name == "topk");
  });
  KeepLeading(members, count, out, [](Cell a, Cell b) { return a.Admits(b.value) || AreTooClose(a, b); });
}

// From [0, 1), by the labels alone.
double Lot(const LabelSet& labels) {
  uint64_t hash = 0;
  for (const char c : Describe(labels)) {
    hash = (hash + static_cast<uint8_t>(c)) * 0x9e3779b97f4a7c15;
    hash ^= hash >> 29;
  }
  return static_cast<double>(hash >> 11) * 0x1p-53;
}

void KeepRatio(Cell ratio, std::span<const Element> members, Instant& out) {
  if (!ratio.IsExact()) Weaken(out, Certainty::kOpen);
  if (ratio.value == 0) return;
  const bool keeps_all = std::abs(ratio.value) >= 1;
  if (!keeps_all) Weaken(out, Certainty::kSubset);
  for (const Element& member : members) {
    const bool is_kept =
        keeps_all || (ratio.value > 0 ? Lot(*member.labels) < ratio.value : Lot(*member.labels) >= 1 + ratio.value);
    (is_kept ? out.elements : out.spares).push_back({member.labels, member.cell, !keeps_all});
  }
}

Steps CountValues(Evaluator& evaluator, const Call& call, Times times) {
  const std::string& label = StringOf(call.arguments[0]);
  if (!IsLabelName(label)) {
    std::string shown;
    for (const char c : label) shown += c >= ' ' && c <= '~' ? std::string(1, c) : fmt::format("\\x{:02x}", c);
    Fail(fmt::format("invalid label name \"{}\"", shown));
  }
  LabelFilter filter = call.grouping;
  if (!filter.excludes) filter.names.push_back(label);
  Steps steps = evaluator.Evaluate(*call.arguments[1], times);
  std::map<std::pair<Labels, uint64_t>, Labels> groups;  // By labels and value.
  for (Instant& instant : steps) {
    bool is_sure = instant.certainty == Certainty::kSure;
    std::map<Labels, double> counts;
    for (const Element& element : instant.elements) {
      Labels& group = groups[{element.labels, BitsOf(element.cell.value)}];
      if (group == nullptr) {
        LabelSet labels = *element.labels;
        labels[label] = PlainText(element.cell.value);
        KeepCounted(labels, filter);
        group = evaluator.Intern(std::move(labels));
      }
      ++counts[group];
      is_sure = is_sure && element.cell.IsExact();
    }
    instant = {.certainty = is_sure ? Certainty::kSure : Certainty::kOpen};
    for (const auto& [labels, count] : counts) instant.elements.push_back({labels, {count}});
  }
  return steps;
}

}  // namespace

bool IsAggregator(std::string_view name) {
  static const std::set<std::string_view> names = {"sum",      "avg",    "min",         "max",         "count",
                                                   "group",    "stddev", "stdvar",      "topk",        "bottomk",
                                                   "quantile", "limitk", "limit_ratio", "count_values"};
  return names.contains(name);
}

Steps EvaluateAggregation(Evaluator& evaluator, const Call& call, Times times) {
  const std::string_view name = call.function->name;
  if (name == "count_values") return CountValues(evaluator, call, times);
  const std::vector<Steps> arguments = evaluator.EvaluateArguments(call, times);
  if (arguments.size() == 2) CheckParameter(evaluator, name, arguments[0]);
  Relabeling key(evaluator, [&](LabelSet& labels) { KeepCounted(labels, call.grouping); });
  Steps result = StepsAfter(arguments, times.size());
  for (size_t step = 0; step < times.size(); ++step) {
    const Cell parameter = arguments.size() == 2 ? ScalarOf(arguments[0][step]) : Cell();
    for (auto& [labels, members] : GroupBy(arguments.back()[step], key)) {
      if (name == "limit_ratio") {
        KeepRatio(parameter, members, result[step]);
      } else if (name.ends_with('k')) {
        Rank(name, parameter, members, result[step]);
      } else {
        std::vector<Cell> cells;
        cells.reserve(members.size());
        for (const Element& member : members) cells.push_back(member.cell);
        result[step].elements.push_back(
            {labels, name == "quantile" ? Quantile(parameter, cells) : Reduce(name, cells)});
      }
    }
  }
  return result;
}

}  // namespace kiln::promql::oracle
