#include <mutex>

#include "promql/engine.h"
#include "promql/result_json.h"
#include "server/handlers.h"
#include "server/parameters.h"

namespace kiln::server {
namespace {

// `query` has its times; the rest is the same for both kinds of query.
Response Answer(const Call& call, const Parameters& parameters, promql::Query query) {
  query.text = Parameters::Require("query", parameters.Text("query"));
  query.memory_bytes_max = call.services.options.query_memory_bytes_max;
  const int64_t lookback_ms = parameters.Duration("lookback_delta").value_or(0);
  if (lookback_ms < 0) Parameters::Reject("lookback_delta", "it must not be negative");
  if (lookback_ms > 0) query.lookback_ms = lookback_ms;
  if (parameters.Duration("timeout").value_or(0) < 0) Parameters::Reject("timeout", "it must not be negative");
  const promql::JsonOptions json = {.stats = parameters.Text("stats").has_value(), .limit = parameters.Limit()};

  const std::scoped_lock slot(call.services.query_slots);
  const promql::Result result = promql::Evaluate(call.store(), query);
  call.services.metrics.CountQuery(result.stats);
  return {200, std::string(kJsonType), promql::ResultJson(result, json)};
}

}  // namespace

Response HandleQuery(const Call& call) {
  const Parameters parameters = Parameters::OfUrlAndForm(call.request);
  const int64_t time_ms = parameters.Time("time").value_or(call.services.options.env->NowMs());
  return Answer(call, parameters, {.start_ms = time_ms, .end_ms = time_ms});
}

Response HandleQueryRange(const Call& call) {
  const Parameters parameters = Parameters::OfUrlAndForm(call.request);
  return Answer(call, parameters,
                {.start_ms = Parameters::Require("start", parameters.Time("start")),
                 .end_ms = Parameters::Require("end", parameters.Time("end")),
                 .step_ms = Parameters::Require("step", parameters.Duration("step"))});
}

}  // namespace kiln::server
