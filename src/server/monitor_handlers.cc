#include "server/monitor_handlers.h"

#include "promql/result_json.h"

namespace kiln::server {

Response HandleTargets(const Call& /*call*/) {
  return SuccessResponse(R"({"activeTargets":[],"droppedTargets":[],"droppedTargetCounts":{}})");
}

Response HandleTargetMetadata(const Call& /*call*/) { return SuccessResponse("[]"); }

Response HandleScrapePools(const Call& /*call*/) { return SuccessResponse(R"({"scrapePools":[]})"); }

Response HandleRules(const Call& /*call*/) { return SuccessResponse(R"({"groups":[]})"); }

Response HandleAlerts(const Call& /*call*/) { return SuccessResponse(R"({"alerts":[]})"); }

Response HandleAlertmanagers(const Call& /*call*/) {
  return SuccessResponse(R"({"activeAlertmanagers":[],"droppedAlertmanagers":[]})");
}

Response HandleConfig(const Call& call) {
  const Monitor* const monitor = call.services.monitor;
  std::string data = R"({"yaml":)";
  promql::AppendJsonString(data, monitor != nullptr ? monitor->ConfigText() : "");
  return SuccessResponse(data + '}');
}

Response HandleReload(const Call& call) {
  call.store();
  if (Monitor* const monitor = call.services.monitor) monitor->Reload();
  return {};
}

}  // namespace kiln::server
