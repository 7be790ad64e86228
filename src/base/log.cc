#include "base/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <memory>

namespace kiln {
namespace {

spdlog::logger& Logger() {
  // Never destroyed: background threads may log while the process exits.
  static spdlog::logger* const logger = [] {
    auto* made = new spdlog::logger("kiln", std::make_shared<spdlog::sinks::stderr_sink_mt>());
    made->set_pattern("%Y-%m-%dT%H:%M:%S.%eZ %l: %v", spdlog::pattern_time_type::utc);
    return made;
  }();
  return *logger;
}

}  // namespace

void LogInfo(std::string_view message) { Logger().log(spdlog::level::info, message); }
void LogWarning(std::string_view message) { Logger().log(spdlog::level::warn, message); }
void LogError(std::string_view message) { Logger().log(spdlog::level::err, message); }
void QuietLog() { Logger().set_level(spdlog::level::warn); }

}  // namespace kiln
