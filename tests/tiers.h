#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "base/time.h"
#include "harness.h"

// What the tests of the tiers write, and the ways in which they read it back.
namespace kiln::end_to_end {

inline constexpr int64_t kMidnightMs = 20'000 * kDayMs;

struct TestSample {
  std::string metric;
  int id = 0;
  int64_t time_ms = 0;
  double value = 0;
};
using TestSamples = std::vector<TestSample>;

server::Fields LabelsOf(const std::string& metric, int id);
// Keeps the first value of a time, as Kiln does.
void AddTo(SeriesBits& all, const TestSamples& samples);
server::Response Send(server::HttpClient& client, const TestSamples& samples);

// These throw kExecution unless the server says that it is done.
void Write(server::HttpClient& client, const TestSamples& samples);
void Flush(server::HttpClient& client);
void Delete(server::HttpClient& client, const server::Fields& parameters);

SeriesBits AllSamples(server::HttpClient& client);
// A line of /metrics, such as `kiln_tier_samples{tier="cold"}`.
double OwnMetric(server::HttpClient& client, std::string_view series);

// The rows that DuckDB gives for `query`, in which `cold` is the Parquet files below `folder`.
std::vector<Words> AskDuckDb(const std::string& folder, std::string_view query);
// As DuckDB reads them. Throws if one is there twice.
SeriesBits SamplesInParquet(const std::string& folder);

// Threads that use a server until they are stopped, or it dies.
class Clients {
 public:
  explicit Clients(std::string url) : url_(std::move(url)) {}
  void Repeat(std::function<void(server::HttpClient&)> step);
  void Stop() { threads_.clear(); }

 private:
  std::string url_;
  std::vector<std::jthread> threads_;
};

// Writers of one series of `v` each. The even ones go on in time, and the odd ones jump about in three earlier days.
class Writers {
 public:
  static constexpr int kCount = 4;
  using Counts = std::array<int64_t, kCount>;

  // Each goes on from its first sample that was not acknowledged.
  void Start(Clients& clients);
  Counts acknowledged() const;
  // Expects each writer's series in `found` to be its first samples: at least `least`, and at most one more than
  // `most`.
  static void ExpectIn(const SeriesBits& found, const Counts& least, const Counts& most);

 private:
  std::array<std::atomic<int64_t>, kCount> acknowledged_ = {};
};

}  // namespace kiln::end_to_end
