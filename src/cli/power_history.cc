#include "cli/power_history.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>
#include <map>

#include "base/error.h"
#include "base/time.h"
#include "catalogue/signals.h"
#include "cli/answer.h"
#include "model/labels.h"

namespace kiln::cli {
namespace {

constexpr int64_t kStretchesMax = 1440;
constexpr int64_t kScrapeGapMsMax = 2 * kMinuteMs;
constexpr int kAdvisedCardsMax = 128;
constexpr std::string_view kCardLabels = "UUID, Hostname, hostname, gpu, modelName";

// `function` over a window of each selected series of whole cards.
std::string OverWindow(std::string_view function, std::string_view metric, std::span<const server::Fields> selections,
                       int64_t window_ms) {
  std::vector<std::string> terms;
  for (const server::Fields& selection : selections) {
    std::vector<Label> labels = {{kMetricNameLabel, metric}, {"GPU_I_ID", ""}};
    for (const auto& [name, value] : selection) labels.push_back({name, value});
    std::ranges::sort(labels);
    terms.push_back(fmt::format("{}({}[{}ms])", function, FormatSeries(labels), window_ms));
  }
  return fmt::to_string(fmt::join(terms, " or "));
}

Answer AskForHistory(DataSource& source, std::string_view path, const server::Fields& parameters) {
  const server::Response response = source.Ask(path, parameters);
  if (response.status != 200) throw Error(ErrorKind::kExecution, FailureOf(response));
  return ReadAnswer(response.body);
}

CardName NameIn(const server::Fields& labels) {
  const auto value = [&](std::string_view name) { return std::string(server::FindField(labels, name).value_or("")); };
  const std::string host = value(catalogue::kHostLabel);
  return {host.empty() ? value("hostname") : host, value(catalogue::kGpuLabel), value(catalogue::kUuidLabel),
          value(catalogue::kModelLabel)};
}

}  // namespace

std::vector<CardHistory> ReadPowerHistories(DataSource& source, std::span<const server::Fields> selections,
                                            int64_t start_ms, int64_t end_ms) {
  const int64_t step_ms = std::max<int64_t>(CeilDiv(end_ms - start_ms, kStretchesMax * kSecondMs), 1) * kSecondMs;
  const int64_t steps = std::max<int64_t>((end_ms - start_ms) / step_ms, 1);
  const int64_t first_ms = end_ms - (steps - 1) * step_ms;
  const std::string end = fmt::format("{:.3f}", Seconds(end_ms));

  std::map<std::string, CardHistory> cards;
  for (const power::Input& input : power::Inputs()) {
    // Counting is cheap, and so is the refusal.
    const std::string counting =
        fmt::format("count(group by ({}) ({})) > {}", kCardLabels,
                    OverWindow("last_over_time", input.series, selections, steps * step_ms), kAdvisedCardsMax);
    const Answer count = AskForHistory(source, "/api/v1/query", {{"query", counting}, {"time", end}});
    if (!count.series.empty()) {
      throw Error(ErrorKind::kLimitExceeded,
                  fmt::format("the history has {} GPUs, and the limit is {}; choose a machine with --host",
                              count.series.front().points.at(0).value, kAdvisedCardsMax));
    }

    std::string query =
        OverWindow(input.is_peak ? "max_over_time" : "avg_over_time", input.series, selections, step_ms);
    if (step_ms < kScrapeGapMsMax) {
      query += " or " + OverWindow("last_over_time", input.series, selections, kScrapeGapMsMax);
    }
    const Answer answer = AskForHistory(source, "/api/v1/query_range",
                                        {{"query", fmt::format("max by ({}) ({})", kCardLabels, query)},
                                         {"start", fmt::format("{:.3f}", Seconds(first_ms))},
                                         {"end", end},
                                         {"step", std::to_string(step_ms / kSecondMs)}});
    for (const Answer::Series& series : answer.series) {
      const CardName name = NameIn(series.labels);
      CardHistory& card = cards[name.uuid.empty() ? name.host + '/' + name.gpu : name.uuid];
      if (card.history.stretches.empty()) card = {name, {step_ms, std::vector<power::Stretch>(steps)}};
      for (const Answer::Point& point : series.points) {
        input.Set(card.history.stretches.at((point.time_ms - first_ms) / step_ms),
                  std::strtod(point.value.c_str(), nullptr));
      }
    }
  }

  std::vector<CardHistory> sorted;
  sorted.reserve(cards.size());
  for (auto& [key, card] : cards) sorted.push_back(std::move(card));
  std::ranges::stable_sort(sorted, {}, [](const CardHistory& card) {
    return std::tuple(std::string_view(card.name.host), card.name.gpu.size(), std::string_view(card.name.gpu));
  });
  return sorted;
}

}  // namespace kiln::cli
