#include "cli/config_file.h"

#include <absl/strings/strip.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <fstream>
#include <system_error>
#include <vector>

#include "cli/doctor_flags.h"
#include "cli/live_rules.h"

namespace kiln::cli {
namespace {

std::string ValueOf(const YAML::Node& key, const YAML::Node& value) {
  if (value.IsScalar()) return value.Scalar();
  if (!value.IsSequence() ||
      !std::all_of(value.begin(), value.end(), [](const auto& item) { return item.IsScalar(); })) {
    throw YAML::Exception(key.Mark(), fmt::format("'{}' needs a value, or a list of values", key.Scalar()));
  }
  return fmt::to_string(fmt::join(value.as<std::vector<std::string>>(), ","));
}

bool IsPrometheusConfig(const YAML::Node& document) {
  constexpr auto kSections = std::to_array<std::string_view>(
      {"global", "scrape_configs", "scrape_config_files", "rule_files", "alerting", "remote_write", "remote_read"});
  return document.IsMap() && std::any_of(document.begin(), document.end(), [&](const auto& entry) {
           return std::ranges::find(kSections, entry.first.Scalar()) != kSections.end();
         });
}

FlagValues ReadValues(std::istream& stream, const std::filesystem::path& path) {
  FlagValues values;
  for (const YAML::Node& document : YAML::LoadAll(stream)) {
    if (document.IsNull()) continue;
    if (IsPrometheusConfig(document)) return {{"config.file", path}};
    if (!document.IsMap()) throw YAML::Exception(document.Mark(), "expected lines such as 'listen: 127.0.0.1:9490'");
    for (const auto& entry : document) {
      const std::string flag = FlagOfKey(entry.first.Scalar());
      const bool is_inline = (flag == kLiveWindowsFlag && entry.second.IsSequence()) ||
                             (flag == kDoctorSettingsFlag && entry.second.IsMap());
      if (!values.emplace(flag, is_inline ? path.string() : ValueOf(entry.first, entry.second)).second) {
        throw YAML::Exception(entry.first.Mark(), fmt::format("'{}' is given twice", flag));
      }
    }
  }
  return values;
}

}  // namespace

std::string FlagOfKey(std::string_view key) {
  std::string flag(absl::StripPrefix(key, "--"));
  std::ranges::replace(flag, '_', '-');
  return flag;
}

FlagValues ReadConfigFile(const std::filesystem::path& path) {
  std::ifstream stream(path, std::ios::binary);
  stream.peek();  // A folder opens, and fails only here.
  if (stream.fail()) {
    throw UsageError(fmt::format("cannot read {}: {}", path.string(), std::generic_category().message(errno)));
  }
  try {
    return ReadValues(stream, path);
  } catch (const YAML::Exception& error) {
    throw UsageError(fmt::format("{}, line {}: {}", path.string(), error.mark.line + 1, error.msg));
  }
}

}  // namespace kiln::cli
