#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

// The limits on what clients may ask of Kiln, which docs/limits.md lists. Their flags, their messages and their metric
// all come from one table. Like the kernel's limits, they belong to the process. Thread-safe.
namespace kiln {

enum class Limit : uint8_t {
  kConnections,
  kIdleMs,
  kClientWaitMs,
  kClientBytesPerSecond,
  kHeaderBytes,
  kBodyBytes,
  kDecodedBytes,
  kBufferedBytes,
  kWriteWaitMs,
  kExportsAtOnce,

  kLabels,
  kNameBytes,
  kLabelValueBytes,
  kFutureMs,
  kActiveSeries,
  kNewSeriesPerMinute,
  kIndexBytes,

  kQueryBytes,
  kQueryDepth,
  kQueryChain,
  kQuerySelectors,
  kQueryRegexSize,
  kQuerySteps,
  kSubquerySteps,
  kQueryMemoryBytes,
  kQueryMs,
  kQueriesAtOnce,
};
inline constexpr size_t kLimits = static_cast<size_t>(Limit::kQueriesAtOnce) + 1;

struct LimitFacts {
  enum class Unit : uint8_t { kCount, kBytes, kMilliseconds };

  Limit limit;
  std::string_view flag;  // Without its dashes. It is also the `limit` label of the metric.
  Unit unit;
  uint64_t usual;  // The default. 0 leaves it to whoever checks the limit.
  uint64_t max;    // What the flag takes at most.
  int status;      // Of the answer to a request past it; 0 if there is no request.
  std::string_view help;
  uint64_t ram_divisor = 0;  // If set, the default is the RAM's bytes divided by this, and at least `usual`.
};

std::span<const LimitFacts> AllLimits();
const LimitFacts& FactsOf(Limit limit);
// As its flag takes it, such as "16KiB" or "2m".
std::string FormatLimit(Limit limit, uint64_t value);

uint64_t LimitOf(Limit limit);
inline int64_t LimitMsOf(Limit limit) { return static_cast<int64_t>(LimitOf(limit)); }
// At start-up, since options and servers copy the values that they find.
void SetLimit(Limit limit, uint64_t value);

// Counts for the metric, and returns the words with which the message is to end: "raise --max-labels".
std::string NoteRefusal(Limit limit, uint64_t count = 1);
uint64_t RefusalsOf(Limit limit);

// Sets a limit for as long as it lives, for tests.
class ScopedLimit {
 public:
  ScopedLimit(Limit limit, uint64_t value) : limit_(limit), before_(LimitOf(limit)) { SetLimit(limit, value); }
  ScopedLimit(const ScopedLimit&) = delete;
  ScopedLimit& operator=(const ScopedLimit&) = delete;
  ~ScopedLimit() { SetLimit(limit_, before_); }

 private:
  Limit limit_;
  uint64_t before_;
};

}  // namespace kiln
