#include "doctor/queries.h"

#include <fmt/ranges.h>
#include <re2/re2.h>

#include <algorithm>
#include <set>
#include <vector>

#include "promql/text.h"

namespace kiln::doctor {
namespace {

std::string MatcherFor(std::string_view name, const std::set<std::string_view>& values) {
  if (values.size() == 1) return fmt::format("{}={}", name, promql::Quoted(*values.begin()));
  static const RE2 special(R"([\\.+*?()|\[\]{}^$])");
  std::vector<std::string> patterns(values.begin(), values.end());
  for (std::string& pattern : patterns) RE2::GlobalReplace(&pattern, special, R"(\\\0)");
  return fmt::format("{}=~{}", name, promql::Quoted(fmt::to_string(fmt::join(patterns, "|"))));
}

}  // namespace

std::string QueryShowing(std::span<const Origin> origins) {
  constexpr size_t kNamedMax = 64;
  // One selector serves the origins that differ only in the value of their last label.
  struct Selector {
    std::string_view metric;
    std::span<const Address::value_type> others;
    std::string_view last;
    std::set<std::string_view> values;
  };
  std::vector<Selector> selectors;
  for (const Origin& origin : origins.first(std::min(origins.size(), kNamedMax))) {
    if (origin.metric == nullptr) continue;
    const Address& address = *origin.address;
    Selector own = {origin.metric->name};
    if (!address.empty()) own = {own.metric, std::span(address).first(address.size() - 1), address.back().first};
    auto same = std::ranges::find_if(selectors, [&](const Selector& other) {
      return other.metric == own.metric && other.last == own.last && std::ranges::equal(other.others, own.others);
    });
    if (same == selectors.end()) same = selectors.insert(same, own);
    if (!address.empty()) same->values.insert(address.back().second);
  }
  std::vector<std::string> parts;
  for (const Selector& selector : selectors) {
    std::vector<std::string> matchers;
    for (const auto& [name, value] : selector.others) matchers.push_back(MatcherFor(name, {value}));
    if (!selector.values.empty()) matchers.push_back(MatcherFor(selector.last, selector.values));
    parts.push_back(matchers.empty() ? std::string(selector.metric)
                                     : fmt::format("{}{{{}}}", selector.metric, fmt::join(matchers, ",")));
  }
  return fmt::to_string(fmt::join(parts, " or "));
}

}  // namespace kiln::doctor
