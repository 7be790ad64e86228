#include "server/api.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/match.h>
#include <absl/strings/strip.h>
#include <fmt/format.h>

#include "base/log.h"
#include "compute/memory_budget.h"
#include "gpu/trace.h"
#include "server/compression.h"
#include "server/errors.h"
#include "server/handlers.h"
#include "server/routes.h"

namespace kiln::server {
namespace {

// A page is the server's own if it came from the address that the request went to. That proves nothing for a name,
// which its owner can point at this machine, so only `localhost` and numbers count.
bool IsOwnOrigin(std::string_view origin, std::string_view host) {
  if (!absl::ConsumePrefix(&origin, "http://") || host.empty() || !absl::EqualsIgnoreCase(origin, host)) return false;
  const std::string_view name = host.substr(0, host.find(':'));
  return name == "localhost" || name.starts_with('[') ||
         name.find_first_not_of("0123456789.") == std::string_view::npos;
}

void CheckOrigin(const Route& route, const Request& request) {
  const std::optional<std::string_view> origin = FindField(request.headers, "origin");
  if (route.access != Access::kWrite && route.access != Access::kAdmin) return;
  if (!origin || IsOwnOrigin(*origin, request.Header("host"))) return;
  throw Refusal(403, "a web page from another Origin may not write to Kiln or administer it");
}

Response FailureOf(const Route& route, const Request& request, const Failure& failure) {
  return route.fail != nullptr ? route.fail(request, failure) : ErrorResponse(failure);
}

Response WriteInTurn(const Route& route, Call call) {
  const gpu::Trace trace("ingest request");
  const absl::Cleanup count = [&, stopwatch = Stopwatch()] {
    call.services.metrics.CountWrite(call.request.body.size(), stopwatch.Seconds());
  };
  const WriteGate::Turn turn(call.services.write_gate, call.request.body.size());
  Shedder shedder(std::span(call.services.options.writes.shed).first(turn.patterns_to_shed()));
  call.shedder = &shedder;
  Response response = route.handle(call);
  if (const uint64_t shed = shedder.shed_samples(); shed > 0) {
    call.services.metrics.CountShed(shed);
    response.headers.emplace_back("Kiln-Shed-Samples", std::to_string(shed));
    response.headers.emplace_back("Kiln-Note",
                                  fmt::format("under load, {} samples that --shed lists were not stored", shed));
  }
  return response;
}

Response Dispatch(const RouteMatch& match, const Request& request, Services& services) {
  const Route& route = *match.route;
  if (!route.Allows(request.method)) {
    Response response = ErrorResponse(405, fmt::format("{} takes {}", route.pattern, route.methods));
    response.headers.emplace_back("Allow", route.methods);
    return response;
  }
  try {
    CheckOrigin(route, request);
    const Call call{request, match.segment, services};
    Response response = route.access == Access::kWrite ? WriteInTurn(route, call) : route.handle(call);
    // A query has given up its slot and its budget by now, and its client may take minutes to read.
    const size_t bytes = response.body.size();
    response.charge = compute::MemoryBudget(bytes, compute::MemoryBudget::Place::kRam).Reserve(bytes);
    return response;
  } catch (const Refusal& refusal) {
    return FailureOf(route, request, {refusal.status(), refusal.what()});
  } catch (const std::exception&) {
    const Failure failure = CurrentFailure(route.access == Access::kWrite);
    if (failure.status >= 500 && !failure.is_timeout && services.store != nullptr) {
      LogError(fmt::format("{} answered {}: {}", route.pattern, failure.status, failure.message));
    }
    return FailureOf(route, request, failure);
  }
}

}  // namespace

void Api::NoteReload(bool succeeded) {
  services_.last_reload_succeeded = succeeded;
  if (succeeded) services_.configured_ms = services_.options.env->NowMs();
}

std::string Api::MetricsText() { return HandleMetrics({Request(), "", services_}).body; }

bool Api::IsWrite(const Request& head) const {
  const std::optional<RouteMatch> match = FindRoute(head.path);
  return match && match->route->access == Access::kWrite;
}

Response Api::TurnAway(const Request& head, std::string_view cause) {
  const Route& route = *FindRoute(head.path)->route;
  services_.metrics.CountRequest(route.pattern, 503);
  services_.metrics.CountWriteStatus(503);
  return FailureOf(
      route, head,
      {503, fmt::format("Kiln is overloaded: {}; nothing of this write was stored, so send it again", cause)});
}

Response Api::Handle(const Request& request) {
  const std::optional<RouteMatch> match = FindRoute(request.path);
  Response response = match ? Dispatch(*match, request, services_)
                            : ErrorResponse(404, fmt::format("there is no route {}", request.path.substr(0, 200)));
  services_.metrics.CountRequest(match ? match->route->pattern : "unknown", response.status);
  if (match && match->route->access == Access::kWrite) services_.metrics.CountWriteStatus(response.status);
  CompressIfAccepted(request, response);
  return response;
}

}  // namespace kiln::server
