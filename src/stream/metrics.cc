#include "stream/metrics.h"

#include <fmt/format.h>
#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

#include <algorithm>
#include <utility>

#include "base/escapes.h"

namespace kiln::stream {
namespace {

constexpr int kWarningsEachMinute = 10;

}  // namespace

void Metrics::Warnings::Log(std::string_view message) {
  const std::string line = EscapeControls(message);
  const auto now = std::chrono::steady_clock::now();
  const std::lock_guard lock(mutex_);
  if (now >= minute_end_) {
    minute_end_ = now + std::chrono::minutes(1);
    logged_ = 0;
  }
  if (logged_ == kWarningsEachMinute) return rest_.Log(line);
  ++logged_;
  LogWarning(line);
}

void Metrics::NoteBadMessage(std::string_view place, std::string_view cause) {
  bad_message_warnings_.Log(fmt::format("bad message in {}: {}", place, cause));
  ++bad_messages;
}

void Metrics::NoteLostDeadLetter(std::string_view cause) {
  dead_letter_warning_.Log(fmt::format("a bad message did not reach the dead-letter topic: {}", cause));
  ++lost_dead_letters;
}

void Metrics::NoteGap(std::string_view description) {
  gap_warnings_.Log(fmt::format("a gap in the stream, so messages may be missing: {}", description));
  ++gaps;
}

void Metrics::NoteClientError(std::string_view description) {
  client_warnings_.Log(description);
  ++client_errors;
}

void Metrics::SetLags(std::vector<Lag> lags) {
  const std::lock_guard lock(lags_mutex_);
  lags_ = std::move(lags);
}

std::string Metrics::Text() const {
  std::vector<prometheus::MetricFamily> families;
  const auto add_family = [&](std::string_view name, const char* help) {
    families.push_back({fmt::format("kiln_stream_{}", name), help,
                        name.ends_with("_total") ? prometheus::MetricType::Counter : prometheus::MetricType::Gauge});
  };
  const auto add_sample = [&](uint64_t value, std::vector<prometheus::ClientMetric::Label> labels) {
    prometheus::ClientMetric& metric = families.back().metric.emplace_back();
    metric.label = std::move(labels);
    metric.counter.value = metric.gauge.value = static_cast<double>(value);
  };
  const auto add = [&](std::string_view name, const char* help, uint64_t value) {
    add_family(name, help);
    add_sample(value, {});
  };
  add("messages_total", "Messages dealt with, bad and redelivered ones included.", messages);
  add("bytes_total", "Bytes in the bodies of those messages.", bytes);
  add("bad_messages_total", "Messages that were rejected in whole or in part.", bad_messages);
  add("dead_letters_total", "Bad messages that the dead-letter topic took.", dead_letters);
  add("lost_dead_letters_total", "Bad messages that the dead-letter topic did not take.", lost_dead_letters);
  add("gaps_total", "Times that a partition no longer had the offset to go on from.", gaps);
  add("client_errors_total", "Failures and warnings in talking to the brokers.", client_errors);
  add("pauses_total", "Times that consumption paused because the store refused a write.", pauses);
  add("paused", "1 while the store refuses writes.", is_paused ? 1 : 0);

  add_family("lag_messages", "Messages that the broker has and Kiln has not yet stored.");
  const std::lock_guard lock(lags_mutex_);
  for (const Lag& lag : lags_) {
    add_sample(lag.messages, {{"partition", std::to_string(lag.partition)}, {"topic", lag.topic}});
  }
  return prometheus::TextSerializer().Serialize(families);
}

}  // namespace kiln::stream
