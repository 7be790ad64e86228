#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "access/token.h"
#include "base/env.h"

namespace kiln::access {

// For each token that has none of its own. A rate counts for each second, and 0 is no limit.
struct TokenLimits {
  uint64_t read_rate = 5'000;
  uint64_t sample_rate = 50'000'000;
  size_t queued_max = 256;  // A quarter of the connections.
};

// Why a request with a valid token was refused.
enum class Denial { kRole, kNarrowed, kReadRate, kSampleRate, kQueue };

// What each token has used, and whether that is within its rates. Thread-safe.
class Quotas {
 public:
  // A token that has been quiet may use this many seconds' worth at once.
  static constexpr double kBurstSeconds = 10;

  // Borrows `env`, for its clock.
  Quotas(Env& env, const TokenLimits& limits) : env_(env), limits_(limits) {}

  struct Excess {
    uint64_t rate = 0;
    double wait_seconds = 0;  // Until the same request would pass.
  };
  // Empty if the read may go on, and it is then counted.
  std::optional<Excess> TakeRead(const Token& token);
  // A write's size is known only afterwards. So it passes unless earlier ones have left a debt, and none is too large
  // ever to pass.
  std::optional<Excess> CheckWrite(const Token& token);
  void CountSamples(const Token& token, uint64_t samples);
  void CountDenial(const Token& token, Denial denial);

  // In Prometheus's text format.
  std::string MetricsText() const;

 private:
  // A leaky bucket.
  struct Use {
    double level = 0;
    int64_t drained_ms = 0;
    uint64_t total = 0;

    // Until `more` fit in.
    std::optional<Excess> Wait(uint64_t rate, int64_t now_ms, double more);
  };
  struct Account {
    Use reads;
    Use samples;
    std::array<uint64_t, 5> denials = {};  // By Denial.
  };

  Env& env_;
  const TokenLimits limits_;
  mutable std::mutex mutex_;
  std::map<std::string, Account> accounts_;  // By name.
};

}  // namespace kiln::access
