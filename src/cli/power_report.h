#pragma once

#include <optional>
#include <span>
#include <string>

#include "cli/power_history.h"
#include "power/advice.h"
#include "power/settings.h"

namespace kiln::cli {

// What `kiln power` says of one card.
struct PowerReport {
  CardName name;
  std::optional<power::Settings> settings;  // Only for a card of this machine.
  power::Target changed;
  std::optional<power::Advice> advice;
};

std::string PowerTable(std::span<const PowerReport> reports);
std::string PowerJson(std::span<const PowerReport> reports);

}  // namespace kiln::cli
