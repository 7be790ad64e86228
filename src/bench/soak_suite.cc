#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <numeric>
#include <thread>

#include "base/error.h"
#include "base/limits.h"
#include "base/log.h"
#include "bench/child_server.h"
#include "bench/peak_watch.h"
#include "bench/soak_fleet.h"
#include "bench/suites.h"

namespace kiln::bench {
namespace {

constexpr int64_t kSoakMs = 20 * kMinuteMs;
constexpr int64_t kSoakHistoryMs = 10 * kDayMs;  // Written in that time, so that it passes through every tier.
constexpr size_t kSoakSeries = 4000;             // At one time.
constexpr int64_t kPodsInTurn = 50;
constexpr size_t kSoakReaders = 50;
constexpr int64_t kWriteEveryMs = 100;
constexpr int64_t kAskEveryMs = 2 * kSecondMs;
constexpr int64_t kFlushes = 40;
// A shorter soak is over before the caches are full.
constexpr int64_t kJudgedMsMin = 10 * kMinuteMs;
constexpr double kFlatGrowthMax = 1.2;

void CheckQuestion(server::HttpClient& client, const SoakFleet::Question& question) {
  CompareAnswers(question.query.text, ParseAnswer(AskServer(client, question.query)), question.expected);
}

// Threads that each repeat some work at a pace, until the time is up or one of them fails.
class PacedClients {
 public:
  PacedClients(std::string url, int64_t duration_ms)
      : url_(std::move(url)), end_(start_ + std::chrono::milliseconds(duration_ms)) {}
  ~PacedClients() { Fail(nullptr); }

  // One that falls behind catches up.
  void Add(int64_t first_ms, int64_t every_ms, std::function<void(server::HttpClient&)> work) {
    threads_.emplace_back([=, this, work = std::move(work)] {
      try {
        server::HttpClient client(url_);
        for (int64_t due_ms = first_ms; AwaitTurn(due_ms); due_ms += every_ms) work(client);
      } catch (...) {
        Fail(std::current_exception());
      }
    });
  }

  // Throws the first failure.
  void Finish() {
    threads_.clear();
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  using Clock = std::chrono::steady_clock;

  bool AwaitTurn(int64_t due_ms) {
    const Clock::time_point due = start_ + std::chrono::milliseconds(due_ms);
    std::unique_lock lock(mutex_);
    return due < end_ && !ended_.wait_until(lock, due, [&] { return has_ended_; }) && Clock::now() < end_;
  }
  void Fail(const std::exception_ptr& failure) {
    const std::lock_guard lock(mutex_);
    if (!std::exchange(has_ended_, true)) failure_ = failure;
    ended_.notify_all();
  }

  const std::string url_;
  const Clock::time_point start_ = Clock::now();
  const Clock::time_point end_;
  std::mutex mutex_;
  std::condition_variable ended_;
  bool has_ended_ = false;
  std::exception_ptr failure_;
  std::vector<std::jthread> threads_;
};

class Soak {
 public:
  explicit Soak(const Options& options) : options_(options), duration_ms_(options.duration_ms.value_or(kSoakMs)) {
    const int64_t ticks = CeilDiv(duration_ms_, kWriteEveryMs);
    const int64_t history_ms = options.history_ms.value_or(kSoakHistoryMs);
    fleet_ = {.slots = CeilDiv(options.series.value_or(kSoakSeries), SoakFleet::kWriters * SoakFleet::kMetrics),
              .start_ms = Env::System().NowMs() - history_ms,
              .tick_ms = std::max<int64_t>(history_ms / ticks, 1),
              .pod_ticks = std::max<int64_t>(ticks / kPodsInTurn, 2)};
    flags_ = {"--hot-age=" + FormatDuration(history_ms / 40), "--warm-age=" + FormatDuration(history_ms / 20),
              "--warm-bytes=64MiB"};
  }

  Row Run() {
    LogInfo(fmt::format("soaking for {}", FormatDuration(duration_ms_)));
    {
      ChildServer server = Start();
      Load(server);
      Inspect(server);
      server.Stop(SIGKILL);
    }
    ChildServer restarted = Start();
    CheckAllIsThere(restarted);
    JudgeMemory();
    return std::move(row_);
  }

 private:
  ChildServer Start() const { return ChildServer::Kiln(options_, options_.device(), folder_.path(), flags_); }
  void Note(std::string name, auto amount) { row_.figures.push_back({std::move(name), static_cast<double>(amount)}); }

  void Load(const ChildServer& server) {
    PacedClients clients(server.url(), duration_ms_);
    for (size_t writer = 0; writer < SoakFleet::kWriters; ++writer) {
      clients.Add(0, kWriteEveryMs, [this, writer](server::HttpClient& client) {
        RequireSuccess(client.Post("/api/v1/events", fleet_.Body(writer, acknowledged_[writer])), "a write");
        ++acknowledged_[writer];
      });
    }
    const int64_t ask_every_ms = std::clamp<int64_t>(duration_ms_ / 4, 1, kAskEveryMs);
    for (size_t reader = 0; reader < kSoakReaders; ++reader) {
      clients.Add(
          ask_every_ms * reader / kSoakReaders, ask_every_ms,
          [this, random = std::mt19937_64(reader)](server::HttpClient& client) mutable { Ask(client, random); });
    }
    const int64_t flush_every_ms = std::max(duration_ms_ / kFlushes, kSecondMs);
    clients.Add(flush_every_ms, flush_every_ms,
                [](server::HttpClient& client) { RequireSuccess(client.Post("/api/v1/admin/flush", ""), "a flush"); });
    clients.Add(0, kSecondMs,
                [&](server::HttpClient& /*client*/) { memory_.push_back(AnonymousBytesOf(server.pid())); });
    clients.Add(kMinuteMs, kMinuteMs, [&](server::HttpClient& /*client*/) {
      LogInfo(fmt::format("{} samples written; the server holds {} MiB", WrittenSamples(),
                          AnonymousBytesOf(server.pid()) >> 20));
    });
    clients.Finish();
  }

  void Ask(server::HttpClient& client, std::mt19937_64& random) {
    const size_t writer = random() % SoakFleet::kWriters;
    const int64_t ticks = acknowledged_[writer];
    if (ticks == 0) return;
    const SoakFleet::Question question = fleet_.RandomQuestion(writer, ticks, random);
    const Stopwatch asking;
    CheckQuestion(client, question);
    const std::lock_guard lock(mutex_);
    query_seconds_.push_back(asking.Seconds());
  }

  uint64_t WrittenSamples() const {
    return std::accumulate(acknowledged_.begin(), acknowledged_.end(), int64_t{0}) * fleet_.slots * SoakFleet::kMetrics;
  }

  void Inspect(ChildServer& server) {
    std::vector<std::string> troubles = {"kiln_maintenance_failures_total", "kiln_cold_failures_total",
                                         "kiln_gpu_failures_total"};
    for (const LimitFacts& facts : AllLimits()) {
      if (facts.status != 0) troubles.push_back(fmt::format(R"(kiln_limit_refusals_total{{limit="{}"}})", facts.flag));
    }
    for (const std::string& metric : troubles) {
      if (const uint64_t count = server.OwnMetric(metric); count != 0) {
        throw Error(ErrorKind::kInternal, fmt::format("{} is {}; the server said: {}", metric, count, server.Log()));
      }
    }
    if (server.Log().find("Z error: ") != std::string::npos) {
      throw Error(ErrorKind::kInternal, "the server logged an error: " + server.Log());
    }
    uint64_t pods = 0;
    for (const std::atomic<int64_t>& ticks : acknowledged_) pods += fleet_.Pods(ticks);
    row_ = {.name = "soak",
            .work = fmt::format("{} series at a time from {} writers, and {} clients that check their queries",
                                fleet_.slots * SoakFleet::kWriters * SoakFleet::kMetrics, SoakFleet::kWriters,
                                kSoakReaders),
            .seconds = {Seconds(duration_ms_)},
            .samples = WrittenSamples()};
    Note("series_in_all", pods * SoakFleet::kMetrics);
    Note("series_in_index_at_end", server.OwnMetric("kiln_series"));
    Note("seals", server.OwnMetric("kiln_seals_total"));
    Note("spilled_blocks", server.OwnMetric("kiln_spilled_blocks_total"));
    Note("server_cores", server.CpuSeconds() / Seconds(duration_ms_));
    Note("queries", query_seconds_.size());
    if (query_seconds_.empty()) return;
    std::ranges::sort(query_seconds_);
    Note("query_p50_ms", query_seconds_[query_seconds_.size() / 2] * kSecondMs);
    Note("query_p99_ms", query_seconds_[query_seconds_.size() * 99 / 100] * kSecondMs);
  }

  void CheckAllIsThere(ChildServer& server) {
    constexpr int64_t kWindows = 100;
    for (size_t writer = 0; writer < SoakFleet::kWriters; ++writer) {
      const int64_t ticks = acknowledged_[writer];
      for (size_t metric = 0; metric < SoakFleet::kMetrics; ++metric) {
        for (const bool counts : {false, true}) {
          CheckQuestion(server.client(),
                        fleet_.Totals(writer, metric, counts, ticks - 1, CeilDiv(ticks, kWindows), kWindows));
        }
      }
    }
    uint64_t stored = 0;
    for (const std::string_view tier : compute::kTierNames) {
      const uint64_t samples = server.OwnMetric(fmt::format(R"(kiln_tier_samples{{tier="{}"}})", tier));
      Note(fmt::format("{}_samples", tier), samples);
      stored += samples;
    }
    if (stored != WrittenSamples()) {
      throw Error(ErrorKind::kInternal,
                  fmt::format("{} samples were acknowledged, and {} are stored", WrittenSamples(), stored));
    }
  }

  // The first quarter fills the tiers and the caches.
  void JudgeMemory() {
    std::array<int64_t, 4> peaks = {};
    for (size_t i = 0; i < memory_.size(); ++i) {
      int64_t& peak = peaks[i * peaks.size() / memory_.size()];
      peak = std::max(peak, memory_[i]);
    }
    for (size_t i = 0; i < peaks.size(); ++i) Note(fmt::format("peak_anonymous_bytes_in_quarter_{}", i + 1), peaks[i]);
    if (duration_ms_ < kJudgedMsMin || static_cast<double>(peaks[3]) <= kFlatGrowthMax * static_cast<double>(peaks[1]))
      return;
    throw Error(ErrorKind::kInternal, fmt::format("memory is not flat: the quarters' peaks are {}, {}, {} and {} bytes",
                                                  peaks[0], peaks[1], peaks[2], peaks[3]));
  }

  const Options& options_;
  const int64_t duration_ms_;
  SoakFleet fleet_;
  std::vector<std::string> flags_;
  TemporaryDirectory folder_;
  std::array<std::atomic<int64_t>, SoakFleet::kWriters> acknowledged_ = {};  // Ticks.
  std::vector<int64_t> memory_;
  std::mutex mutex_;  // Guards the next.
  std::vector<double> query_seconds_;
  Row row_;
};

}  // namespace

void RunSoak(const Options& options, const AddRow& add) { add(Soak(options).Run()); }

}  // namespace kiln::bench
