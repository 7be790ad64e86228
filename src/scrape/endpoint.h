#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "config/config.h"
#include "ingest/exposition.h"
#include "net/http_message.h"

namespace kiln::scrape {

// Bounds a body, once unpacked, where no `body_size_limit` does.
inline constexpr uint64_t kBodyBytesDefault = 256 << 20;

// A target after relabelling: where and how often it is scraped, and what its series are labelled with.
struct Endpoint {
  std::string url;
  config::LabelSet labels;
  config::LabelSet hidden_labels;  // Those that start with `__`; they only tell targets apart.
  int64_t interval_ms = 0;
  int64_t timeout_ms = 0;

  auto operator<=>(const Endpoint&) const = default;
};

// What discovery found, with the job's settings as labels where it has none of its own.
config::LabelSet DiscoveredLabels(const config::ScrapeConfig& job, config::LabelSet found);

// Empty if relabelling drops the target. Throws kBadInput if it leaves a bad address, interval or timeout.
std::optional<Endpoint> EndpointOf(const config::ScrapeConfig& job, config::LabelSet discovered);

// Without its `options`.
net::Request RequestFor(const config::ScrapeConfig& job, const Endpoint& endpoint);

// An absent or unknown content type means the job's fallback, or else the text format. Throws kBadInput for protobuf.
ingest::ExpositionFormat FormatOf(const config::ScrapeConfig& job, std::string_view content_type);

// The times at which an endpoint is scraped: a fixed grid, shifted by a hash that is the same in every run.
class Schedule {
 public:
  explicit Schedule(const Endpoint& endpoint);

  int64_t NextAfter(int64_t time_ms) const { return time_ms - Lateness(time_ms) + interval_ms_; }
  // The timestamp of a scrape that starts now: its time on the grid, unless it is far behind that.
  int64_t TimestampAt(int64_t now_ms) const;

 private:
  int64_t Lateness(int64_t time_ms) const {
    return ((time_ms - offset_ms_) % interval_ms_ + interval_ms_) % interval_ms_;
  }

  int64_t interval_ms_;
  int64_t offset_ms_;
};

}  // namespace kiln::scrape
