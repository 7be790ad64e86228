#include "base/log.h"

#include <fmt/format.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <memory>
#include <utility>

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

void RareWarning::Log(std::string_view message) {
  const auto now = std::chrono::steady_clock::now();
  const std::lock_guard lock(mutex_);
  if (now < quiet_until_) {
    ++left_out_;
    return;
  }
  quiet_until_ = now + std::chrono::minutes(1);
  const uint64_t left_out = std::exchange(left_out_, 0);
  LogWarning(left_out == 0 ? message : fmt::format("{} (and {} more since the last such line)", message, left_out));
}

}  // namespace kiln
