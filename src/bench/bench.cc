#include "bench/bench.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <iterator>
#include <ranges>

#include "base/env.h"
#include "base/error.h"
#include "base/log.h"
#include "base/thread_pool.h"
#include "base/time.h"
#include "bench/queries.h"
#include "bench/suites.h"

namespace kiln::bench {
namespace {

struct Suite {
  SuiteInfo info;
  void (*run)(const Options&, const AddRow&);
};

constexpr auto kSuites = std::to_array<Suite>({
    {{"fleet", "queries over a day of utilization at 1 Hz, ending at the live head"}, RunFleet},
    {{"jitter", "the same with timestamps that are off by up to 50 ms"}, RunJitter},
    {{"power", "the same over power, and the rate of the energy counter"}, RunPower},
    {{"ratio", "the share of memory in use, which matches two metrics"}, RunRatio},
    {{"churn", "5-minute means and sliding maxima, of series that each live an hour"}, RunChurn},
    {{"mixed", "32 clients that mix those queries over HTTP, beside an event a second from each GPU"}, RunMixed},
    {{"simd", "each instruction set beside plain words, in cache and from RAM; and one thread up to all"}, RunSimd},
    {{"scrapes", "size and scan speed of 15 s scrapes that came through the live write path"}, RunScrapes},
    {{"memory", "host memory for each live series, at 1 s and, for ten times as many, at 15 s"}, RunMemory},
    {{"events", "JSON events a second, acknowledged durably over HTTP"}, RunEvents},
    {{"sustained", "the latency of writes at a steady rate, beside queries and through seals"}, RunSustained},
    {{"peak", "the most JSON and Arrow events a second for 30 s, beside the disk's synced bandwidth"}, RunPeak},
    {{"overload", "memory, refusals and queries under three times the peak for a minute"}, RunOverload},
    {{"tiers", "queries over 8 days, of which 1 is hot, 6 warm and 1 cold; and restarts of a server"}, RunTiers},
    {{"bounds", "peak memory while a store takes ten times the data that fits its budgets"}, RunBounds},
    {{"binning", "the live windows' kernel, beside variants that read rows or use global atomics"}, RunBinning},
    {{"tuning", "each self-tuned knob beside its fixed settings, on a trickle and a flood"}, RunTuning},
    {{"doctor", "all findings for a day of a fleet with planted trouble, and their precision and recall"}, RunDoctor},
    {{"limits", "how soon each limit refuses under a memory cap, and the cost of ten times the usual input"},
     RunLimits},
    {{"soak", "20 minutes of writes, series churn, tier moves and 50 clients that check their queries"}, RunSoak},
    {{"cluster", "four nodes beside one with all their cores, and the bytes between them"}, RunCluster},
    {{"peer", "CPU time of queries and writes, and size on disk, beside VictoriaMetrics, DuckDB and ClickHouse"},
     RunPeer},
});

template <typename Names>
[[noreturn]] void FailUnknown(std::string_view what, std::string_view name, const Names& names) {
  throw Error(ErrorKind::kBadInput,
              fmt::format("there is no {} \"{}\"; choose from {}", what, name, fmt::join(names, ", ")));
}

const Suite& SuiteNamed(std::string_view name) {
  const auto* suite = std::ranges::find(kSuites, name, [](const Suite& s) { return s.info.name; });
  if (suite == kSuites.end()) FailUnknown("suite", name, std::views::transform(Suites(), &SuiteInfo::name));
  return *suite;
}

void Check(const Options& options) {
  for (const std::string& name : options.suites) {
    if (SuiteNamed(name).run == RunPeer && options.peer_program.empty()) {
      throw Error(ErrorKind::kBadInput, "the suite peer needs --victoria-metrics, the path of that program");
    }
    if (SuiteNamed(name).run == RunTiers && options.history_ms.value_or(0) % kDayMs != 0) {
      throw Error(ErrorKind::kBadInput, "the suite tiers needs a --history of whole days");
    }
  }
  std::vector<std::string_view> names = QueryNames();
  std::ranges::copy(PeerRowNames(), std::back_inserter(names));
  std::ranges::copy(TierRowNames(), std::back_inserter(names));
  std::ranges::copy(TuningRowNames(), std::back_inserter(names));
  std::ranges::copy(LimitRowNames(), std::back_inserter(names));
  for (const std::string& name : options.rows) {
    if (std::ranges::count(names, name) == 0) FailUnknown("row", name, names);
  }
  for (const auto& count : {options.gpus, options.series, options.events, options.repeats}) {
    if (count == 0) throw Error(ErrorKind::kBadInput, "--gpus, --series, --events and --repeat must be at least 1");
  }
  if (options.duration_ms && (*options.duration_ms <= 0 || *options.duration_ms > kHourMs)) {
    throw Error(ErrorKind::kBadInput, "--duration must be from 1ms to 1h");
  }
  if (options.history_ms && (*options.history_ms < kMinuteMs || *options.history_ms > 365 * kDayMs)) {
    throw Error(ErrorKind::kBadInput, "--history must be from 1m to 1y");
  }
}

std::string CpuName() {
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line);) {
    if (line.starts_with("model name")) return std::string(absl::StripAsciiWhitespace(line.substr(line.find(':') + 1)));
  }
  return "an unknown CPU";
}

}  // namespace

double Row::MedianSeconds() const {
  std::vector<double> sorted = seconds;
  std::ranges::sort(sorted);
  return (sorted[sorted.size() / 2] + sorted[(sorted.size() - 1) / 2]) / 2;
}

std::span<const SuiteInfo> Suites() {
  static constexpr auto kInfos = [] {
    std::array<SuiteInfo, kSuites.size()> infos;
    std::ranges::transform(kSuites, infos.begin(), &Suite::info);
    return infos;
  }();
  return kInfos;
}

Results Run(const Options& options) {
  Check(options);
  Results results;
  results.hardware = fmt::format("{}, {} cores, {:.0f} GiB of RAM; {}", CpuName(), UsableCores(),
                                 static_cast<double>(UsableMemoryBytes()) / (1 << 30), options.hardware.explanation);
  for (const std::string& name : options.suites.empty() ? std::vector<std::string>{"fleet"} : options.suites) {
    SuiteNamed(name).run(options, [&](Row row) {
      row.suite = name;
      if (!row.seconds.empty()) LogInfo(fmt::format("{} {}: {:.3f} ms", name, row.name, row.MedianSeconds() * 1000));
      results.rows.push_back(std::move(row));
    });
  }
  return results;
}

}  // namespace kiln::bench
