#include "cli/periodic_writer.h"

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

PeriodicWriter::PeriodicWriter(std::string what, Fill fill, Sink& sink, int64_t interval_ms,
                               std::function<bool()> is_on_duty)
    : what_(std::move(what)),
      fill_(std::move(fill)),
      sink_(sink),
      interval_ms_(interval_ms),
      is_on_duty_(std::move(is_on_duty)) {}

void PeriodicWriter::Run(const std::stop_token& stop) {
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
      rules::Output output(turn * interval_ms_);
      const bool was_on_duty = is_on_duty_();
      if (was_on_duty) fill_(turn * interval_ms_, stop, output);
      if (!was_on_duty || !is_on_duty_()) {
        earlier_.clear();
        continue;
      }
      output.EndOthers(earlier_);
      if (!output.series().empty() || !earlier_.empty()) output.WriteTo(sink_);
      earlier_ = std::move(output.series());
    } catch (const std::exception& error) {
      if (!stop.stop_requested()) warning.Log(fmt::format("cannot store {}: {}", what_, error.what()));
    }
  }
}

void AddOwnMetrics(std::string_view text, std::string_view instance, rules::Output& output) {
  using Reader = ingest::ExpositionReader;
  Reader reader(text, Reader::Format::kText);
  std::vector<Label> labels;
  for (Reader::Line line; (line = reader.Next()) != Reader::Line::kEnd;) {
    if (line != Reader::Line::kSample) continue;
    Reader::LabelSet label_set = reader.Labels();
    const auto name = label_set.extract(std::string(kMetricNameLabel));
    label_set.emplace("job", "kiln");
    if (!instance.empty()) label_set.emplace("instance", instance);
    labels.clear();
    for (const auto& [label, value] : label_set) labels.push_back({label, value});
    output.Add(name.mapped(), labels, reader.value());
  }
}

}  // namespace kiln::cli
