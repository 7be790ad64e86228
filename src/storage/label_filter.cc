#include "storage/label_filter.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>

#include "model/labels.h"

namespace kiln::storage {
namespace {

std::string_view ValueIn(std::string_view label_key, std::string_view name) {
  for (ByteReader reader(label_key); !reader.empty();) {
    const bool is_wanted = reader.String() == name;
    const std::string_view value = reader.String();
    if (is_wanted) return value;
  }
  return {};
}

}  // namespace

bool AcceptsMetric(std::span<const Matcher> matchers, std::string_view metric) {
  return std::ranges::all_of(
      matchers, [&](const Matcher& matcher) { return matcher.name() != kMetricNameLabel || matcher.Matches(metric); });
}

std::vector<bool> AcceptedLabelKeys(std::span<const Matcher> matchers, const StringList& label_keys,
                                    const Interrupt& interrupt) {
  std::vector<bool> accepted(label_keys.size(), true);
  for (const bool regexes : {false, true}) {
    for (const Matcher& matcher : matchers) {
      if (matcher.name() == kMetricNameLabel || (matcher.RegexInstructions() > 0) != regexes) continue;
      absl::flat_hash_map<std::string_view, bool> verdicts;  // A regex runs once for each distinct value.
      const auto passes = [&](std::string_view value) {
        if (!regexes) return matcher.Matches(value);
        const auto [verdict, is_new] = verdicts.try_emplace(value);
        if (!is_new) return verdict->second;
        interrupt.Check();
        return verdict->second = matcher.Matches(value);
      };
      for (size_t i = 0; i < accepted.size(); ++i)
        accepted[i] = accepted[i] && passes(ValueIn(label_keys[i], matcher.name()));
    }
  }
  return accepted;
}

}  // namespace kiln::storage
