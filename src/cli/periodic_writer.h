#pragma once

#include <cstdint>
#include <functional>
#include <stop_token>
#include <string>
#include <string_view>
#include <thread>

#include "model/batch.h"
#include "rules/output.h"

namespace kiln::cli {

// Stores series at an interval, on a thread of its own. A series that has gone gets a stale marker.
class PeriodicWriter {
 public:
  // Adds the samples of one time. What it throws is logged, and nothing is stored for that time.
  using Fill = std::function<void(int64_t time_ms, const std::stop_token& stop, rules::Output& output)>;

  // It writes at each multiple of the interval, so that times take no bytes. `what` is for the log. Borrows `sink`.
  // While `is_on_duty` says no, it writes nothing, and leaves its series for another node to go on with.
  PeriodicWriter(
      std::string what, Fill fill, Sink& sink, int64_t interval_ms,
      std::function<bool()> is_on_duty = [] { return true; });

 private:
  void Run(const std::stop_token& stop);

  const std::string what_;
  const Fill fill_;
  Sink& sink_;
  const int64_t interval_ms_;
  const std::function<bool()> is_on_duty_;
  rules::SeriesSet earlier_;
  std::jthread thread_{[this](const std::stop_token& stop) { Run(stop); }};
};

// The samples of a /metrics page, with `job="kiln"`; and with `instance`, unless that is empty.
void AddOwnMetrics(std::string_view text, std::string_view instance, rules::Output& output);

}  // namespace kiln::cli
