#pragma once

#include <span>
#include <string>

#include "doctor/history.h"

namespace kiln::doctor {

// PromQL for the series of these origins, in the names and labels that they are stored under. It names the first 64.
std::string QueryShowing(std::span<const Origin> origins);

}  // namespace kiln::doctor
