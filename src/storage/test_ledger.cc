#include "storage/test_ledger.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"

namespace kiln::storage {

void Ledger::Apply(const std::function<void(Contents&)>& change, const std::function<void()>& attempt) {
  try {
    attempt();
  } catch (const Error&) {
    KILN_CHECK(doubts_ < 64);
    for (size_t i = 0, count = outcomes_.size(); i < count; ++i) {
      Outcome counting = outcomes_[i];
      change(counting.contents);
      counting.counted |= uint64_t{1} << doubts_;
      outcomes_.push_back(std::move(counting));
    }
    ++doubts_;
    throw;
  }
  for (Outcome& outcome : outcomes_) change(outcome.contents);
}

void Ledger::Write(const std::vector<TestSample>& samples, const std::function<void()>& attempt) {
  for (const auto& [series, time_ms, value] : samples) {
    undeleted_.emplace(series, time_ms, BitsOf(value));
    newest_ms_ = std::max(newest_ms_, time_ms);
  }
  Apply([&](Contents& contents) { AddTo(contents, samples); }, attempt);
}

void Ledger::Delete(std::span<const compute::Selection> selections, const std::function<void()>& attempt) {
  Apply([&](Contents& contents) { DeleteFrom(contents, selections); }, attempt);
  Contents kept;
  for (const auto& [series, time_ms, bits] : undeleted_) kept[series][time_ms] = bits;
  DeleteFrom(kept, selections);
  std::erase_if(undeleted_, [&](const auto& sample) {
    const auto& [series, time_ms, bits] = sample;
    return !kept.contains(series) || !kept[series].contains(time_ms);
  });
}

void Ledger::AllowExpiry(int64_t now_ms, int64_t retention_ms) {
  expired_before_ms_ = std::max(expired_before_ms_, std::min(newest_ms_, now_ms) - retention_ms);
}

Contents Ledger::Unexpired(const Contents& contents) const {
  return SelectFrom(contents, {{}, {expired_before_ms_, kTimeMsMax}});
}

std::string Ledger::Observe(const Contents& found) {
  for (const auto& [series, samples] : found) {
    for (const auto& [time_ms, bits] : samples) {
      if (time_ms >= expired_before_ms_) break;
      if (undeleted_.contains({series, time_ms, bits})) continue;
      return fmt::format("series {} at {} was deleted, or never was {:#x}", series, time_ms, bits);
    }
  }
  const Contents unexpired = Unexpired(found);
  uint64_t certain = UINT64_MAX;
  bool is_possible = false;
  for (const Outcome& outcome : outcomes_) {
    if (Unexpired(outcome.contents) != unexpired) continue;
    is_possible = true;
    certain &= outcome.counted;
  }
  if (!is_possible) {
    return fmt::format("none of {} outcomes fits. Against the first: {}", outcomes_.size(),
                       Difference(unexpired, Unexpired(likely())));
  }
  std::erase_if(outcomes_, [&](const Outcome& outcome) { return (outcome.counted & certain) != certain; });
  return "";
}

std::string Ledger::ObserveAfterRestart(const Contents& found) {
  std::string fault = Observe(found);
  outcomes_ = {{found}};
  doubts_ = 0;
  return fault;
}

void Ledger::NoteFlushed(const Contents& found) {
  if (outcomes_.size() > 1) return;
  outcomes_.front().contents = found;
  expired_before_ms_ = INT64_MIN;
}

}  // namespace kiln::storage
