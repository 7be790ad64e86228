#include "base/limits.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <atomic>

#include "base/env.h"
#include "base/time.h"

namespace kiln {
namespace {

using enum Limit;
using enum LimitFacts::Unit;

constexpr uint64_t kKiB = 1 << 10;
constexpr uint64_t kMiB = 1 << 20;
constexpr uint64_t kGiB = 1 << 30;
constexpr uint64_t kAnyBytes = uint64_t{1} << 50;
constexpr uint64_t kAnySeries = 4'000'000'000;  // They are numbered in 32 bits.
constexpr uint64_t kYearMs = 365 * kDayMs;

constexpr std::array<LimitFacts, kLimits> kLimitTable = {{
    {kConnections, "max-connections", kCount, 1024, 100'000, 503,
     "Open connections; beyond them, the one that has kept Kiln waiting longest is closed"},
    // Longer than Prometheus and Grafana keep one, so that they close first and never send into one that is closing.
    {kIdleMs, "idle-timeout", kMilliseconds, 6 * kMinuteMs, kYearMs, 0, "How long a connection may go unused"},
    {kClientWaitMs, "client-timeout", kMilliseconds, kMinuteMs, kYearMs, 408,
     "How long a client may stall while it sends a request or reads an answer"},
    {kClientBytesPerSecond, "min-client-rate", kBytes, 8 * kKiB, kGiB, 408,
     "The bytes a second at which a client must send and read; it may fall behind by --client-timeout"},
    // A query of 64 KiB fits, even with every byte percent-encoded.
    {kHeaderBytes, "max-header-bytes", kBytes, 256 * kKiB, 64 * kMiB, 431, "A request's URL and headers"},
    {kBodyBytes, "max-body-bytes", kBytes, 128 * kMiB, 2 * kGiB, 413, "A request's body as it is sent"},
    {kDecodedBytes, "max-decoded-bytes", kBytes, 128 * kMiB, 2 * kGiB, 413,
     "A request's body or a stream's message once decompressed"},
    {kBufferedBytes, "max-buffered-bytes", kBytes, kGiB, kAnyBytes, 503,
     "The bodies of all requests in progress, half of it for writes; never less than twice --max-body-bytes"},
    {kWriteWaitMs, "max-write-wait", kMilliseconds, 500, kHourMs, 503,
     "How long a write may have waited for its turn before further ones are refused"},
    {kExportsAtOnce, "max-exports", kCount, 4, 1024, 503, "Exports that run at once; further ones are refused"},

    {kLabels, "max-labels", kCount, 256, 1'000'000, 400, "The labels of a new series"},
    {kNameBytes, "max-name-bytes", kBytes, kKiB, 4 * kMiB, 400, "The name of a new series' metric or label"},
    {kLabelValueBytes, "max-label-value-bytes", kBytes, 16 * kKiB, 4 * kMiB, 400, "The value of a new series' label"},
    // A local time that is taken for UTC is up to 14 hours ahead.
    {kFutureMs, "max-future", kMilliseconds, kDayMs, uint64_t{1} << 50, 400,
     "How far a sample's time may be ahead of Kiln's clock"},
    {kActiveSeries, "max-active-series", kCount, 1'000'000, kAnySeries, 400,
     "Series with a sample in the head or from the last hour; beyond them, new series are refused", 8 * kKiB},
    {kNewSeriesPerMinute, "max-new-series", kCount, 1'000'000, kAnySeries, 503, "New series in a minute", 16 * kKiB},
    {kIndexBytes, "max-index-bytes", kBytes, 256 * kMiB, kAnyBytes, 400,
     "RAM for the names and labels of all series outside the cold tier; beyond it, new series are refused", 4},

    {kQueryBytes, "query.max-bytes", kBytes, 64 * kKiB, 16 * kMiB, 400, "The length of a query or a selector"},
    // These two bound the stack of the parser, and of whatever walks its tree.
    {kQueryDepth, "query.max-depth", kCount, 256, 1024, 400, "The nesting of parentheses, calls, signs and ^"},
    {kQueryChain, "query.max-chain", kCount, 2047, 4095, 400, "Operations in a chain, such as a + b + c"},
    // Each costs a look-up in the index, and a list of series for as long as the query runs.
    {kQuerySelectors, "query.max-selectors", kCount, 2048, 1'000'000, 400, "The selectors of a query"},
    // A list of alternatives takes about one for each byte, but `\pL{100}` takes 120,000.
    {kQueryRegexSize, "query.max-regex-size", kCount, 1'000'000, 100'000'000, 400,
     "The RE2 instructions that the regexes of a query's selectors compile to"},
    {kQuerySteps, "query.max-steps", kCount, 11'000, 100'000'000, 400, "The steps of a range query, after its first"},
    {kSubquerySteps, "query.max-subquery-steps", kCount, 100'000'000, 1'000'000'000, 422, "The steps of a subquery"},
    {kQueryMemoryBytes, "query-memory", kBytes, 0, kAnyBytes, 422,
     "The most memory for one query's matrices; by default a share of the back end's"},
    {kQueryMs, "query.timeout", kMilliseconds, 2 * kMinuteMs, 100 * kYearMs, 503, "The longest that a query may take"},
    {kQueriesAtOnce, "query.max-concurrency", kCount, 20, 10'000, 503,
     "How many queries run at once; further ones wait, but for a few light ones"},
}};
static_assert(std::ranges::all_of(kLimitTable, [](const LimitFacts& facts) {
  return &facts == &kLimitTable[static_cast<size_t>(facts.limit)];
}));

struct LimitStates {
  LimitStates() {
    const uint64_t ram_bytes = UsableMemoryBytes();
    for (size_t i = 0; i < kLimits; ++i) {
      const LimitFacts& facts = kLimitTable[i];
      values[i] = std::max(facts.usual, facts.ram_divisor == 0 ? 0 : ram_bytes / facts.ram_divisor);
    }
  }

  std::array<std::atomic<uint64_t>, kLimits> values;
  std::array<std::atomic<uint64_t>, kLimits> refusals = {};
};

LimitStates& States() {
  static LimitStates states;
  return states;
}

}  // namespace

std::span<const LimitFacts> AllLimits() { return kLimitTable; }
const LimitFacts& FactsOf(Limit limit) { return kLimitTable[static_cast<size_t>(limit)]; }

std::string FormatLimit(Limit limit, uint64_t value) {
  const LimitFacts::Unit unit = FactsOf(limit).unit;
  if (unit == kMilliseconds) return FormatDuration(static_cast<int64_t>(value));
  for (const auto& [bytes, name] : {std::pair(kGiB, "GiB"), {kMiB, "MiB"}, {kKiB, "KiB"}}) {
    if (unit == kBytes && value >= bytes && value % bytes == 0) return fmt::format("{}{}", value / bytes, name);
  }
  return std::to_string(value);
}

uint64_t LimitOf(Limit limit) { return States().values[static_cast<size_t>(limit)]; }
void SetLimit(Limit limit, uint64_t value) { States().values[static_cast<size_t>(limit)] = value; }

std::string NoteRefusal(Limit limit, uint64_t count) {
  States().refusals[static_cast<size_t>(limit)] += count;
  return fmt::format("{} --{}", limit == kClientBytesPerSecond ? "lower" : "raise", FactsOf(limit).flag);
}

uint64_t RefusalsOf(Limit limit) { return States().refusals[static_cast<size_t>(limit)]; }

}  // namespace kiln
