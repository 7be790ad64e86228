#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "cli/command.h"
#include "server/http_message.h"

namespace kiln::doctor {
struct Settings;
}

namespace kiln::cli {

inline constexpr std::string_view kDoctorSettingsFlag = "doctor-settings";

// The file of settings, the least duration, the prices and the watched series.
std::vector<Flag> DoctorSettingsFlags();

// Both read those of the flags that the command has, and throw UsageError.
std::shared_ptr<const doctor::Settings> DoctorSettingsOf(const Arguments& arguments);
// For a server, which keeps its own settings where these give none.
server::Fields DoctorParameters(const Arguments& arguments);

// The `data` of an answer of the doctor's routes, byte for byte. Throws what a failure says.
std::string DataOf(const server::Response& response);

}  // namespace kiln::cli
