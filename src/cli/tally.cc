#include "cli/tally.h"

#include <absl/hash/hash.h>
#include <fmt/format.h>

#include <vector>

#include "cli/progress_bar.h"

namespace kiln::cli {
namespace {

std::vector<size_t> HashesOf(const StringList& texts) {
  std::vector<size_t> hashes(texts.size());
  for (size_t i = 0; i < texts.size(); ++i) hashes[i] = absl::HashOf(texts[i]);
  return hashes;
}

}  // namespace

void Tally::Add(const Batch& batch) {
  const std::vector<size_t> labels = HashesOf(batch.label_keys);
  const std::vector<size_t> metrics = HashesOf(batch.metrics);
  for (size_t event = 0, field = 0; event < batch.events(); ++event) {
    times_.Include({batch.event_times_ms[event], batch.event_times_ms[event]});
    for (; field < batch.event_ends[event]; ++field) {
      AddSeries(absl::HashOf(labels[batch.event_labels[event]], metrics[batch.field_metrics[field]]));
    }
  }
  samples_ += batch.samples();
}

void Tally::Add(const Tally& other) {
  for (const size_t hash : other.series_) AddSeries(hash);
  samples_ += other.samples_;
  times_.Include(other.times_);
}

std::string Tally::Extent() const {
  std::string series =
      fmt::format("{}{} series", series_.size() < kCountedSeriesMax ? "" : "at least ", series_.size());
  if (times_.empty()) return series;
  if (times_.min_ms == times_.max_ms) return fmt::format("{} at {}", series, FormatRfc3339(times_.min_ms));
  return fmt::format("{} from {} to {}", series, FormatRfc3339(times_.min_ms), FormatRfc3339(times_.max_ms));
}

std::string Tally::Pace() const {
  const auto count = static_cast<double>(samples_);
  return fmt::format("{}{}samples, {}/s", WithPrefix(count), count < 1000 ? "" : " ",
                     WithPrefix(count / stopwatch_.Seconds()));
}

std::string Plural(uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace kiln::cli
