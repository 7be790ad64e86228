#include <fmt/format.h>
#include <fmt/ranges.h>

#include <vector>

#include "server/handlers.h"
#include "server/version.h"

namespace kiln::server {

Response HandleTiers(const Call& call) {
  const storage::Status status = call.store().status();
  std::vector<std::string> tiers(compute::kTiers);
  for (size_t i = 0; i < tiers.size(); ++i) {
    tiers[i] = fmt::format(R"("{}":{{"samples":{},"bytes":{}}})", compute::kTierNames[i], status.tiers[i].samples,
                           status.tiers[i].bytes);
  }
  return SuccessResponse(fmt::format("{{{}}}", fmt::join(tiers, ",")));
}

// Clients expect each of Prometheus's keys. Kiln's build records no person, place or date, so that it repeats.
Response HandleBuildInfo(const Call& /*call*/) {
  return SuccessResponse(fmt::format(
      R"({{"application":"kiln","version":"{}","revision":"","branch":"","buildUser":"","buildDate":"","goVersion":""}})",
      Version()));
}

Response HandleMetrics(const Call& call) {
  return {200, "text/plain; version=0.0.4; charset=utf-8", call.services.metrics.Text(call.store().status())};
}

Response HandleReady(const Call& call) {
  call.store();
  return {200, std::string(kTextType), "Kiln is ready.\n"};
}

Response HandleHealthy(const Call& /*call*/) { return {200, std::string(kTextType), "Kiln is healthy.\n"}; }

}  // namespace kiln::server
