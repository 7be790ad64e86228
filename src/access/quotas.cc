#include "access/quotas.h"

#include <fmt/format.h>

#include <algorithm>
#include <string_view>
#include <utility>

#include "base/time.h"

namespace kiln::access {

std::optional<Quotas::Excess> Quotas::Use::Wait(uint64_t rate, int64_t now_ms, double more) {
  const auto per_second = static_cast<double>(rate);
  const double seconds = Seconds(std::max<int64_t>(now_ms - std::exchange(drained_ms, now_ms), 0));
  level = rate == 0 ? 0 : std::max(level - seconds * per_second, 0.0);
  const double over = level + more - kBurstSeconds * per_second;
  if (rate == 0 || over <= 0) return std::nullopt;
  return Excess{rate, over / per_second};
}

std::optional<Quotas::Excess> Quotas::TakeRead(const Token& token) {
  const std::scoped_lock lock(mutex_);
  Use& reads = accounts_[token.name].reads;
  const std::optional<Excess> excess = reads.Wait(token.read_rate.value_or(limits_.read_rate), env_.NowMs(), 1);
  if (!excess) {
    ++reads.level;
    ++reads.total;
  }
  return excess;
}

std::optional<Quotas::Excess> Quotas::CheckWrite(const Token& token) {
  const std::scoped_lock lock(mutex_);
  return accounts_[token.name].samples.Wait(token.sample_rate.value_or(limits_.sample_rate), env_.NowMs(), 1);
}

void Quotas::CountSamples(const Token& token, uint64_t samples) {
  const std::scoped_lock lock(mutex_);
  Use& use = accounts_[token.name].samples;
  use.level += static_cast<double>(samples);
  use.total += samples;
}

void Quotas::CountDenial(const Token& token, Denial denial) {
  const std::scoped_lock lock(mutex_);
  ++accounts_[token.name].denials.at(static_cast<size_t>(denial));
}

std::string Quotas::MetricsText() const {
  constexpr auto kReasons = std::to_array<std::string_view>({"role", "narrowed", "read_rate", "sample_rate", "queue"});
  const auto heading = [](std::string_view name, std::string_view help) {
    return fmt::format("# HELP {0} {1}\n# TYPE {0} counter\n", name, help);
  };
  std::string reads = heading("kiln_token_reads_total", "Reads that a token was allowed.");
  std::string samples = heading("kiln_token_samples_total", "Samples that a token has sent.");
  std::string denials = heading("kiln_token_refusals_total", "Requests with a valid token that were refused.");
  const std::scoped_lock lock(mutex_);
  for (const auto& [name, account] : accounts_) {
    reads += fmt::format("kiln_token_reads_total{{token=\"{}\"}} {}\n", name, account.reads.total);
    samples += fmt::format("kiln_token_samples_total{{token=\"{}\"}} {}\n", name, account.samples.total);
    for (size_t i = 0; i < kReasons.size(); ++i) {
      denials += fmt::format("kiln_token_refusals_total{{reason=\"{}\",token=\"{}\"}} {}\n", kReasons[i], name,
                             account.denials.at(i));
    }
  }
  return accounts_.empty() ? "" : reads + samples + denials;
}

}  // namespace kiln::access
