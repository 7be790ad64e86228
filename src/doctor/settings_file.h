#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "config/yaml.h"
#include "doctor/settings.h"
#include "model/matcher.h"

// What people write to steer the doctor. docs/doctor.md describes it.
namespace kiln::doctor {

// Each lies from 0 to `max`.
struct ThresholdKey {
  std::string_view name;
  double Thresholds::* member;
  double max;
};
std::span<const ThresholdKey> ThresholdKeys();

// Changes those of `settings` that `yaml` gives. Throws kBadInput, naming the place.
void ReadSettings(const config::Yaml& yaml, Settings& settings);
// Adds to the series that are watched for regressions. Throws kBadInput.
void Watch(std::string_view selector, Settings& settings);
// YAML on one line that reads as `yaml` does.
std::string OnOneLine(const config::Yaml& yaml);

inline constexpr std::string_view kPriceForm = "a number such as 2.5, with no sign or currency";
std::optional<double> ParsePrice(std::string_view text);

// A PromQL selector, with or without braces. Throws kBadInput if it is malformed or names a metric.
std::vector<Matcher> ParseGpuSelector(std::string_view text);

}  // namespace kiln::doctor
