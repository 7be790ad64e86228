#include "storage/test_workload.h"

#include <algorithm>
#include <cmath>

#include "compute/emulated_accelerator.h"
#include "storage/window.h"

namespace kiln::storage {
namespace {

constexpr int kLastingIds = 3;

}  // namespace

Workload::Workload(uint64_t seed, std::vector<int> metrics)
    : random_(seed),
      metrics_(std::move(metrics)),
      newest_ms_(seed % 2 == 1 ? -2 * kDayMs : kStartMs),
      clock_lead_ms_(Pick<int64_t>({kHourMs, 100 * kDayMs, -5 * kHourMs})),
      next_id_(kLastingIds) {
  if (!metrics_.empty()) return;
  // Neighbours are the ones that could be taken for one another.
  const auto odd = static_cast<int>(1 + Below(kOddMetrics - 1));
  metrics_ = {odd, odd + 1};
  if (OneIn(2)) metrics_.push_back(0);
}

double Workload::Value() {
  if (OneIn(12)) {
    return FromBits(Pick<uint64_t>({kStaleBits, kStaleBits, BitsOf(-0.0), BitsOf(HUGE_VAL), 1,
                                    0x7ff8'0000'0000'0000 | Below(1 << 20), 0xfff0'0000'0000'0001 + Below(9)}));
  }
  return static_cast<double>(Below(100'000)) / Pick({1.0, 100.0, 3.0});
}

void Workload::AddCluster(int series, int64_t around_ms, std::vector<TestSample>& samples) {
  const auto count = static_cast<int64_t>(OneIn(150) ? 60 + Below(1100) : 1 + Below(5));
  const auto period_ms = Pick<int64_t>({1, 1000});
  for (int64_t i = 0; i < count; ++i) samples.push_back({series, around_ms + (i - count / 2) * period_ms, Value()});
}

std::vector<TestSample> Workload::NextSamples() {
  newest_ms_ += Pick({5 * kMinuteMs, 3 * kHourMs, 9 * kHourMs, 20 * kHourMs});
  if (const auto edge_ms = Pick<int64_t>({1, 1, 1, kWindowMs, kDayMs}); edge_ms > 1) {
    newest_ms_ += ((-newest_ms_) % edge_ms + edge_ms) % edge_ms;
  }
  std::vector<TestSample> samples;
  for (const int metric : metrics_) {
    for (int id = 0; id < kLastingIds; ++id) {
      if (samples.empty() || !OneIn(4)) AddCluster(SeriesNumber(metric, id), newest_ms_, samples);
    }
  }
  if (OneIn(8)) std::ranges::shuffle(samples, random_);
  return samples;
}

std::vector<TestSample> Workload::ShortLivedSamples() {
  std::vector<TestSample> samples;
  for (const int end = next_id_ + 6; next_id_ < end; ++next_id_) {
    AddCluster(SeriesNumber(metrics_[Below(metrics_.size())], next_id_), newest_ms_, samples);
  }
  return samples;
}

std::pair<int, int64_t> Workload::AnySample(const Contents& stored) {
  if (stored.empty()) return {SeriesNumber(metrics_[0], 1), newest_ms_};
  const auto& [series, samples] = *std::next(stored.begin(), static_cast<int64_t>(Below(stored.size())));
  return {series, std::next(samples.begin(), static_cast<int64_t>(OneIn(3) ? 0 : Below(samples.size())))->first};
}

std::vector<TestSample> Workload::LateSamples(const Contents& stored) {
  auto [series, time_ms] = AnySample(stored);
  if (OneIn(4)) time_ms -= static_cast<int64_t>(Below(kDayMs));
  std::vector<TestSample> samples;
  AddCluster(series, time_ms, samples);
  for (uint64_t others = Below(4); others > 0; --others) AddCluster(AnySample(stored).first, time_ms, samples);
  if (OneIn(4)) AddCluster(SeriesNumber(metrics_[0], next_id_++), time_ms, samples);
  // So that one patch spans cold samples that it does not hold.
  if (OneIn(3)) AddCluster(series, AnySample(stored).second + 1, samples);
  return samples;
}

std::vector<TestSample> Workload::SamplesAgain(const Contents& samples) {
  std::vector<TestSample> again;
  const uint64_t chances = CountOf(samples) / 6 + 1;
  for (const auto& [series, values] : samples) {
    for (const auto& [time_ms, bits] : values) {
      if (again.empty() || OneIn(chances)) again.push_back({series, time_ms, Value()});
    }
  }
  return again;
}

std::vector<Matcher> Workload::Matchers(const Contents& stored) {
  TestLabels labels = LabelsOfSeries(AnySample(stored).first);
  const auto same = [&](const std::string& name) { return Matcher(name, MatchOp::kEqual, labels[name]); };
  const Matcher any(std::string(kMetricNameLabel), MatchOp::kRegex, ".+");
  switch (Below(6)) {
    case 0:
      return {same(any.name())};
    case 1:
      return {any, same("id")};
    case 2:
      return {any, same("zone")};
    case 3:
      return {any, Matcher("id", MatchOp::kNotRegex, "[0-2]?")};
    default:
      return {same(any.name()), same("id")};
  }
}

TimeRange Workload::Range(const Contents& stored) {
  const auto end = [&] { return AnySample(stored).second + Pick<int64_t>({0, 0, -1, 1}); };
  const int64_t one_ms = end();
  const int64_t other_ms = OneIn(4) ? one_ms : end();
  return {OneIn(6) ? -kTimeMsMax : std::min(one_ms, other_ms), OneIn(6) ? kTimeMsMax : std::max(one_ms, other_ms)};
}

void Workload::ChangePolicy(Options& options) {
  using Bytes = std::optional<uint64_t>;
  options.accelerator = OneIn(3) ? compute::NewEmulatedAccelerator() : nullptr;
  options.hot_age_ms = Pick({kHourMs, 10 * kHourMs});
  options.warm_age_ms = Pick({2 * kHourMs, 12 * kHourMs, kDayMs, 2 * kDayMs, 1000 * kDayMs});
  options.hot_bytes = Pick<Bytes>({{}, {}, 2000});
  options.warm_bytes = Pick<Bytes>({{}, {}, {}, 0, 3000});
  // The repeat of a sample that was spilled while it lay in the future is counted twice, until it is old enough to
  // spill.
  if (clock_lead_ms_ < 0) options.warm_bytes.reset();
  options.retention_ms = Pick<std::optional<int64_t>>({{}, {}, {}, {}, 30 * kHourMs, 4 * kDayMs});
  options.spills = !OneIn(10);
  options.head_bytes_min = Pick<uint64_t>({0, 32 << 20});
  options.log_bytes_max = Pick<uint64_t>({700, 3000, 1 << 30});
  options.row_group_rows = Pick<uint32_t>({4, 16, 1024});
}

}  // namespace kiln::storage
