#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <thread>

#include "base/error.h"
#include "bench/peak_watch.h"
#include "bench/provocations.h"
#include "bench/suites.h"

namespace kiln::bench {
namespace {

constexpr std::array<std::string_view, 2> kLimitRows = {"refusals", "growth"};
// Beyond what the idle server has mapped. It counts the whole stack of each thread, used or not.
constexpr uint64_t kMemoryCapBytes = uint64_t{1} << 30;
constexpr uint64_t kStackBytes = 8 << 20;

ChildServer QuietServer(const Options& options, std::vector<std::string> flags) {
  flags.insert(flags.end(), {"--self-metrics-interval=0", "--doctor-interval=0", "--query-memory=256MiB"});
  return ChildServer::Kiln(options, "cpu", {}, flags);
}

// A sanitizer's shadow memory grows by its own rules.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
constexpr bool kCanCapMemory = false;
#else
constexpr bool kCanCapMemory = true;
#endif

void CapMemory(const ChildServer& server) {
  if (!kCanCapMemory) return;
  const rlim_t bytes =
      DataBytesOf(server.pid()) + kMemoryCapBytes + 4 * kStackBytes * std::thread::hardware_concurrency();
  const rlimit cap = {bytes, bytes};
  if (prlimit(server.pid(), RLIMIT_DATA, &cap, nullptr) != 0) {
    throw Error(ErrorKind::kUnavailable, "cannot cap the server's memory");
  }
}

// The connections of a provocation take a moment to end.
void RequireService(ChildServer& server) {
  constexpr double kServiceSecondsMax = 30;
  server::Response answer;
  for (const Stopwatch waited; waited.Seconds() < kServiceSecondsMax;) {
    answer = PostEvents(server, R"({"ts":2,"known":2})");
    if (answer.status == 204) answer = PostQuery(server, "known offset -1s == 2");
    if (answer.status != 503) break;
  }
  if (RequireSuccess(answer, "a request after the refusal").find(R"("known")") == std::string::npos) {
    throw Error(ErrorKind::kInternal, "a known series was not written after the refusal: " + answer.body);
  }
}

Row Provoke(const Options& options, const Provocation& provocation) {
  const LimitFacts& facts = FactsOf(provocation.limit);
  ChildServer server = QuietServer(options, provocation.flags);
  CapMemory(server);
  RequireSuccess(PostEvents(server, R"({"ts":1,"known":1})"), "the first write");
  const PeakWatch memory([&] { return AnonymousBytesOf(server.pid()); });
  Stopwatch watch;
  const server::Response refusal = provocation.run(server, watch);
  const double seconds = watch.Seconds();
  const bool names_flag = refusal.body.find(fmt::format("--{}", facts.flag)) != std::string::npos;
  if (refusal.status != facts.status || (facts.status != 0 && !names_flag)) {
    throw Error(ErrorKind::kInternal,
                fmt::format("{} should be refused with {} and --{}, but got {} {}", provocation.work, facts.status,
                            facts.flag, refusal.status, refusal.body.substr(0, 500)));
  }
  RequireService(server);
  if (server.OwnMetric(fmt::format(R"(kiln_limit_refusals_total{{limit="{}"}})", facts.flag)) == 0) {
    throw Error(ErrorKind::kInternal, fmt::format("the refusal by --{} was not counted", facts.flag));
  }
  return {.name = std::string(facts.flag),
          .work = fmt::format("{}{}{}", provocation.work, provocation.flags.empty() ? "" : ", with ",
                              fmt::join(provocation.flags, " ")),
          .seconds = {seconds},
          .figures = {{"peak_anonymous_bytes", static_cast<double>(memory.PeakGrowth())}}};
}

// Work that is within every limit at `usual` and at ten times that.
struct Growth {
  std::string_view name;
  std::string_view unit;
  size_t usual;
  void (*run)(ChildServer& server, size_t size);
  bool needs_series = false;
};

// A small request is repeated, so that its cost stands out from the server's own.
void AskOften(ChildServer& server, const std::string& query) {
  for (int i = 0; i < 20; ++i) RequireSuccess(PostQuery(server, query), query.substr(0, 100));
}

void PostWide(ChildServer& server, size_t labels, size_t value_bytes) {
  std::string body;
  for (size_t id = 0; id < 1000; ++id) body += EventWithLabels(labels, value_bytes, id);
  RequireSuccess(PostEvents(server, body), "a write");
}

void PostSamples(ChildServer& server, size_t count) {
  std::string body;
  for (size_t i = 0; i < count; ++i) body += fmt::format("{{\"ts\":{},\"id\":{},\"v\":{}}}\n", 2 + i / 100, i % 100, i);
  RequireSuccess(PostEvents(server, body), "a write");
}

void AskAlternatives(ChildServer& server, size_t count) {
  std::string regex = "0";
  for (size_t i = 1; i < count; ++i) regex += fmt::format("|{}", i * 7);
  AskOften(server, fmt::format(R"(count(v{{id=~"{}"}}))", regex));
}

void HoldConnections(ChildServer& server, size_t count) {
  std::vector<server::Socket> held;
  std::array<char, 1024> answer;
  for (size_t i = 0; i < count; ++i) {
    held.emplace_back(ConnectTo(server)).Send("GET /-/ready HTTP/1.1\r\n\r\n");
    KILN_CHECK(held.back().Receive(answer) > 0U);
  }
  RequireSuccess(PostQuery(server, "1"), "a query");
}

constexpr auto kGrowths = std::to_array<Growth>({
    {"samples", "samples in a write", 200'000, PostSamples},
    {"series", "new series in a write", 50'000,
     [](ChildServer& server, size_t size) { RequireSuccess(PostEvents(server, EventsOfNewSeries(size)), "a write"); }},
    {"labels", "labels on each of 1,000 series", 25,
     [](ChildServer& server, size_t size) { PostWide(server, size, 8); }},
    {"label-bytes", "bytes in a label of each of 1,000 series", 1600,
     [](ChildServer& server, size_t size) { PostWide(server, 1, size); }},
    {"regex", "alternatives in a regex", 1000, AskAlternatives, true},
    {"depth", "nested calls", 25,
     [](ChildServer& server, size_t size) { AskOften(server, Repeated("abs(", size) + 'v' + Repeated(")", size)); },
     true},
    {"selectors", "selectors in a chain", 200,
     [](ChildServer& server, size_t size) {
       RequireSuccess(PostQuery(server, Repeated("v+", size - 1) + 'v'), "a chain");
     },
     true},
    {"steps", "steps of 1,000 series", 400,
     [](ChildServer& server, size_t size) {
       server.Query({.text = "v @ 1", .start_ms = 1, .end_ms = static_cast<int64_t>(size), .step_ms = 1});
     },
     true},
    {"subquery", "steps of a subquery", 200'000,
     [](ChildServer& server, size_t size) { AskOften(server, fmt::format("sum_over_time(vector(1)[{}s:1s])", size)); }},
    {"connections", "open connections", 90, HoldConnections},
});

Row Grow(const Options& options, const Growth& growth) {
  // The least of some runs, each on a new server: at the usual size, and at ten times that.
  std::array<double, 2> seconds = {HUGE_VAL, HUGE_VAL};
  std::array<double, 2> bytes = seconds;
  for (size_t run = 0; run < 2 * options.repeats.value_or(3); ++run) {
    const size_t i = run % 2;
    ChildServer server = QuietServer(options, {});
    if (growth.needs_series) RequireSuccess(PostEvents(server, EventsOfNewSeries(1000)), "a write");
    const int64_t bytes_before = ForgetPeakBytesOf(server.pid());
    const double seconds_before = server.CpuSeconds();
    growth.run(server, growth.usual * (i == 0 ? 1 : 10));
    seconds[i] = std::min(seconds[i], server.CpuSeconds() - seconds_before);
    bytes[i] = std::clamp(static_cast<double>(PeakBytesOf(server.pid()) - bytes_before), 1.0, bytes[i]);
  }
  return {
      .name = std::string(growth.name),
      .work = fmt::format("the server's CPU time for {} {}, beside a tenth of them", 10 * growth.usual, growth.unit),
      .seconds = {seconds[1]},
      .figures = {{"time_growth", seconds[1] / seconds[0]},
                  {"memory_growth", bytes[1] / bytes[0]},
                  {"peak_resident_bytes", bytes[1]}}};
}

}  // namespace

std::span<const std::string_view> LimitRowNames() { return kLimitRows; }

void RunLimits(const Options& options, const AddRow& add) {
  const auto is_chosen = [&](std::string_view row) {
    return options.rows.empty() || std::ranges::count(options.rows, row) > 0;
  };
  if (is_chosen("refusals")) {
    for (const Provocation& provocation : Provocations()) add(Provoke(options, provocation));
  }
  if (is_chosen("growth")) {
    for (const Growth& growth : kGrowths) add(Grow(options, growth));
  }
}

}  // namespace kiln::bench
