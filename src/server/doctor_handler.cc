#include <absl/strings/numbers.h>

#include <algorithm>

#include "doctor/report.h"
#include "doctor/settings_file.h"
#include "server/examination.h"
#include "server/handlers.h"

namespace kiln::server {
namespace {

constexpr int64_t kDefaultExaminedMs = kDayMs;

doctor::ReportOptions ReportOptionsOf(const Parameters& parameters) {
  doctor::ReportOptions options = {.card = std::string(parameters.Text("card").value_or(""))};
  Parameters::Blaming("card", [&] { doctor::CheckReportOptions(options); });
  const std::optional<std::string_view> load = parameters.Text("target_load");
  if (load && !absl::SimpleAtod(*load, &options.target_load)) {
    Parameters::Reject("target_load", "it must be a number such as 0.8");
  }
  Parameters::Blaming("target_load", [&] { doctor::CheckReportOptions(options); });
  return options;
}

TimeRange DayUpTo(int64_t end_ms) { return {end_ms - kDefaultExaminedMs, end_ms}; }

// The last day in which the selected GPUs reported. Other series may have gone on for long since, so it is looked for
// in ever longer stretches, and lastly after the present.
doctor::Diagnosis ExamineLatestDay(const Call& call, int64_t now_ms, doctor::Request& request, ThreadPool& pool) {
  const auto examine = [&](TimeRange range) {
    request.scope.range = range;
    return doctor::Examine(call.source(), request, pool);
  };
  const int64_t end_ms = call.LatestTimeMs(now_ms);
  doctor::Diagnosis latest = examine(DayUpTo(end_ms));
  if (!latest.history.gpus.empty()) return latest;
  const TimeRange stored = call.UserTimes();
  if (stored.empty()) return latest;

  std::vector<TimeRange> stretches;
  for (int64_t ago_ms = kDefaultExaminedMs; end_ms - ago_ms > stored.min_ms; ago_ms *= 2) {
    stretches.push_back({end_ms - 2 * ago_ms, end_ms - ago_ms});
  }
  if (stored.max_ms > end_ms) stretches.push_back({end_ms, stored.max_ms});
  for (const TimeRange stretch : stretches) {
    const TimeRange seen = examine(stretch).history.times;
    if (!seen.empty()) return examine(DayUpTo(seen.max_ms));
  }
  request.scope.range = DayUpTo(end_ms);
  return latest;
}

}  // namespace

Response HandleDoctor(const Call& call) {
  const Parameters parameters = Parameters::OfUrlAndForm(call.request);
  const std::optional<int64_t> start_ms = parameters.Time("start");
  const std::optional<int64_t> end_ms = parameters.Time("end");
  for (const auto& [name, time_ms] : {std::pair("start", start_ms), {"end", end_ms}}) {
    if (time_ms && (time_ms < -kTimeMsMax || time_ms > kTimeMsMax)) {
      Parameters::Reject(name, "it is out of range; the unit is seconds");
    }
  }
  const int64_t now_ms = call.services.options.env->NowMs();
  TimeRange range = DayUpTo(end_ms.value_or(now_ms));
  range.min_ms = start_ms.value_or(range.min_ms);
  if (range.empty()) {
    Parameters::Reject("start", end_ms ? "it is after the end" : "it is in the future, so it needs an end");
  }
  doctor::Request request = {{range, GpuSelectorOf(parameters)}, SettingsOf(call, parameters)};
  doctor::ReportOptions options = ReportOptionsOf(parameters);

  compute::Source& source = call.source();
  Examination examination(call, parameters);
  request.limits = examination.limits();
  const doctor::Diagnosis diagnosis = start_ms || end_ms ? doctor::Examine(source, request, examination.pool())
                                                         : ExamineLatestDay(call, now_ms, request, examination.pool());
  options.probes = doctor::ReadProbes(source, request);
  const doctor::Report report = doctor::MakeReport(diagnosis, request.settings, options, examination.pool());
  return SuccessResponse(call, doctor::ReportJson(diagnosis, report));
}

}  // namespace kiln::server
