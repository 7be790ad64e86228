#include "migrate/copy.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "migrate/sample_api.h"

namespace kiln::migrate {
namespace {

constexpr int64_t kFirstSliceMs = kMinuteMs;
constexpr int64_t kSliceMsMax = 100 * 365 * kDayMs;  // A range selector can have 292 years.
constexpr int kStepFactorMax = 4;                    // By which one slice is longer or shorter than the last.
constexpr double kTargetShare = 0.5;                 // Of the largest answer that is accepted.
constexpr double kTargetRecovery = 1.05;

}  // namespace

Copy::Copy(CopyOptions options)
    : connection_(std::move(options.connection)),
      selectors_(std::move(options.selectors)),
      times_{std::max(options.times.min_ms, kApiTimes.min_ms), std::min(options.times.max_ms, kApiTimes.max_ms)},
      next_ms_(times_.min_ms),
      slice_ms_(kFirstSliceMs),
      target_bytes_(kTargetShare * static_cast<double>(connection_.reply_bytes_max())) {
  if (selectors_.empty()) selectors_.push_back({Matcher(std::string(kMetricNameLabel), MatchOp::kNotEqual, "")});
  std::string why_not;
  if (options.tries_remote_read) api_ = OpenRemoteRead(connection_, why_not);
  if (!api_) api_ = OpenQueryApi(connection_);
  if (!why_not.empty()) report_.notes.push_back(why_not + "; the query API is used, which leaves out stale markers");
  report_.format = api_->name();
  // Some servers refuse any time before 1970, which is no failure unless the user asked for it.
  if (next_ms_ == kApiTimes.min_ms && times_.max_ms >= 0 && connection_.Lists(selectors_, {next_ms_, -1}) != true) {
    next_ms_ = 0;
  }
}

Copy::~Copy() = default;

void Copy::Advance(Sink& sink) {
  if (std::exchange(may_be_in_gap_, false)) return SkipGap();
  const TimeRange slice = {next_ms_, std::min(times_.max_ms, next_ms_ + slice_ms_ - 1)};
  std::vector<std::string> answers;
  uint64_t bytes = 0;
  try {
    for (const Selector& selector : selectors_) {
      bytes += answers.emplace_back(api_->Fetch(selector, slice)).size();
      if (bytes > connection_.reply_bytes_max()) throw Error(ErrorKind::kLimitExceeded, "the answers are too large");
    }
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kLimitExceeded) throw;
    return Shrink(slice, error);
  }

  SeriesWriter writer(sink, slice);
  for (const std::string& answer : answers) api_->Decode(answer, writer);
  const ingest::Report part = writer.Finish();
  report_.events += part.events;
  report_.samples += part.samples;
  report_.skipped_histograms += part.skipped_histograms;
  if (!part.ok()) report_.Reject(0, part.first_bad_reason, part.rejected_events);

  next_ms_ = slice.max_ms + 1;
  may_be_in_gap_ = !done() && part.events + part.rejected_events + part.skipped_histograms == 0;
  Fit(slice, may_be_in_gap_ ? 0 : bytes);
}

// Listing series costs a server far less than reading them, so a slice never has to grow across years of nothing, only
// to meet all of the data at once.
void Copy::SkipGap() {
  // A server may take a start of zero for none, and then list only the last stretch before the end.
  const int64_t last_ms = next_ms_ <= 0 ? std::min<int64_t>(times_.max_ms, 0) : times_.max_ms;
  const auto is_empty_until = [&](int64_t time_ms) {
    return connection_.Lists(selectors_, {next_ms_, time_ms}) == false;
  };
  const int64_t slice_end_ms = std::min(last_ms, next_ms_ + slice_ms_ - 1);
  if (!is_empty_until(slice_end_ms)) return;
  if (is_empty_until(last_ms)) {
    next_ms_ = last_ms + 1;
    may_be_in_gap_ = true;
    return;
  }
  next_ms_ = slice_end_ms + 1;
  for (int64_t filled_ms = last_ms; filled_ms - next_ms_ > slice_ms_;) {
    const int64_t middle_ms = std::midpoint(next_ms_, filled_ms);
    if (is_empty_until(middle_ms)) {
      next_ms_ = middle_ms + 1;
    } else {
      filled_ms = middle_ms;
    }
  }
}

void Copy::Shrink(TimeRange refused, const Error& refusal) {
  if (refused.min_ms == refused.max_ms) {
    throw Error(ErrorKind::kLimitExceeded,
                fmt::format("{}; even one millisecond is too much, so take fewer series at a time with --match",
                            refusal.what()));
  }
  slice_ms_ = CeilDiv(refused.max_ms - refused.min_ms + 1, int64_t{kStepFactorMax});
  refused_until_ms_ = refused.max_ms;
}

// Only a refusal shortens slices, since the labels take the same room in any. Within a slice that was refused, the
// parts do not grow. After it, they aim for a size that the server has allowed.
void Copy::Fit(TimeRange slice, uint64_t bytes) {
  largest_bytes_ = std::max(largest_bytes_, bytes);
  if (slice.min_ms <= refused_until_ms_ && largest_bytes_ > 0) {
    target_bytes_ = std::min(target_bytes_, static_cast<double>(largest_bytes_));
  }
  if (slice.max_ms < refused_until_ms_) return;
  const double factor = std::clamp<double>(target_bytes_ / static_cast<double>(bytes + 1), 1, kStepFactorMax);
  slice_ms_ = std::clamp<int64_t>(std::llround(std::ceil(static_cast<double>(slice_ms_) * factor)), 1, kSliceMsMax);
  target_bytes_ =
      std::min(target_bytes_ * kTargetRecovery, kTargetShare * static_cast<double>(connection_.reply_bytes_max()));
}

}  // namespace kiln::migrate
