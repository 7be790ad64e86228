#pragma once

#include <cstdint>
#include <functional>
#include <stop_token>
#include <string>
#include <thread>

#include "model/batch.h"
#include "rules/output.h"

namespace kiln::cli {

// Stores what /metrics shows, with `job="kiln"`, on a thread of its own. A series that has gone gets a stale marker.
class SelfScraper {
 public:
  // It writes at each multiple of the interval, so that times take no bytes. Borrows `sink`.
  SelfScraper(std::function<std::string()> text, Sink& sink, int64_t interval_ms);

 private:
  void Run(const std::stop_token& stop);
  void Scrape(int64_t time_ms);

  const std::function<std::string()> text_;
  Sink& sink_;
  const int64_t interval_ms_;
  rules::SeriesSet earlier_;
  std::jthread thread_{[this](const std::stop_token& stop) { Run(stop); }};
};

}  // namespace kiln::cli
