#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "compute/accelerator.h"

namespace kiln::bench {

struct SuiteInfo {
  std::string_view name;
  std::string_view description;  // One line, for --help.
};
std::span<const SuiteInfo> Suites();

// A size that is not given is chosen by each suite to fit the machine. Each comment names the flag of `kiln bench`.
struct Options {
  std::vector<std::string> suites;  // SUITE...: by default `fleet`.
  std::vector<std::string> rows;    // --rows a,b: only the queries of these names; by default all.
  compute::Hardware hardware;       // --device
  size_t threads = 0;               // --threads: 0 means all cores.

  std::optional<size_t> gpus;          // --gpus: the size of the simulated fleet.
  std::optional<int64_t> history_ms;   // --history: how much of its past is stored.
  std::optional<size_t> series;        // --series: for `memory` and `soak`.
  std::optional<size_t> events;        // --events: for `events`, and the most that `tiers` logs.
  std::optional<size_t> repeats;       // --repeat: timed runs of each query, after one that is checked and not timed.
  std::optional<int64_t> duration_ms;  // --duration: of a timed run, for the suites that go by the clock.

  std::filesystem::path kiln_program = "/proc/self/exe";  // Started by the suites that need a server.
  std::filesystem::path peer_program;                     // --victoria-metrics: needed by `peer`.
  std::filesystem::path loader_program;                   // --loader: feeds `peer` in place of the simulator.
  std::filesystem::path duckdb_program;                   // --duckdb: also compared with by `peer`.
  std::filesystem::path clickhouse_program;               // --clickhouse: the same.

  // For the servers that it starts.
  std::string_view device() const { return hardware.accelerator ? "cuda" : "cpu"; }
};

struct Figure {
  std::string name;  // With its unit, such as "bytes_per_sample".
  double value = 0;
};

// One measurement, whose answer was checked.
struct Row {
  std::string suite;
  std::string name;
  std::string work;             // The query, or what else was done.
  std::string backend;          // That scanned, or the program that answered, where it is known.
  std::vector<double> seconds;  // Of each timed run; empty if the row is not about time.
  uint64_t samples = 0;         // Scanned or written by one run.
  std::vector<Figure> figures;

  // `seconds` must not be empty.
  double MedianSeconds() const;
};

struct Results {
  std::string hardware;
  std::vector<Row> rows;
};

// Runs the suites one after another, with their data in a folder under TMPDIR, and logs progress with LogInfo. Throws
// kBadInput, before any work, for an unknown suite or row, and kInternal if an answer is wrong.
Results Run(const Options& options);

// Each ends with a newline.
std::string FormatTable(const Results& results);
std::string FormatJson(const Results& results);
// An SVG image with a bar for the median time of each row that names its back end. If a suite compares programs,
// it shows only that one.
std::string FormatPlot(const Results& results);

}  // namespace kiln::bench
