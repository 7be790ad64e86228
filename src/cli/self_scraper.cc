#include "cli/self_scraper.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <utility>
#include <vector>

#include "base/env.h"
#include "base/log.h"
#include "base/time.h"
#include "ingest/exposition.h"

namespace kiln::cli {

SelfScraper::SelfScraper(std::function<std::string()> text, Sink& sink, int64_t interval_ms)
    : text_(std::move(text)), sink_(sink), interval_ms_(interval_ms) {}

void SelfScraper::Run(const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any stopped;
  RareWarning warning;
  for (int64_t last_turn = Env::System().NowMs() / interval_ms_; !stop.stop_requested();) {
    const int64_t now_ms = Env::System().NowMs();
    const int64_t turn = now_ms / interval_ms_;
    if (std::exchange(last_turn, turn) == turn) {
      const std::chrono::milliseconds rest(std::min((turn + 1) * interval_ms_ - now_ms, kHourMs));
      stopped.wait_for(lock, stop, rest, [] { return false; });
      continue;
    }
    try {
      Scrape(turn * interval_ms_);
    } catch (const std::exception& error) {
      warning.Log(fmt::format("cannot store Kiln's own metrics: {}", error.what()));
    }
  }
}

void SelfScraper::Scrape(int64_t time_ms) {
  using Reader = ingest::ExpositionReader;
  const std::string text = text_();
  Reader reader(text, Reader::Format::kText);
  rules::Output output(time_ms);
  std::vector<Label> labels;
  for (Reader::Line line; (line = reader.Next()) != Reader::Line::kEnd;) {
    if (line != Reader::Line::kSample) continue;
    Reader::LabelSet label_set = reader.Labels();
    const auto name = label_set.extract(std::string(kMetricNameLabel));
    label_set.emplace("job", "kiln");
    labels.clear();
    for (const auto& [label, value] : label_set) labels.push_back({label, value});
    output.Add(name.mapped(), labels, reader.value());
  }
  output.EndOthers(earlier_);
  output.WriteTo(sink_);
  earlier_ = std::move(output.series());
}

}  // namespace kiln::cli
