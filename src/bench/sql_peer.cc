#include "bench/sql_peer.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <sys/resource.h>

#include <array>
#include <utility>

#include "base/error.h"
#include "base/process.h"

namespace kiln::bench {
namespace {

constexpr std::string_view kDuckDbGpus = R"(
CREATE TABLE gpus AS SELECT row_number() OVER (ORDER BY UUID)::INTEGER AS gpu, UUID, region
  FROM (SELECT DISTINCT UUID, region FROM read_parquet('{0}'));)";
constexpr std::string_view kDuckDbSamples = R"(
CREATE TABLE {1} AS SELECT gpus.gpu, epoch_ms(timestamp) AS t, value AS v
  FROM read_parquet('{0}') JOIN gpus USING (UUID) WHERE __name__ = '{1}' ORDER BY 1, 2;)";

constexpr std::string_view kClickHouseGpus = R"(
CREATE DATABASE fleet; USE fleet;
CREATE TABLE gpus (gpu UInt32, UUID String, region String) ENGINE = MergeTree ORDER BY gpu;
INSERT INTO gpus SELECT row_number() OVER (ORDER BY UUID), UUID, region
  FROM (SELECT DISTINCT UUID, region FROM file('{0}', Parquet));)";
constexpr std::string_view kClickHouseSamples = R"(
CREATE TABLE {1} (gpu UInt32, t Int64 CODEC(Delta, LZ4), v Float64) ENGINE = MergeTree ORDER BY (gpu, t);
INSERT INTO {1} SELECT gpus.gpu, toUnixTimestamp64Milli(timestamp), value
  FROM file('{0}', Parquet) AS samples JOIN gpus USING (UUID) WHERE __name__ = '{1}';
OPTIMIZE TABLE {1} FINAL;)";

double CpuSecondsOfEndedChildren() {
  rusage usage = {};
  getrusage(RUSAGE_CHILDREN, &usage);
  return static_cast<double>(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
         static_cast<double>(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e6;
}

// Each line has a label's value, a time and a value.
Answer AnswerOfLines(std::string_view sql, std::string_view lines) {
  Answer answer;
  for (const std::string_view line : absl::StrSplit(lines, '\n', absl::SkipEmpty())) {
    const std::array<std::string_view, 3> fields = absl::StrSplit(line, '\t');
    int64_t time_ms = 0;
    double value = 0;
    if (!absl::SimpleAtoi(fields[1], &time_ms) || !absl::SimpleAtod(fields[2], &value)) FailAnswer(sql, line);
    answer[std::string(fields[0])].Add(time_ms, value);
  }
  return answer;
}

Answer ByValueOf(std::string_view label, const Answer& answer) {
  const std::string start = fmt::format("{}=\"", label);
  Answer renamed;
  for (const auto& [series, samples] : answer) {
    const size_t begin = series.find(start) + start.size();
    renamed[series.substr(begin, series.find('"', begin) - begin)] = samples;
  }
  return renamed;
}

}  // namespace

SqlPeer::SqlPeer(Kind kind, std::filesystem::path program, const std::filesystem::path& parquet,
                 std::span<const sim::Metric> metrics)
    : kind_(kind), program_(std::move(program)) {
  const bool is_duckdb = kind == Kind::kDuckDb;
  const std::string file = absl::StrReplaceAll(parquet.string(), {{"'", "''"}, {"\\", is_duckdb ? "\\" : "\\\\"}});
  std::string script = fmt::format(fmt::runtime(is_duckdb ? kDuckDbGpus : kClickHouseGpus), file);
  for (const sim::Metric metric : metrics) {
    script += fmt::format(fmt::runtime(is_duckdb ? kDuckDbSamples : kClickHouseSamples), file, MetricName(metric));
  }
  Run(script);
}

SqlPeer::Outcome SqlPeer::Run(std::string_view script) const {
  const std::string file = directory_.path() / "script.sql";
  const std::string data = directory_.path() / "data";
  std::filesystem::remove(file);
  Env::System().Create(file)->Append(script);
  const double cpu_before = CpuSecondsOfEndedChildren();
  const Stopwatch stopwatch;
  ChildProcess process(
      kind_ == Kind::kDuckDb
          ? std::vector<std::string>{program_, "-no-init", "-bail", "-list", "-noheader", "-separator", "\t", data}
          : std::vector<std::string>{program_, "local", "--path", data, "--queries-file", file},
      {.input = kind_ == Kind::kDuckDb ? file : "/dev/null"});
  if (process.Wait() != 0) throw Error(ErrorKind::kUnavailable, fmt::format("{} failed: {}", name(), process.Errors()));
  return {process.Output(), stopwatch.Seconds(), CpuSecondsOfEndedChildren() - cpu_before};
}

std::string SqlPeer::SqlOf(const FleetQuery& query, sim::Metric metric, const promql::Query& promql) const {
  using enum FleetQuery::Function;
  std::string_view function = query.function == kAvg ? "avg(v)" : query.function == kMax ? "max(v)" : "stddev_pop(v)";
  if (query.function == kQuantile) {
    function = kind_ == Kind::kDuckDb ? "quantile_cont(v, 0.99)" : "quantileExactInclusive(0.99)(v)";
  }
  if (query.shape == FleetQuery::Shape::kTopTen) {
    return fmt::format(
        "SELECT UUID, {}, m FROM (SELECT gpu, {} AS m FROM {} GROUP BY gpu ORDER BY m DESC LIMIT 10) AS top "
        "JOIN gpus USING (gpu);",
        promql.end_ms, function, MetricName(metric));
  }
  const int64_t first_ms = promql.start_ms - query.window_ms + 1;
  std::string windows =
      fmt::format("SELECT gpu, t - (t - {0}) % {1} + {1} - 1 AS e, {2} AS m FROM {3} WHERE t >= {0} GROUP BY gpu, e",
                  first_ms, query.step_ms, function, MetricName(metric));
  if (query.window_ms > query.step_ms) {
    windows = fmt::format(
        "SELECT gpu, e, max(panes.m) OVER (PARTITION BY gpu ORDER BY e ROWS {} PRECEDING) AS m FROM ({}) AS panes",
        query.window_ms / query.step_ms - 1, windows);
  }
  return fmt::format(
      "SELECT region, e, avg(m) FROM ({}) AS windows JOIN gpus USING (gpu) WHERE e >= {} GROUP BY region, e ORDER BY "
      "e;",
      windows, promql.start_ms);
}

Row SqlPeer::Time(const FleetQuery& query, sim::Metric metric, const promql::Query& promql, const Answer& expected,
                  size_t repeats) const {
  const std::string sql = SqlOf(query, metric, promql);
  std::string script = (kind_ == Kind::kClickHouse ? "USE fleet;\n" : "") + sql;
  const std::string_view label = query.shape == FleetQuery::Shape::kTopTen ? "UUID" : "region";
  CompareAnswers(sql, AnswerOfLines(sql, Run(script).lines), ByValueOf(label, expected));
  const Outcome once = Run(script);
  for (size_t i = 0; i < repeats; ++i) script += '\n' + sql;
  const Outcome more = Run(script);
  const auto runs = static_cast<double>(repeats);
  return {.work = sql,
          .seconds = {(more.seconds - once.seconds) / runs},
          .figures = {{"cpu_ms", (more.cpu_seconds - once.cpu_seconds) * kSecondMs / runs}}};
}

}  // namespace kiln::bench
