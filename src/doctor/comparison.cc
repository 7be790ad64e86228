#include "doctor/comparison.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "base/time.h"
#include "doctor/json_writer.h"
#include "doctor/roofline.h"
#include "doctor/usage.h"
#include "doctor/work_done.h"

namespace kiln::doctor {
namespace {

constexpr double kHourSeconds = 3600;

// For how long any of the GPUs was seen.
double SecondsSeen(const History& history) {
  std::vector<TimeRange> times;
  for (const Gpu& gpu : history.gpus) {
    for (const Span run : RunsWhere(gpu.span, 0, [&](uint32_t bin) { return gpu.seen[bin]; })) {
      times.push_back(history.TimesOf(gpu, run));
    }
  }
  std::ranges::sort(times, {}, &TimeRange::min_ms);
  int64_t seen_ms = 0;
  for (int64_t until_ms = INT64_MIN; const TimeRange run : times) {
    if (run.max_ms > until_ms) seen_ms += run.max_ms - std::max(run.min_ms, until_ms);
    until_ms = std::max(until_ms, run.max_ms);
  }
  return Seconds(seen_ms);
}

class Comparer {
 public:
  Comparer(compute::Source& source, const ComparisonRequest& request, ThreadPool& pool)
      : source_(source), request_(request), pool_(pool) {}

  Comparison Run() {
    if (request_.kind.value_or(WorkKind::kRuns) == WorkKind::kRuns) {
      for (const size_t side : {0, 1}) {
        runs_[side] = ReadRuns(source_, WorkOf(side, request_.sides[side].scope.range), request_.limits);
      }
    }
    const bool have_runs = runs_[0].count > 0 && runs_[1].count > 0;
    result_.kind = request_.kind.value_or(have_runs ? WorkKind::kRuns : WorkKind::kFlops);
    result_.description = Description();
    result_.currency = prices_.currency;
    for (const size_t side : {0, 1}) result_.sides[side] = PerformanceOf(side);
    if (result_.kind == WorkKind::kRuns && (runs_[0].names.size() > 1 || runs_[1].names.size() > 1)) {
      Note("Runs of several names count alike; select one with the label `name`.");
    }
    return std::move(result_);
  }

 private:
  std::string Description() const {
    switch (result_.kind) {
      case WorkKind::kCounter:
        return "the increase of " + request_.series_title;
      case WorkKind::kRate:
        return request_.series_title + ", a rate for each second, summed over time";
      case WorkKind::kRuns:
        return "the runs of `kiln record` that ended with status 0";
      case WorkKind::kFlops:
        break;
    }
    return "floating-point operations, estimated from the GPUs' activity";
  }

  static char LetterOf(size_t side) { return side == 0 ? 'A' : 'B'; }
  [[noreturn]] static void Fail(size_t side, std::string_view why) {
    throw Error(ErrorKind::kExecution, fmt::format("cannot compare side {}: {}", LetterOf(side), why));
  }
  void Note(std::string note) {
    if (std::ranges::count(result_.notes, note) == 0) result_.notes.push_back(std::move(note));
  }
  void NoteAssumed(double price) {
    if (IsKnown(price)) Note(fmt::format("{} {} a GPU-hour is an assumption.", price, prices_.currency));
  }

  compute::Selection WorkOf(size_t side, TimeRange range) const {
    const Side& of = request_.sides[side];
    compute::Selection selection = {of.work_selector.value_or(of.scope.selector), range};
    selection.matchers.insert(selection.matchers.end(), request_.series.begin(), request_.series.end());
    return selection;
  }

  Performance PerformanceOf(size_t side) {
    const Diagnosis diagnosis =
        Examine(source_, {request_.sides[side].scope, request_.settings, request_.limits}, pool_);
    const Totals totals = AccountUsage(diagnosis, prices_, pool_).totals;
    Performance performance = result_.kind == WorkKind::kRuns ? OfRuns(side, totals) : OfGpus(side, diagnosis, totals);
    performance.title = request_.sides[side].title;
    performance.energy_cost = performance.joules / kJoulesPerKwh * prices_.kwh;
    if (!IsKnown(performance.joules)) Note(fmt::format("The energy of {} is not fully known.", LetterOf(side)));
    return performance;
  }

  // The time between runs is not theirs, so the GPUs' history only gives the price.
  Performance OfRuns(size_t side, const Totals& totals) {
    const RecordedRuns& runs = runs_[side];
    if (runs.count == 0) Fail(side, "no run of `kiln record` with its labels ended with status 0 in its range");
    if (runs.failed > 0) Note(fmt::format("Failed runs of {} are left out: {}.", LetterOf(side), runs.failed));
    const bool has_gpus = totals.gpu_hours > 0;
    NoteAssumed(has_gpus ? totals.assumed_gpu_hour_price : prices_.is_assumed ? prices_.gpu_hour : kUnknown);
    const double hours = runs.gpu_seconds / kHourSeconds;
    return {.times = runs.times,
            .work = runs.count,
            .seconds = runs.seconds,
            .gpus = runs.gpu_seconds / runs.seconds,
            .gpu_hours = hours,
            .joules = runs.joules,
            .cost = hours * (has_gpus ? totals.cost / totals.gpu_hours : prices_.gpu_hour)};
  }

  Performance OfGpus(size_t side, const Diagnosis& diagnosis, const Totals& totals) {
    const History& history = diagnosis.history;
    if (history.gpus.empty()) Fail(side, "no GPU's series match its selector in its range");
    if (totals.gpu_hours == 0) Fail(side, "its GPUs have only one sample each in its range");
    NoteAssumed(totals.assumed_gpu_hour_price);
    return {.times = history.times,
            .work = result_.kind == WorkKind::kFlops ? FlopsOf(side, diagnosis) : NamedWorkOf(side, history.times),
            .seconds = SecondsSeen(history),
            .gpus = static_cast<double>(history.gpus.size()),
            .gpu_hours = totals.gpu_hours,
            .joules = totals.unmetered_gpu_hours > 0 ? kUnknown : totals.energy_kwh * kJoulesPerKwh,
            .cost = totals.cost};
  }

  double NamedWorkOf(size_t side, TimeRange times) const {
    const auto sum = result_.kind == WorkKind::kCounter ? IncreaseOf : IntegralOf;
    const double work = sum(source_, WorkOf(side, times), request_.limits);
    if (IsKnown(work)) return work;
    Fail(side, fmt::format("no series of {} with its labels has two samples while its GPUs were seen; if that series "
                           "has other labels than the GPUs, give them with --{}-work",
                           request_.series_title, side == 0 ? 'a' : 'b'));
  }

  double FlopsOf(size_t side, const Diagnosis& diagnosis) {
    double flops = 0;
    for (const Roofline& line : DrawRooflines(diagnosis, prices_, {}, nullptr, pool_)) {
      if (!line.reason.empty()) {
        Fail(side, fmt::format("the FLOPs of {:?} cannot be estimated: {}; name the work with --counter or --rate",
                               line.model, line.reason));
      }
      for (const std::string_view field : line.missing_fields) {
        Note(fmt::format("The work of {} is rough, since {} is not collected.", LetterOf(side), field));
      }
      flops += line.flops() * line.gpu_hours * kHourSeconds;
    }
    return flops;
  }

  compute::Source& source_;
  const ComparisonRequest& request_;
  const Prices& prices_ = request_.settings.prices;
  ThreadPool& pool_;
  std::array<RecordedRuns, 2> runs_;
  Comparison result_;
};

auto FiguresOf(const Performance& side) {
  return std::to_array<std::pair<std::string_view, double>>({
      {"gpus", side.gpus},
      {"seconds", side.seconds},
      {"gpu_hours", side.gpu_hours},
      {"energy_kwh", side.joules / kJoulesPerKwh},
      {"cost", side.cost},
      {"energy_cost", side.energy_cost},
      {"work", side.work},
      {"throughput", side.work / side.seconds},
      {"throughput_per_gpu", side.work / (side.gpu_hours * kHourSeconds)},
      {"work_per_joule", side.work / side.joules},
      {"cost_per_unit", side.cost / side.work},
      {"energy_cost_per_unit", side.energy_cost / side.work},
  });
}

}  // namespace

Comparison Compare(compute::Source& source, const ComparisonRequest& request, ThreadPool& pool) {
  return Comparer(source, request, pool).Run();
}

std::string ComparisonJson(const Comparison& comparison) {
  std::string text;
  JsonWriter json(text);
  json.Object("", [&] {
    json.Object("work", [&] {
      json.Add("kind", kWorkKindNames[static_cast<size_t>(comparison.kind)]);
      json.Add("description", comparison.description);
    });
    for (const Performance& side : comparison.sides) {
      json.Object(&side == comparison.sides.data() ? "a" : "b", [&] {
        json.Add("selector", side.title);
        json.Add("start", Seconds(side.times.min_ms));
        json.Add("end", Seconds(side.times.max_ms));
        for (const auto& [name, value] : FiguresOf(side)) json.Add(name, value);
      });
    }
    json.Object("ratio", [&] {
      const auto a = FiguresOf(comparison.sides[0]);
      const auto b = FiguresOf(comparison.sides[1]);
      for (size_t i = 0; i < a.size(); ++i) {
        json.AddRounded(a[i].first, std::isfinite(a[i].second) ? b[i].second / a[i].second : kUnknown);
      }
    });
    json.Add("currency", comparison.currency);
    json.Array("notes", comparison.notes, [&](const std::string& note) { json.Add("", note); });
  });
  return text;
}

}  // namespace kiln::doctor
