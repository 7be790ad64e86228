#include "catalogue/units.h"

#include <absl/strings/charconv.h>
#include <absl/strings/match.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <string>

namespace kiln::catalogue {
namespace {

struct Unit {
  std::string_view name;
  std::string_view base;
  Scale scale;
};

// No GPU draws megawatts, so mW and MW need not differ.
constexpr auto kUnits = std::to_array<Unit>({
    {"ratio", "ratio"},
    {"%", "ratio", {-2}},
    {"C", "C"},
    {"°C", "C"},
    {"W", "W"},
    {"mW", "W", {-3}},
    {"kW", "W", {3}},
    {"J", "J"},
    {"mJ", "J", {-3}},
    {"uJ", "J", {-6}},
    {"µJ", "J", {-6}},
    {"Hz", "Hz"},
    {"MHz", "Hz", {6}},
    {"GHz", "Hz", {9}},
    {"s", "s"},
    {"ms", "s", {-3}},
    {"us", "s", {-6}},
    {"µs", "s", {-6}},
    {"ns", "s", {-9}},
    {"B", "B"},
    {"KiB", "B", {0, 10}},
    {"MiB", "B", {0, 20}},
    {"GiB", "B", {0, 30}},
    {"MB", "B", {0, 20}},
    {"GB", "B", {0, 30}},
    {"B/s", "B/s"},
    {"kB/s", "B/s", {3}},
    {"MB/s", "B/s", {6}},
    {"GB/s", "B/s", {9}},
    {"KiB/s", "B/s", {0, 10}},
    {"MiB/s", "B/s", {0, 20}},
    {"GiB/s", "B/s", {0, 30}},
});

const Unit* FindUnit(std::string_view name) {
  const auto* unit =
      std::ranges::find_if(kUnits, [&](const Unit& any) { return absl::EqualsIgnoreCase(any.name, name); });
  return unit == kUnits.end() ? nullptr : unit;
}

}  // namespace

double Scale::Apply(double value) const {
  if (!std::isfinite(value)) return value;
  if (decimal != 0) {
    std::array<char, 32> buffer = {};
    const std::string_view text(buffer.data(),
                                std::to_chars(buffer.begin(), buffer.end(), value, std::chars_format::scientific).ptr);
    const size_t e = text.find('e');
    int exponent = 0;
    std::from_chars(&text[e + (text[e + 1] == '+' ? 2 : 1)], text.data() + text.size(), exponent);
    const std::string moved = fmt::format("{}e{}", text.substr(0, e), exponent + decimal);
    const bool overflows =
        absl::from_chars(moved.data(), moved.data() + moved.size(), value).ec != std::errc() && std::abs(value) > 1;
    if (overflows) return std::copysign(HUGE_VAL, value);
  }
  return std::ldexp(value, binary);
}

std::optional<Scale> ScaleBetween(std::string_view from, std::string_view to) {
  if (absl::EqualsIgnoreCase(from, to)) return Scale{};
  const Unit* source = FindUnit(from);
  const Unit* target = FindUnit(to);
  if (source == nullptr || target == nullptr || source->base != target->base) return std::nullopt;
  return Scale{source->scale.decimal - target->scale.decimal, source->scale.binary - target->scale.binary};
}

}  // namespace kiln::catalogue
