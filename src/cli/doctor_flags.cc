#include "cli/doctor_flags.h"

#include <absl/strings/strip.h>
#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>

#include "base/error.h"
#include "cli/answer.h"
#include "cli/config_file.h"
#include "doctor/settings_file.h"

namespace kiln::cli {
namespace {

// The whole file, or what stands under the flag's name in a file for --config. Null if the flag is not given.
config::Yaml SettingsYamlOf(const Arguments& arguments) {
  const std::optional<std::string> path = arguments.Text(kDoctorSettingsFlag);
  config::Yaml file = path ? config::Yaml::Load(*path) : config::Yaml::Parse("", "");
  for (const auto& [key, value] : file.Entries()) {
    if (FlagOfKey(key.Text()) == kDoctorSettingsFlag) return value;
  }
  return file;
}

std::optional<double> PriceFlag(const Arguments& arguments, std::string_view flag) {
  const std::optional<std::string> text = arguments.Text(flag);
  const std::optional<double> price = text ? doctor::ParsePrice(*text) : std::nullopt;
  if (text && !price) arguments.Reject(flag, doctor::kPriceForm);
  return price;
}

// The flag's values arrive joined with commas, which a selector may hold too.
std::vector<std::string> WatchedSelectors(const Arguments& arguments) {
  static const RE2 selector(R"re(((?:[^,{]|\{(?:"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|`[^`]*`|[^}])*\}?)+),?)re");
  const std::string text = arguments.Text("watch").value_or("");
  std::string_view rest = text;
  std::vector<std::string> selectors;
  for (std::string one; RE2::FindAndConsume(&rest, selector, &one);) selectors.push_back(one);
  return selectors;
}

doctor::Settings SettingsFrom(const Arguments& arguments, std::string& yaml_text) try {
  const config::Yaml yaml = SettingsYamlOf(arguments);
  doctor::Settings settings;
  doctor::ReadSettings(yaml, settings);
  yaml_text = yaml.IsNull() ? "" : doctor::OnOneLine(yaml);
  for (const std::string& selector : WatchedSelectors(arguments)) {
    try {
      doctor::Watch(selector, settings);
    } catch (const Error& error) {
      throw UsageError(fmt::format("--watch '{}': {}", selector, error.what()));
    }
  }
  settings.min_duration_ms = arguments.PositiveDuration("min-duration").value_or(settings.min_duration_ms);
  if (const std::optional<double> price = PriceFlag(arguments, "gpu-hour-price")) {
    settings.prices.gpu_hour = *price;
    settings.prices.is_assumed = false;
  }
  settings.prices.kwh = PriceFlag(arguments, "kwh-price").value_or(settings.prices.kwh);
  return settings;
} catch (const Error& error) {
  throw UsageError(error.what());
}

}  // namespace

std::vector<Flag> DoctorSettingsFlags() {
  const doctor::Settings defaults;
  return {
      {std::string(kDoctorSettingsFlag), "FILE", "The doctor's thresholds, prices and owner labels, in YAML"},
      {"min-duration", "DURATION",
       "How long a condition must last to be a finding; by default " + FormatDuration(defaults.min_duration_ms)},
      {"gpu-hour-price", "PRICE",
       fmt::format("Of one GPU for an hour; by default {} is assumed", defaults.prices.gpu_hour)},
      {"kwh-price", "PRICE", fmt::format("Of a kilowatt-hour; by default {} is assumed", defaults.prices.kwh)},
      {.name = "watch",
       .value_name = "SELECTOR",
       .help = "Also looks for regressions in these series",
       .is_list = true},
  };
}

std::shared_ptr<const doctor::Settings> DoctorSettingsOf(const Arguments& arguments) {
  std::string yaml_text;
  return std::make_shared<const doctor::Settings>(SettingsFrom(arguments, yaml_text));
}

server::Fields DoctorParameters(const Arguments& arguments) {
  std::string yaml_text;
  SettingsFrom(arguments, yaml_text);  // So that a fault is named by its file and line.
  server::Fields parameters = {{"settings", yaml_text}};
  for (const std::string& selector : WatchedSelectors(arguments)) parameters.emplace_back("watch", selector);
  for (std::string name : {"min-duration", "gpu-hour-price", "kwh-price"}) {
    const std::optional<std::string> text = arguments.Text(name);
    std::ranges::replace(name, '-', '_');
    if (text) parameters.emplace_back(name, *text);
  }
  return parameters;
}

std::string DataOf(const server::Response& response) {
  if (response.status != 200) throw Error(ErrorKind::kExecution, FailureOf(response));
  std::string_view body = response.body;
  if (!absl::ConsumePrefix(&body, R"({"status":"success","data":)") || !absl::ConsumeSuffix(&body, "}")) {
    throw Error(ErrorKind::kBadInput, "the server's reply is not the answer of Kiln's doctor");
  }
  return std::string(body);
}

}  // namespace kiln::cli
