#include "tuning/knobs.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <ranges>

#include "base/error.h"

namespace kiln::tuning {
namespace {

size_t KnobNamed(std::string_view name) {
  const auto* const facts = std::ranges::find(kKnobFacts, name, &KnobFacts::name);
  if (facts != kKnobFacts.end()) return facts - kKnobFacts.begin();
  throw Error(ErrorKind::kBadInput, fmt::format("nothing is tuned under the name '{}'; give all, or any of {}", name,
                                                fmt::join(std::views::transform(kKnobFacts, &KnobFacts::name), ", ")));
}

uint64_t PinnedValue(const KnobFacts& facts, std::string_view text) {
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error == std::errc() && end == text.end() && value >= facts.pinned.min && value <= facts.pinned.max) return value;
  throw Error(ErrorKind::kBadInput, fmt::format("{} is a whole number from {} to {}, not '{}'", facts.name,
                                                facts.pinned.min, facts.pinned.max, text));
}

}  // namespace

Pins UsualPins() { return ParsePins(std::array<std::string, 1>{"all"}); }

Pins ParsePins(std::span<const std::string> items) {
  Pins pins;
  const auto hold = [&](size_t knob) { pins[knob] = pins[knob].value_or(kKnobFacts[knob].usual); };
  for (const std::string_view item : items) {
    if (item == "all") {
      for (size_t knob = 0; knob < kKnobs; ++knob) hold(knob);
    } else if (const size_t equals = item.find('='); equals == std::string_view::npos) {
      hold(KnobNamed(item));
    } else {
      const size_t knob = KnobNamed(item.substr(0, equals));
      pins[knob] = PinnedValue(kKnobFacts[knob], item.substr(equals + 1));
    }
  }
  return pins;
}

}  // namespace kiln::tuning
