#include "doctor/regressions.h"

#include <absl/container/flat_hash_map.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <ranges>
#include <set>
#include <tuple>

#include "doctor/queries.h"
#include "doctor/series_labels.h"
#include "doctor/steps.h"
#include "probe/names.h"
#include "promql/text.h"

namespace kiln::doctor {
namespace {

struct Gauge {
  std::string_view metric;
  std::string_view what;
  Direction worse = Direction::kEither;
  std::string_view unit;
  bool is_of_runs = false;
};
constexpr auto kGauges = std::to_array<Gauge>({
    {probe::kMemoryReadSeries, "The probe's memory bandwidth", Direction::kDown, "B/s"},
    {probe::kToDeviceSeries, "The probe's bandwidth to the card", Direction::kDown, "B/s"},
    {probe::kToHostSeries, "The probe's bandwidth to the host", Direction::kDown, "B/s"},
    {probe::kFp32Series, "The probe's FP32 speed", Direction::kDown, "FLOP/s"},
    {probe::kTensorSeries, "The probe's tensor speed", Direction::kDown, "FLOP/s"},
    {probe::kLaunchSeries, "The probe's launch latency", Direction::kUp, "s"},
    {probe::kEnergySeries, "The probe's energy", Direction::kUp, "J"},
    {probe::kDurationSeries, "The probe's duration", Direction::kUp, "s"},
    {probe::kRunDurationSeries, "The duration", Direction::kUp, "s", true},
    {probe::kRunEnergySeries, "The energy", Direction::kUp, "J", true},
});
constexpr Gauge kWatchedGauge;
constexpr size_t kStatusSelection = kGauges.size();  // The watched selectors follow it.

// As in 4.412 TB/s. Long times and figures of no known unit get no prefix.
std::string Quantity(double value, std::string_view unit) {
  if (unit.empty()) return fmt::format("{:.6g}", value);
  constexpr auto kPrefixes = std::to_array<std::string_view>({"µ", "m", "", "k", "M", "G", "T", "P"});
  const double thousands = value == 0 ? 0 : std::floor(std::log10(std::abs(value)) / 3);
  const int power = static_cast<int>(std::clamp(thousands, -2.0, unit == "s" ? 0.0 : 5.0));
  return fmt::format("{:.{}g} {}{}", value / std::pow(1000.0, power), unit == "s" ? 5 : 4, kPrefixes[power + 2], unit);
}

using LabelList = std::vector<Label>;
using LabelChanges = std::vector<std::array<std::string, 3>>;

std::string_view ValueIn(const LabelList& labels, std::string_view name) {
  const auto found = std::ranges::find(labels, name, &Label::name);
  return found == labels.end() ? std::string_view() : found->value;
}

LabelChanges ChangesBetween(const LabelList& before, const LabelList& after) {
  LabelList differing;
  std::ranges::set_symmetric_difference(before, after, std::back_inserter(differing));
  LabelChanges changes;
  for (const auto& [name, value] : differing) {
    if (!changes.empty() && changes.back()[0] == name) continue;
    changes.push_back({std::string(name), std::string(ValueIn(before, name)), std::string(ValueIn(after, name))});
  }
  return changes;
}

// The series of one selection.
class Results {
 public:
  Results(compute::Snapshot& snapshot, size_t selection, TimeRange range)
      : snapshot_(snapshot), selection_(selection), rows_(snapshot.Labels(selection)) {
    labels.resize(snapshot.Labels(selection).rows());
    if (labels.empty()) return;
    const compute::Windows whole = {.first_end_ms = range.max_ms, .range_ms = range.max_ms - range.min_ms + 1};
    const compute::HostMatrix first = Scan(compute::WindowFunction::kFirstTime, whole);
    const compute::HostMatrix last = Scan(compute::WindowFunction::kLastTime, whole);
    times.assign(labels.size(), TimeRange::Empty());
    for (uint32_t row = 0; row < labels.size(); ++row) {
      rows_.Get(row, labels[row]);
      if (!IsKnown(first.Row(row)[0])) continue;
      times[row] = {std::llround(first.Row(row)[0] * kSecondMs), std::llround(last.Row(row)[0] * kSecondMs)};
      extent.Include(times[row]);
      present.push_back(row);
    }
    const compute::HostMatrix counted = Scan(compute::WindowFunction::kCount, whole);
    counts.assign(counted.cells.get(), counted.cells.get() + labels.size());
  }

  compute::HostMatrix Scan(compute::WindowFunction function, compute::Windows windows) const {
    return snapshot_.backend().Download(snapshot_.Scan({selection_, function, windows}).values);
  }

  // By row.
  std::vector<LabelList> labels;
  std::vector<TimeRange> times;
  std::vector<double> counts;

  std::vector<uint32_t> present;  // The rows that have samples.
  TimeRange extent = TimeRange::Empty();

 private:
  compute::Snapshot& snapshot_;
  size_t selection_;
  LabelRows rows_;
};

// Series that tell of one thing, one after another.
struct Chain {
  std::vector<uint32_t> rows;
  std::vector<std::vector<Point>> views;  // The whole of it, and then ever later parts ever more finely.
  std::optional<Step> step;
  int64_t step_ms = 0;
  LabelChanges changes;
};

// A label whose values are there side by side tells things apart. One whose values take turns, like a driver's version,
// is a change to one thing.
class Chainer {
 public:
  explicit Chainer(const Results& results) : results_(results) {}

  std::vector<Chain> Run() {
    std::map<std::array<std::string_view, 5>, std::vector<uint32_t>> things;
    for (const uint32_t row : results_.present) {
      const auto value = [&](std::string_view name) { return ValueIn(results_.labels[row], name); };
      things[{value(kMetricNameLabel), value("UUID"), value("uuid"), value("gpu_uuid"), value(probe::kRunNameLabel)}]
          .push_back(row);
    }
    for (auto& [key, rows] : things) {
      std::ranges::stable_sort(rows, {}, [&](uint32_t row) { return results_.times[row].min_ms; });
      Divide(rows, std::ranges::count(key, "") < 4);
    }
    return std::move(chains_);
  }

 private:
  using Parts = std::map<std::string_view, std::vector<uint32_t>>;

  Parts PartsBy(std::string_view name, std::span<const uint32_t> rows) const {
    Parts parts;
    for (const uint32_t row : rows) parts[ValueIn(results_.labels[row], name)].push_back(row);
    return parts;
  }

  // The time that parts have in common, but for the short while of a hand-over.
  double OverlapOf(const Parts& parts) const {
    std::vector<TimeRange> spans;
    for (const auto& [value, rows] : parts) {
      spans.push_back(TimeRange::Empty());
      for (const uint32_t row : rows) spans.back().Include(results_.times[row]);
    }
    std::ranges::sort(spans, {}, &TimeRange::min_ms);
    double overlap_ms = 0;
    for (TimeRange open = spans[0]; const TimeRange span : std::span(spans).subspan(1)) {
      const int64_t common_ms = std::min(open.max_ms, span.max_ms) - span.min_ms + 1;
      const int64_t shorter_ms = std::min(open.max_ms - open.min_ms, span.max_ms - span.min_ms);
      if (common_ms > shorter_ms / 10) overlap_ms += static_cast<double>(common_ms);
      if (span.max_ms > open.max_ms) open = span;
    }
    return overlap_ms;
  }

  void Divide(std::span<const uint32_t> rows, bool is_named) {
    std::set<std::string> names;
    for (const uint32_t row : rows.subspan(1)) {
      for (const auto& change : ChangesBetween(results_.labels[rows[0]], results_.labels[row])) names.insert(change[0]);
    }
    std::pair<double, std::string_view> widest;
    for (const std::string& name : names) widest = std::max(widest, {OverlapOf(PartsBy(name, rows)), name});
    if (widest.first > 0) {
      for (const auto& [value, part] : PartsBy(widest.second, rows)) Divide(part, is_named);
      return;
    }
    // With no card or name to go by, the labels must be nearly equal.
    for (const LabelList* last = nullptr; const uint32_t row : rows) {
      const LabelList& labels = results_.labels[row];
      const size_t changes_max = is_named ? SIZE_MAX : std::max<size_t>(2, labels.size() / 2);
      if (last == nullptr || ChangesBetween(*last, labels).size() > changes_max) chains_.emplace_back();
      chains_.back().rows.push_back(row);
      last = &labels;
    }
  }

  const Results& results_;
  std::vector<Chain> chains_;
};

class RegressionFinder {
 public:
  RegressionFinder(const Request& request, const Gauge& gauge, const Results& results, const Results& statuses)
      : request_(request), gauge_(gauge), results_(results), statuses_(statuses), chains_(Chainer(results).Run()) {
    std::erase_if(chains_, [this](const Chain& chain) { return !IsWanted(chain); });
    if (!gauge.is_of_runs) return;
    const auto key_of = [](LabelList labels) {
      std::erase_if(labels, [](const Label& label) { return label.name == kMetricNameLabel; });
      return FormatSeries(labels);
    };
    absl::flat_hash_map<std::string, uint32_t> by_key;
    for (const uint32_t row : statuses.present) by_key[key_of(statuses.labels[row])] = row;
    for (const uint32_t row : results.present) {
      if (const auto found = by_key.find(key_of(results.labels[row])); found != by_key.end())
        status_rows_[row] = found->second;
    }
  }

  // Returns whether there was anything to compare.
  bool Run(ThreadPool& pool, std::vector<Finding>& findings) {
    if (chains_.empty()) return false;
    constexpr int64_t kZoom = 16;
    constexpr size_t kCellsMax = 1'000'000;
    double samples_max = 0;
    for (const uint32_t row : results_.present) samples_max = std::max(samples_max, results_.counts[row]);
    const auto bins = static_cast<uint32_t>(std::clamp<size_t>(
        std::min(kCellsMax / results_.labels.size(), 8 * static_cast<size_t>(samples_max)), 64, 512));
    const TimeRange extent = results_.extent;
    for (int64_t bin_ms = CeilDiv<int64_t>(extent.max_ms - extent.min_ms + 1, bins);; bin_ms /= kZoom) {
      const bool has_more = Look({extent.max_ms - (bins - 1) * bin_ms, bin_ms, bin_ms, bins}, pool);
      if (!has_more || bin_ms <= std::max(kZoom, request_.settings.min_duration_ms / 5)) break;
    }
    Report(findings);
    return std::ranges::any_of(chains_, [](const Chain& chain) {
      return std::ranges::any_of(chain.views, [](const auto& view) { return view.size() >= 2 * kPointsOnEachSide; });
    });
  }

 private:
  const LabelList& NewestLabels(const Chain& chain) const { return results_.labels[chain.rows.back()]; }
  int64_t EndOf(const Chain& chain) const { return results_.times[chain.rows.back()].max_ms; }
  double SamplesIn(const Chain& chain) const {
    double samples = 0;
    for (const uint32_t row : chain.rows) samples += results_.counts[row];
    return samples;
  }

  // One that ended long before the range, by its own pace, tells nothing of the range.
  bool IsWanted(const Chain& chain) const {
    const double pace_ms = static_cast<double>(EndOf(chain) - results_.times[chain.rows[0]].min_ms) / SamplesIn(chain);
    return static_cast<double>(EndOf(chain)) + 4 * pace_ms >= static_cast<double>(request_.scope.range.min_ms) &&
           std::ranges::all_of(request_.scope.selector, [&](const Matcher& matcher) {
             const std::string_view value = ValueIn(NewestLabels(chain), matcher.name());
             return value.empty() || matcher.Matches(value);
           });
  }

  // Returns whether a bin held several samples, so that a closer look may show more.
  bool Look(compute::Windows bins, ThreadPool& pool) {
    using enum compute::WindowFunction;
    const compute::HostMatrix means = results_.Scan(kAvg, bins);
    const compute::HostMatrix starts = results_.Scan(kFirstTime, bins);
    const compute::HostMatrix worst = status_rows_.empty() ? compute::HostMatrix() : statuses_.Scan(kMax, bins);
    pool.ParallelFor(chains_.size(), [&](size_t i) {
      request_.limits.interrupt.Check();
      std::vector<Point>& points = chains_[i].views.emplace_back();
      for (const uint32_t row : chains_[i].rows) {
        const auto status = status_rows_.find(row);
        for (uint32_t bin = 0; bin < bins.steps; ++bin) {
          const double mean = means.Row(row)[bin];
          if (!std::isfinite(mean) || (status != status_rows_.end() && worst.Row(status->second)[bin] > 0)) continue;
          points.push_back({std::llround(starts.Row(row)[bin] * kSecondMs), mean, row});
        }
      }
      std::ranges::stable_sort(points, {}, &Point::time_ms);
      Judge(chains_[i]);
    });
    return std::ranges::any_of(
        chains_, [&](const Chain& chain) { return static_cast<double>(chain.views[0].size()) < SamplesIn(chain); });
  }

  // By its finest view, which dates a step best and shows first that it is over.
  void Judge(Chain& chain) const {
    const std::vector<Point>& points = chain.views.back();
    if (chain.step && !StillHolds(*chain.step, points, request_.settings.min_duration_ms)) chain.step.reset();
    const std::optional<Step> step = FindStep(points, EndOf(chain), gauge_.worse, request_.settings);
    const auto recurs = [&](const auto& view) { return Recurs(*step, view, points[step->first].time_ms); };
    if (!step || std::ranges::any_of(chain.views, recurs)) return;
    chain.step = step;
    // Noise can move a step one point away from the change that caused it.
    for (const size_t at : {step->first, step->first + 1, step->first - 1, step->first}) {
      chain.step_ms = points[at].time_ms;
      chain.changes = ChangesBetween(results_.labels[points[at - 1].series], results_.labels[points[at].series]);
      if (!chain.changes.empty()) break;
    }
  }

  void Report(std::vector<Finding>& findings) const {
    using Key = std::tuple<std::string_view, std::string_view, bool, LabelChanges, uint32_t>;
    std::map<Key, std::vector<const Chain*>> joined;
    for (const Chain& chain : chains_) {
      if (!chain.step) continue;
      const LabelList& labels = NewestLabels(chain);
      joined[{ValueIn(labels, kMetricNameLabel), ValueIn(labels, probe::kRunNameLabel), chain.step->Change() > 0,
              chain.changes, chain.changes.empty() ? chain.rows[0] : 0}]
          .push_back(&chain);
    }
    for (auto& [key, together] : joined) {
      std::ranges::stable_sort(together, {}, [](const Chain* chain) { return chain->step->Change(); });
      findings.push_back(FindingOf(together));
    }
  }

  // Its figures are those of the middle one.
  Finding FindingOf(std::span<const Chain* const> together) const {
    const Chain& middle = *together[together.size() / 2];
    const Step& step = *middle.step;
    Finding finding = {.verdict = {.kind = Kind::kRegression,
                                   .cause = std::string(ValueIn(NewestLabels(middle), kMetricNameLabel)),
                                   .evidence = {{"change", step.Change()},
                                                {"before", step.before},
                                                {"after", step.after},
                                                {"confidence", step.confidence},
                                                {"series", static_cast<double>(together.size())}}},
                       .times = TimeRange::Empty(),
                       .is_ongoing = true,
                       .changed_labels = middle.changes};
    std::set<std::array<std::string, 3>> gpus;
    std::set<Owner> owners;
    std::set<Address> cards;
    for (const Chain* chain : together) {
      finding.times.Include({chain->step_ms, EndOf(*chain)});
      const Sighting seen = reader_.Read(NewestLabels(*chain));
      if (!seen.uuid.empty() || !seen.index.empty()) gpus.insert({seen.host, seen.index, seen.uuid});
      if (!seen.uuid.empty()) cards.insert(seen.address);
      if (seen.owner != Owner()) owners.insert(seen.owner);
    }
    for (const auto& [host, index, uuid] : gpus) finding.gpus.push_back({host, index, uuid});
    finding.owners.assign(owners.begin(), owners.end());
    finding.query = QueryOf(together, cards);
    Word(finding, middle);
    return finding;
  }

  // It leaves out the labels that changed, and so shows both sides.
  std::string QueryOf(std::span<const Chain* const> together, const std::set<Address>& cards) const {
    LabelList common = NewestLabels(*together[0]);
    for (const Chain* chain : together) {
      for (const uint32_t row : chain->rows) {
        std::erase_if(common,
                      [&](const Label& label) { return ValueIn(results_.labels[row], label.name) != label.value; });
      }
    }
    if (gauge_.metric.empty()) return FormatSeries(common);
    const catalogue::Metric metric = {std::string(gauge_.metric)};
    std::vector<Origin> origins;
    for (const Address& card : cards) {
      if (card[0].first == cards.begin()->front().first) origins.push_back({&metric, &card});
    }
    // Results are few, and a graph would fall between them.
    return fmt::format("last_over_time({}[1d])", origins.empty() ? FormatSeries(common) : QueryShowing(origins));
  }

  void Word(Finding& finding, const Chain& chain) const {
    const Step& step = *chain.step;
    std::string what(gauge_.metric.empty() ? finding.verdict.cause : gauge_.what);
    if (gauge_.is_of_runs) what += " of the run " + promql::Quoted(ValueIn(NewestLabels(chain), probe::kRunNameLabel));
    std::vector<std::string> changes;
    for (const auto& [name, before, after] : chain.changes) {
      changes.push_back(fmt::format("{} went from {} to {}", name, promql::Quoted(before), promql::Quoted(after)));
    }
    finding.verdict.summary =
        fmt::format("{} {} by {:.0f}%, from {} to {}{}{}.", what, step.after > step.before ? "rose" : "fell",
                    100 * std::abs(step.Change()), Quantity(step.before, gauge_.unit),
                    Quantity(step.after, gauge_.unit), changes.empty() ? "" : ", when ", fmt::join(changes, " and "));
    finding.verdict.action =
        changes.empty() ? "No label changed with it. Look for what else did then: settings, cooling, cables or input."
                        : "Undo that change in one place, and measure again.";
  }

  const Request& request_;
  const Gauge& gauge_;
  const Results& results_;
  const Results& statuses_;
  const LabelReader reader_{request_.settings.labels};
  std::vector<Chain> chains_;
  absl::flat_hash_map<uint32_t, uint32_t> status_rows_;
};

}  // namespace

Regressions FindRegressions(compute::Source& source, const Request& request, const compute::QueryLimits& limits,
                            ThreadPool& pool) {
  const Settings& settings = request.settings;
  const TimeRange asked = request.scope.range;
  if (asked.empty()) return {};
  const int64_t lookback_ms = std::min(settings.regression_lookback_ms, kTimeMsMax);
  const TimeRange range = {std::max(asked.min_ms, lookback_ms - kTimeMsMax) - lookback_ms,
                           std::min(asked.max_ms, kTimeMsMax)};
  std::vector<compute::Selection> selections;
  const auto select = [&](std::string_view metric) {
    selections.push_back({{{std::string(kMetricNameLabel), MatchOp::kEqual, std::string(metric)}}, range});
  };
  for (const Gauge& gauge : kGauges) select(gauge.metric);
  select(probe::kRunStatusSeries);
  for (const std::vector<Matcher>& matchers : settings.watched_series) selections.push_back({matchers, range});
  const std::unique_ptr<compute::Snapshot> snapshot = source.Open(selections, limits);

  Regressions found;
  const Results statuses(*snapshot, kStatusSelection, range);
  const auto compare = [&](size_t selection, const Gauge& gauge) {
    const Results results(*snapshot, selection, range);
    return RegressionFinder(request, gauge, results, statuses).Run(pool, found.findings);
  };
  const auto lack = [&](std::string_view what) {
    found.blind_spots.push_back(
        {Kind::kRegression,
         0,
         {},
         fmt::format("{} has the {} results that a comparison needs.", what, 2 * kPointsOnEachSide)});
  };
  bool has_compared = false;
  for (size_t i = 0; i < kGauges.size(); ++i) has_compared |= compare(i, kGauges[i]);
  if (!has_compared && settings.watched_series.empty()) lack("No series of `kiln probe` or `kiln record`");
  for (size_t i = 0; i < settings.watched_series.size(); ++i) {
    if (!compare(kStatusSelection + 1 + i, kWatchedGauge)) lack(fmt::format("No series of watched selector {}", i + 1));
  }
  return found;
}

}  // namespace kiln::doctor
