#include <algorithm>

#include "doctor/comparison.h"
#include "doctor/settings_file.h"
#include "promql/engine.h"
#include "server/examination.h"
#include "server/handlers.h"

namespace kiln::server {
namespace {

// `letter` is a or b.
doctor::Side SideOf(const Parameters& parameters, const std::string& letter, int64_t now_ms) {
  const auto time = [&](const std::string& shared) {
    const std::string name = parameters.Text(letter + '_' + shared) ? letter + '_' + shared : shared;
    const std::optional<int64_t> time_ms = parameters.Time(name);
    if (time_ms && (time_ms < -kTimeMsMax || time_ms > kTimeMsMax)) {
      Parameters::Reject(name, "it is out of range; the unit is seconds");
    }
    return time_ms;
  };
  const int64_t end_ms = time("end").value_or(now_ms);
  const TimeRange range = {time("start").value_or(end_ms - kDayMs), end_ms};
  if (range.empty()) Parameters::Reject(letter + "_start", "it is after the side's end, which by default is now");

  const auto selector = [&](const std::string& name) {
    return Parameters::Blaming(name, [&] { return doctor::ParseGpuSelector(parameters.Text(name).value_or("{}")); });
  };
  doctor::Side side = {std::string(parameters.Text(letter).value_or("{}")), {range, selector(letter)}};
  if (parameters.Text(letter + "_work")) side.work_selector = selector(letter + "_work");
  return side;
}

void ReadWork(const Parameters& parameters, doctor::ComparisonRequest& request) {
  using enum doctor::WorkKind;
  if (const std::optional<std::string_view> work = parameters.Text("work")) {
    if (work != "runs" && work != "flops") Parameters::Reject("work", "it must be runs or flops");
    request.kind = work == "runs" ? kRuns : kFlops;
  }
  for (const auto& [name, kind] : {std::pair("counter", kCounter), {"rate", kRate}}) {
    const std::optional<std::string_view> text = parameters.Text(name);
    if (!text) continue;
    if (request.kind) Parameters::Reject(name, "give only one of counter, rate and work");
    request.kind = kind;
    request.series_title = *text;
    request.series = Parameters::Blaming(name, [&] { return promql::ParseSelector(*text); });
  }
}

}  // namespace

Response HandleCompare(const Call& call) {
  const Parameters parameters = Parameters::OfUrlAndForm(call.request);
  const int64_t now_ms = call.services.options.env->NowMs();
  doctor::ComparisonRequest request = {.sides = {SideOf(parameters, "a", now_ms), SideOf(parameters, "b", now_ms)},
                                       .settings = SettingsOf(call, parameters)};
  if (std::ranges::none_of(std::array{"a", "b", "a_start", "a_end", "b_start", "b_end"},
                           [&](const char* name) { return parameters.Text(name).has_value(); })) {
    Parameters::Reject("a", "give the selectors a and b, or the sides' own times");
  }
  ReadWork(parameters, request);

  compute::Source& source = call.source();
  Examination examination(call, parameters);
  request.limits = examination.limits();
  return SuccessResponse(call, doctor::ComparisonJson(doctor::Compare(source, request, examination.pool())));
}

}  // namespace kiln::server
