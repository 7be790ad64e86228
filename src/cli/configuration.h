#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "cli/command.h"
#include "config/config.h"
#include "promql/engine.h"
#include "rules/rule_file.h"

// What `kiln serve` is to scrape, evaluate and notify, from its flags and the files that they name.
namespace kiln::cli {

std::vector<Flag> MonitoringFlagList();

struct MonitoringFlags {
  std::optional<std::filesystem::path> config_file;
  std::optional<config::ScrapeConfig> job;
  std::vector<std::filesystem::path> rule_files;
  std::vector<config::AlertmanagerConfig> alertmanagers;
  std::optional<std::string> external_url;
  int64_t resend_delay_ms = 0;
  int64_t outage_tolerance_ms = 0;
};

// Reads no file. Throws UsageError.
MonitoringFlags MonitoringFlagsOf(const Arguments& arguments);

struct Configuration {
  config::Config config;  // With what the flags add.
  std::vector<rules::GroupDefinition> groups;
};

// Reads and checks all files, and logs what they say that Kiln will not do. Throws kBadInput.
Configuration LoadConfiguration(const MonitoringFlags& flags, const promql::Features& features);

}  // namespace kiln::cli
