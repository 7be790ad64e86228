#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <filesystem>
#include <vector>

#include "promql/result_json.h"
#include "promql/text.h"
#include "server/handlers.h"
#include "server/monitor_handlers.h"
#include "server/tuning_status.h"
#include "server/version.h"

namespace kiln::server {
namespace {

const tuning::Tuner& TunerOf(const Call& call) {
  static const tuning::Tuner untuned(tuning::UsualPins());
  return call.services.options.tuner ? *call.services.options.tuner : untuned;
}

}  // namespace

Response HandleTiers(const Call& call) {
  const storage::Status status = call.WholeReader().WholeStatus();
  std::vector<std::string> tiers(compute::kTiers);
  for (size_t i = 0; i < tiers.size(); ++i) {
    tiers[i] = fmt::format(R"("{}":{{"samples":{},"bytes":{}}})", compute::kTierNames[i], status.tiers[i].samples,
                           status.tiers[i].bytes);
  }
  return SuccessResponse(call, fmt::format("{{{}}}", fmt::join(tiers, ",")));
}

Response HandleTuning(const Call& call) {
  return SuccessResponse(TuningJson(TunerOf(call), tuning::ProcessLoads(), call.services.options.clock_events()));
}

// Clients expect each of Prometheus's keys, and judge by `version` what they may ask for. Kiln's build records no
// person, place or date, so that it repeats.
Response HandleBuildInfo(const Call& /*call*/) {
  return SuccessResponse(
      fmt::format(R"({{"application":"kiln","kilnVersion":"{0}","version":"{1}",)"
                  R"("revision":"kiln-{0}","branch":"","buildUser":"","buildDate":"","goVersion":""}})",
                  Version(), kPrometheusVersion));
}

Response HandleFlags(const Call& call) {
  std::vector<Label> flags;
  flags.reserve(call.services.options.flags.size());
  for (const auto& [name, value] : call.services.options.flags) flags.push_back({name, value});
  std::string data;
  promql::AppendJsonLabels(data, flags);
  return SuccessResponse(data);
}

// Without the keys that describe Go's runtime. The retention is empty if all is kept.
Response HandleRuntimeInfo(const Call& call) {
  const Services& services = call.services;
  std::array<char, HOST_NAME_MAX + 1> host = {};
  gethostname(host.data(), HOST_NAME_MAX);
  std::error_code unreadable;
  return SuccessResponse(fmt::format(
      R"({{"startTime":"{}","CWD":{},"hostname":{},"serverTime":"{}","reloadConfigSuccess":{},"lastConfigTime":"{}",)"
      R"("storageRetention":"{}"}})",
      FormatRfc3339(services.started_ms), promql::Quoted(std::filesystem::current_path(unreadable).string()),
      promql::Quoted(host.data()), FormatRfc3339(services.options.env->NowMs()), services.last_reload_succeeded.load(),
      FormatRfc3339(services.configured_ms),
      services.options.retention_ms ? FormatDuration(*services.options.retention_ms) : ""));
}

Response HandleMetrics(const Call& call) {
  const cluster::Member* const member = call.services.member;
  return {200, "text/plain; version=0.0.4; charset=utf-8",
          call.services.metrics.Text(call.WholeStore().status(), call.services.write_gate.line(),
                                     call.services.query_slots.line()) +
              TuningMetricsText(TunerOf(call), tuning::ProcessLoads()) + call.services.guard.MetricsText() +
              MonitorMetricsText(call) + (member != nullptr ? member->MetricsText() : "")};
}

Response HandleReady(const Call& call) {
  call.RequireReady();
  cluster::Member* const member = call.services.member;
  if (const auto why = member != nullptr ? member->WhyNotReady() : std::nullopt) throw Refusal(503, *why);
  return {200, std::string(kTextType), "Kiln is ready.\n"};
}

Response HandleHealthy(const Call& /*call*/) { return {200, std::string(kTextType), "Kiln is healthy.\n"}; }

}  // namespace kiln::server
