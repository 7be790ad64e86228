#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <string_view>

#include "base/env.h"
#include "bench/answer.h"
#include "bench/bench.h"
#include "bench/fleet_query.h"

namespace kiln::bench {

// DuckDB or ClickHouse, with a fleet in tables of its own kind: one for each metric, sorted by GPU and time, and one
// for the GPUs' labels. It is a program that is started for each script. Failures throw kUnavailable.
class SqlPeer {
 public:
  enum class Kind { kDuckDb, kClickHouse };

  // `parquet` is an export of `metrics`.
  SqlPeer(Kind kind, std::filesystem::path program, const std::filesystem::path& parquet,
          std::span<const sim::Metric> metrics);

  std::string_view name() const { return kind_ == Kind::kDuckDb ? "duckdb" : "clickhouse"; }

  // Calls FailAnswer unless it gives `expected`, which is the answer to `promql`. The row's time and its first figure,
  // the CPU time, are what each of `repeats` further runs adds to a script, and so leave out the start and cold caches.
  // It knows means and the top ten, of windows that are whole steps, and only maxima may overlap.
  Row Time(const FleetQuery& query, sim::Metric metric, const promql::Query& promql, const Answer& expected,
           size_t repeats) const;

 private:
  struct Outcome {
    std::string lines;  // With tabs between the fields.
    double seconds = 0;
    double cpu_seconds = 0;
  };

  Outcome Run(std::string_view script) const;
  std::string SqlOf(const FleetQuery& query, sim::Metric metric, const promql::Query& promql) const;

  Kind kind_;
  std::filesystem::path program_;
  TemporaryDirectory directory_;
};

}  // namespace kiln::bench
