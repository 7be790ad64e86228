#include <algorithm>

#include "promql/testing/oracle/parts.h"

namespace kiln::promql::oracle {
namespace {

struct InfoMatchers {
  std::vector<Matcher> names;
  std::vector<Matcher> data;
};

InfoMatchers MatchersOf(const Call& call) {
  InfoMatchers matchers;
  if (call.arguments.size() == 2) {
    for (const Matcher& matcher : std::get<Selector>(call.arguments[1]->node).matchers) {
      (matcher.name() == kName ? matchers.names : matchers.data).push_back(matcher);
    }
  }
  const auto is_positive = [](const Matcher& m) { return m.op() == MatchOp::kEqual || m.op() == MatchOp::kRegex; };
  if (matchers.names.empty()) matchers.names.emplace_back(kName, MatchOp::kEqual, "target_info");
  if (std::ranges::none_of(matchers.names, is_positive)) matchers.names.emplace_back(kName, MatchOp::kRegex, ".+_info");
  return matchers;
}

// For each info metric, the series with the newest sample. The elements' values are the times of their samples.
std::vector<Labels> NewestOfEachName(std::vector<Element> candidates) {
  std::ranges::sort(candidates, std::greater(), [](const Element& element) { return element.cell.value; });
  std::map<std::string, Element> newest;
  for (const Element& candidate : candidates) {
    const auto [found, is_new] = newest.emplace(candidate.labels->at(kName), candidate);
    if (!is_new && found->second.cell.value == candidate.cell.value) {
      Fail("found duplicate series for info metric " + found->first);
    }
  }
  std::vector<Labels> chosen;
  chosen.reserve(newest.size());
  for (const auto& [name, element] : newest) chosen.push_back(element.labels);
  return chosen;
}

LabelSet Enriched(const LabelSet& base, std::span<const Labels> infos, std::span<const Matcher> data) {
  LabelSet labels = base;
  for (const Labels info : infos) {
    for (const auto& [name, value] : *info) {
      const bool is_wanted = data.empty() || std::ranges::count(data, name, &Matcher::name) != 0;
      if (name == kName || !is_wanted || base.contains(name)) continue;
      if (labels.emplace(name, value).first->second != value) Fail("conflicting label: " + name);
    }
  }
  return labels;
}

}  // namespace

Steps EvaluateInfo(Evaluator& evaluator, const Call& call, Times times) {
  const InfoMatchers matchers = MatchersOf(call);
  std::vector<Matcher> all = matchers.names;
  all.insert(all.end(), matchers.data.begin(), matchers.data.end());
  const Steps base = evaluator.Evaluate(*call.arguments[0], times);
  const Steps infos = evaluator.Select(all, times, /*gives_time=*/true);
  const bool needs_info = !std::ranges::all_of(matchers.data, [](const Matcher& m) { return m.Matches(""); });
  Relabeling identity(evaluator, [](LabelSet& labels) { KeepCounted(labels, {{"instance", "job"}}); });
  Steps result = StepsAfter({&base, 1}, times.size());
  for (size_t step = 0; step < times.size(); ++step) {
    const std::vector<Group> groups = GroupBy(infos[step], identity);
    for (const Element& element : base[step].elements) {
      const std::string name = ValueOf(*element.labels, kName);
      const bool is_info = std::ranges::all_of(matchers.names, [&](const Matcher& m) { return m.Matches(name); });
      const auto group = std::ranges::find(groups, identity(element.labels), &Group::labels);
      if (!is_info && group != groups.end() && !group->labels->empty()) {
        const LabelSet labels = Enriched(*element.labels, NewestOfEachName(group->members), matchers.data);
        result[step].elements.push_back({evaluator.Intern(labels), element.cell});
      } else if (is_info || !needs_info) {
        result[step].elements.push_back(element);
      }
    }
  }
  return result;
}

}  // namespace kiln::promql::oracle
