#include "server/api.h"

#include <absl/cleanup/cleanup.h>
#include <fmt/format.h>

#include "base/log.h"
#include "compute/memory_budget.h"
#include "gpu/trace.h"
#include "server/compression.h"
#include "server/errors.h"
#include "server/handlers.h"
#include "server/request_sink.h"
#include "server/routes.h"

namespace kiln::server {
namespace {

// `route` is null if there is none.
Response FailureOf(const Route* route, const Request& request, const Failure& failure) {
  Response response =
      route != nullptr && route->fail != nullptr ? route->fail(request, failure) : ErrorResponse(failure);
  // A challenge for basic auth would make browsers ask for a password, and then send it for any page.
  if (failure.status == 401) response.headers.emplace_back("WWW-Authenticate", R"(Bearer realm="Kiln")");
  if (failure.retry_after_seconds > 0) {
    response.headers.emplace_back("Retry-After", std::to_string(failure.retry_after_seconds));
  }
  return response;
}

Failure RefusedSamples(const access::Token& token, const access::NarrowedSink& sink, uint64_t unstored_samples) {
  constexpr size_t kShownSeriesBytesMax = 1000;
  const uint64_t stored = sink.passed_samples() - unstored_samples;
  return {.status = 403,
          .message =
              fmt::format("the token {} may write only to {}; {} samples were stored, and {} refused, the first of {}",
                          token.name, token.selector, stored, sink.refused_samples(),
                          sink.first_refused_series().substr(0, kShownSeriesBytesMax)),
          .stored_samples = stored};
}

storage::ReadTerms ReadTermsOf(const Request& request) {
  const Parameters parameters = Parameters::OfUrlAndForm(request);
  return {.allows_partial = parameters.Boolean("partial_response"), .allows_stale = parameters.Boolean("stale")};
}

void LogAdminAction(const Route& route, const access::Token* token, int status) {
  LogInfo(fmt::format("{} {} answered {}", route.pattern,
                      token != nullptr ? "by the token " + token->name : "without a token", status));
}

}  // namespace

Response Api::WriteInTurn(const Route& route, Call& call) {
  const gpu::Trace trace("ingest request");
  const absl::Cleanup count = [&, stopwatch = Stopwatch()] {
    call.services.metrics.CountWrite(call.request.body.size(), stopwatch.Seconds());
  };
  const WriteGate::Turn turn(call.services.write_gate, call.request.body.size());
  const access::Token* const token = call.token();
  access::Quotas& quotas = call.services.guard.quotas();
  RequestSink delivering(call.request, token != nullptr ? token->name : "", call.store());
  Shedder shedder(std::span(call.services.options.writes.shed).first(turn.patterns_to_shed()));
  access::NarrowedSink narrowed(shedder.Before(delivering), call.matchers());
  const absl::Cleanup charge = [&] {
    if (token != nullptr) quotas.CountSamples(*token, narrowed.passed_samples() + narrowed.refused_samples());
  };
  call.shedder = &shedder;
  call.delivery = &delivering;
  call.sink_ = &narrowed;
  Response response = route.handle(call);
  if (token != nullptr && narrowed.refused_samples() > 0) {
    quotas.CountDenial(*token, access::Denial::kNarrowed);
    response = FailureOf(&route, call.request,
                         RefusedSamples(*token, narrowed, shedder.shed_samples() + delivering.refused_samples()));
  }
  if (const uint64_t shed = shedder.shed_samples(); shed > 0) {
    call.services.metrics.CountShed(shed);
    response.headers.emplace_back("Kiln-Shed-Samples", std::to_string(shed));
    response.headers.emplace_back("Kiln-Note",
                                  fmt::format("under load, {} samples that --shed lists were not stored", shed));
  }
  return response;
}

Response Api::Dispatch(const RouteMatch& match, const Request& request) {
  const Route& route = *match.route;
  if (!route.Allows(request.method)) {
    Response response = ErrorResponse(405, fmt::format("{} takes {}", route.pattern, route.methods));
    response.headers.emplace_back("Allow", route.methods);
    return response;
  }
  std::optional<Call> call;
  Response response;
  try {
    call.emplace(request, services_, route.access, services_.guard.Admit(route.access, request));
    if (route.access == Access::kNode) return route.handle(*call);
    call->segment = match.segment;
    if (services_.member != nullptr && RoleFor(route.access) == access::Role::kRead) {
      call->terms_ = ReadTermsOf(request);
    }
    if (call->token() != nullptr && !Changes(route.access)) services_.guard.TakeRead(*call->token());
    response = route.access == Access::kWrite ? WriteInTurn(route, *call) : route.handle(*call);
    // A query has given up its slot and its budget by now, and its client may take minutes to read.
    const size_t bytes = response.body.size();
    response.charge = compute::MemoryBudget(bytes, compute::MemoryBudget::Place::kRam).Reserve(bytes);
  } catch (const Refusal&) {
    response = FailureOf(&route, request, CurrentFailure(false));
  } catch (const std::exception&) {
    const Failure failure = CurrentFailure(route.access == Access::kWrite);
    if (failure.status >= 500 && !failure.is_timeout && services_.store_ != nullptr) {
      LogError(fmt::format("{} answered {}: {}", route.pattern, failure.status, failure.message));
    }
    response = FailureOf(&route, request, failure);
  }
  if (call && RoleFor(route.access) == access::Role::kAdmin) LogAdminAction(route, call->token(), response.status);
  return response;
}

void Api::Count(const Route* route, int status) {
  services_.metrics.CountRequest(route != nullptr ? route->pattern : "unknown", status);
  if (route != nullptr && route->access == Access::kWrite) services_.metrics.CountWriteStatus(status);
}

void Api::NoteReload(bool succeeded) {
  services_.last_reload_succeeded = succeeded;
  if (succeeded) services_.configured_ms = services_.options.env->NowMs();
}

std::string Api::MetricsText() { return HandleMetrics({Request(), services_, Access::kInspect}).body; }

std::optional<Response> Api::Deny(const Request& head) {
  const std::optional<RouteMatch> match = FindRoute(head.path);
  const Route* const route = match ? match->route : nullptr;
  try {
    if (route != nullptr && route->access != Access::kProbe) {
      services_.guard.Admit(route->access, head);
    } else {
      services_.guard.RequireAnyToken(head);
    }
    return std::nullopt;
  } catch (const Refusal& refusal) {
    Count(route, refusal.status());
    return FailureOf(route, head, CurrentFailure(false));
  }
}

bool Api::IsWrite(const Request& head) const {
  const std::optional<RouteMatch> match = FindRoute(head.path);
  return match && match->route->access == Access::kWrite;
}

Response Api::TurnAway(const Request& head, std::string_view cause) {
  const Route* const route = FindRoute(head.path)->route;
  Count(route, 503);
  return FailureOf(
      route, head,
      {503, fmt::format("Kiln is overloaded: {}; nothing of this write was stored, so send it again", cause)});
}

Response Api::Handle(const Request& request) {
  const std::optional<RouteMatch> match = FindRoute(request.path);
  Response response = match ? Dispatch(*match, request)
                            : ErrorResponse(404, fmt::format("there is no route {}", request.path.substr(0, 200)));
  Count(match ? match->route : nullptr, response.status);
  if (!match || match->route->access != Access::kNode) CompressIfAccepted(request, response);
  return response;
}

}  // namespace kiln::server
