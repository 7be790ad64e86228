#include <algorithm>
#include <iterator>

#include "promql/engine.h"
#include "promql/printer.h"
#include "promql/result_json.h"
#include "promql/text.h"
#include "server/handlers.h"
#include "server/light_query.h"
#include "server/parameters.h"

namespace kiln::server {
namespace {

std::string_view QueryText(const Parameters& parameters) {
  return Parameters::Require("query", parameters.Text("query"));
}

// Of a time or a duration.
int64_t InRange(std::string_view name, std::optional<int64_t> given_ms) {
  const int64_t ms = Parameters::Require(name, given_ms);
  if (ms < -kTimeMsMax || ms > kTimeMsMax) Parameters::Reject(name, "it is out of range; the unit is seconds");
  return ms;
}

// The wait counts towards the query's time. Leaves the `slot` held, for making the answer.
promql::Result EvaluateInTurn(const Call& call, promql::Query query, access::FairQueue::Held& slot) {
  const auto left_ms = [timeout_ms = query.timeout_ms, waiting = Stopwatch()] {
    const int64_t ms = timeout_ms - static_cast<int64_t>(waiting.Seconds() * kSecondMs);
    if (ms <= 0) throw Error(ErrorKind::kTimeout, "query timed out in query queue");
    return ms;
  };
  slot = call.TryQuerySlot();
  // A cluster would have to ask its nodes to learn a query's size.
  if (!slot && call.services.light_queries_max > 0 && call.services.member == nullptr) {
    slot = call.AwaitQuerySlot(call.services.light_query_slots, left_ms());
    query.timeout_ms = left_ms();
    if (std::optional<promql::Result> result = EvaluateIfLight(call.source(), query)) return std::move(*result);
    slot.reset();
  }
  if (!slot) slot = call.AwaitQuerySlot(left_ms());
  query.timeout_ms = left_ms();
  return promql::Evaluate(call.source(), query);
}

// `query` has its times; the rest is the same for both kinds of query.
Response Answer(const Call& call, const Parameters& parameters, promql::Query query) {
  const ApiOptions& options = call.services.options;
  query.text = QueryText(parameters);
  query.memory_bytes_max = options.query_memory_bytes_max;
  query.subquery_step_ms = call.services.subquery_step_ms;
  query.features = options.features;
  query.explains = parameters.Boolean("explain");
  query.is_abandoned = call.request.is_abandoned;
  const int64_t lookback_ms = InRange("lookback_delta", parameters.Duration("lookback_delta").value_or(0));
  query.lookback_ms = lookback_ms > 0 ? lookback_ms : options.lookback_ms;
  const int64_t timeout_ms = std::min(parameters.Duration("timeout").value_or(INT64_MAX), options.query_timeout_ms);
  const promql::JsonOptions json = {.stats = parameters.Text("stats").has_value(), .limit = parameters.Limit()};
  if (json.limit != 0) query.series_max = json.limit + 1;  // One more shows that the answer is cut.

  query.timeout_ms = timeout_ms;
  access::FairQueue::Held slot;
  promql::Result result = Parameters::Blaming("query", [&] { return EvaluateInTurn(call, std::move(query), slot); });
  std::ranges::move(call.warnings(), std::back_inserter(result.warnings));
  call.services.metrics.CountQuery(result.stats);
  return {200, std::string(kJsonType), promql::ResultJson(result, json)};
}

}  // namespace

Response HandleQuery(const Call& call) {
  const Parameters parameters = Parameters::OfUrlAndForm(call.request);
  const int64_t time_ms = InRange("time", parameters.Time("time").value_or(call.services.options.env->NowMs()));
  return Answer(call, parameters, {.start_ms = time_ms, .end_ms = time_ms});
}

// The engine checks the range too, but cannot name the parameter.
Response HandleQueryRange(const Call& call) {
  const Parameters parameters = Parameters::OfUrlAndForm(call.request);
  const int64_t start_ms = InRange("start", parameters.Time("start"));
  const int64_t end_ms = InRange("end", parameters.Time("end"));
  if (end_ms < start_ms) Parameters::Reject("end", "end timestamp must not be before start time");
  const int64_t step_ms = InRange("step", parameters.Duration("step"));
  if (step_ms <= 0) {
    Parameters::Reject("step",
                       "zero or negative query resolution step widths are not accepted. Try a positive integer");
  }
  promql::CheckResolution((end_ms - start_ms) / step_ms);
  return Answer(call, parameters, {.start_ms = start_ms, .end_ms = end_ms, .step_ms = step_ms});
}

// Kiln stores no exemplars, so a valid request finds none.
Response HandleExemplars(const Call& call) {
  const Parameters parameters = Parameters::OfUrlAndForm(call.request);
  if (parameters.Time("end").value_or(INT64_MAX) < parameters.Time("start").value_or(INT64_MIN)) {
    throw Error(ErrorKind::kBadInput, "end timestamp must not be before start timestamp");
  }
  promql::CheckQuery(QueryText(parameters), call.services.options.features);
  return SuccessResponse("[]");
}

Response HandleFormatQuery(const Call& call) {
  const Parameters parameters = Parameters::OfUrlAndForm(call.request);
  const std::string_view text = QueryText(parameters);
  return SuccessResponse(promql::Quoted(Parameters::Blaming("query", [&] {
    promql::CheckQuery(text, call.services.options.features);
    return promql::PrettifyQuery(text);
  })));
}

}  // namespace kiln::server
