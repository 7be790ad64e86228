#include "server/routes.h"

#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include <array>

#include "cluster/query/federation.h"
#include "server/handlers.h"
#include "server/monitor_handlers.h"

namespace kiln::server {
namespace {

constexpr std::string_view kGet = "GET, HEAD";
constexpr std::string_view kPost = "POST";
constexpr std::string_view kPostOrPut = "POST, PUT";
constexpr std::string_view kGetOrPost = "GET, HEAD, POST";

constexpr auto kRoutes = std::to_array<Route>({
    {"/api/v1/query", kGetOrPost, Access::kRead, HandleQuery},
    {"/api/v1/query_range", kGetOrPost, Access::kRead, HandleQueryRange},
    {"/api/v1/series", kGetOrPost, Access::kRead, HandleSeries},
    {"/api/v1/labels", kGetOrPost, Access::kRead, HandleLabelNames},
    {"/api/v1/label/*/values", kGetOrPost, Access::kRead, HandleLabelValues},
    {"/api/v1/metadata", kGet, Access::kRead, HandleMetadata},
    {"/api/v1/query_exemplars", kGetOrPost, Access::kRead, HandleExemplars},
    {"/api/v1/format_query", kGetOrPost, Access::kRead, HandleFormatQuery},
    {"/api/v1/export", kGetOrPost, Access::kRead, HandleExport},
    {"/api/v1/doctor", kGetOrPost, Access::kRead, HandleDoctor},
    {"/api/v1/compare", kGetOrPost, Access::kRead, HandleCompare},
    {"/api/v1/fleet", kGetOrPost, Access::kRead, HandleFleet},
    {"/api/v1/check_query", kGetOrPost, Access::kRead, HandleCheckQuery},
    {"/", kGet, Access::kProbe, HandlePage},
    {"/graph", kGet, Access::kProbe, HandlePage},
    {"/assets/*", kGet, Access::kProbe, HandlePageAsset},
    {"/api/v1/write", kPost, Access::kWrite, HandleRemoteWrite, FailRemoteWrite},
    {"/api/v1/otlp/v1/metrics", kPost, Access::kWrite, HandleOtlp, FailOtlp},
    {"/v1/metrics", kPost, Access::kWrite, HandleOtlp, FailOtlp},
    {"/write", kPost, Access::kWrite, HandleLineProtocol, FailLineProtocol},
    {"/api/v2/write", kPost, Access::kWrite, HandleLineProtocol, FailLineProtocol},
    {"/ping", kGet, Access::kProbe, HandlePing},
    {"/api/v1/events", kPost, Access::kWrite, HandleEvents},
    {"/api/v1/admin/flush", kPost, Access::kAdmin, HandleFlush},
    {"/api/v1/admin/tsdb/delete_series", kPostOrPut, Access::kDelete, HandleDeleteSeries},
    {"/api/v1/admin/tsdb/clean_tombstones", kPostOrPut, Access::kAdmin, HandleFlush},
    {"/api/v1/admin/tsdb/snapshot", kPostOrPut, Access::kAdmin, HandleSnapshot},
    {"/api/v1/status/tiers", kGet, Access::kInspect, HandleTiers},
    {"/api/v1/status/cluster", kGet, Access::kInspect, HandleClusterStatus},
    {cluster::kPeerRoute, kPost, Access::kNode, HandlePeer},
    {cluster::kReportRoute, kPost, Access::kNode, HandleReport},
    {"/api/v1/status/limits", kGet, Access::kInspect, HandleLimits},
    {"/api/v1/status/tuning", kGet, Access::kInspect, HandleTuning},
    {"/api/v1/status/buildinfo", kGet, Access::kRead, HandleBuildInfo},
    {"/api/v1/status/flags", kGet, Access::kInspect, HandleFlags},
    {"/api/v1/status/runtimeinfo", kGet, Access::kInspect, HandleRuntimeInfo},
    {"/api/v1/status/tsdb", kGet, Access::kRead, HandleCardinality},
    {"/api/v1/status/config", kGet, Access::kInspect, HandleConfig},
    {"/api/v1/targets", kGet, Access::kInspect, HandleTargets},
    {"/api/v1/targets/metadata", kGet, Access::kInspect, HandleTargetMetadata},
    {"/api/v1/scrape_pools", kGet, Access::kInspect, HandleScrapePools},
    {"/api/v1/rules", kGet, Access::kInspect, HandleRules},
    {"/api/v1/alerts", kGet, Access::kRead, HandleAlerts},
    {"/api/v1/alertmanagers", kGet, Access::kInspect, HandleAlertmanagers},
    {"/-/reload", kPostOrPut, Access::kAdmin, HandleReload},
    {"/metrics", kGet, Access::kInspect, HandleMetrics},
    {"/-/ready", kGet, Access::kProbe, HandleReady},
    {"/-/healthy", kGet, Access::kProbe, HandleHealthy},
});

}  // namespace

bool Route::Allows(std::string_view method) const {
  for (const std::string_view allowed : absl::StrSplit(methods, ", ")) {
    if (allowed == method) return true;
  }
  return false;
}

std::span<const Route> Routes() { return kRoutes; }

std::optional<RouteMatch> FindRoute(std::string_view path) {
  for (const Route& route : kRoutes) {
    const size_t star = route.pattern.find('*');
    if (star == std::string_view::npos) {
      if (path == route.pattern) return RouteMatch{&route, ""};
      continue;
    }
    std::string_view segment = path;
    if (absl::ConsumePrefix(&segment, route.pattern.substr(0, star)) &&
        absl::ConsumeSuffix(&segment, route.pattern.substr(star + 1)) && segment.find('/') == std::string_view::npos) {
      return RouteMatch{&route, segment};
    }
  }
  return std::nullopt;
}

}  // namespace kiln::server
