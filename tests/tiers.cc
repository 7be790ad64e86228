#include "tiers.h"

#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <gmock/gmock.h>

#include "base/error.h"
#include "model/sample.h"

namespace kiln::end_to_end {
namespace {

void RequireDone(const server::Response& reply) {
  if (reply.status != 204) throw Error(ErrorKind::kExecution, fmt::format("{}: {}", reply.status, reply.body));
}

TestSample SampleOfWriter(int writer, int64_t number) {
  constexpr int64_t kPrime = 7919;
  const int64_t offset_ms = writer % 2 == 0 ? number * 5 * kMinuteMs : -(number * kPrime * 1000 % (3 * kDayMs));
  return {"v", writer, kMidnightMs + offset_ms, static_cast<double>(number)};
}

}  // namespace

server::Fields LabelsOf(const std::string& metric, int id) {
  return {{"__name__", metric}, {"id", std::to_string(id)}};
}

void AddTo(SeriesBits& all, const TestSamples& samples) {
  for (const TestSample& sample : samples) {
    all[LabelsOf(sample.metric, sample.id)].emplace(sample.time_ms, BitsOf(sample.value));
  }
}

server::Response Send(server::HttpClient& client, const TestSamples& samples) {
  std::string body;
  for (const auto& [metric, id, time_ms, value] : samples) {
    body += fmt::format("{{\"ts\": {}, \"id\": {}, \"{}\": {}}}\n", time_ms, id, metric, value);
  }
  return client.Post("/api/v1/events", body);
}

void Write(server::HttpClient& client, const TestSamples& samples) { RequireDone(Send(client, samples)); }

void Flush(server::HttpClient& client) { RequireDone(client.Post("/api/v1/admin/flush", "")); }

void Delete(server::HttpClient& client, const server::Fields& parameters) {
  RequireDone(client.PostForm("/api/v1/admin/tsdb/delete_series", parameters));
}

SeriesBits AllSamples(server::HttpClient& client) {
  return Query(client, R"({__name__=~".+"}[10y])", kMidnightMs + 1000 * kDayMs);
}

double OwnMetric(server::HttpClient& client, std::string_view series) {
  const std::string text = client.Get("/metrics").body;
  const size_t line = text.find(fmt::format("\n{} ", series));
  KILN_CHECK(line != std::string::npos);
  return std::stod(text.substr(line + series.size() + 2));
}

std::vector<Words> AskDuckDb(const std::string& folder, std::string_view query) {
  const std::string script = fmt::format(
      "SET autoinstall_known_extensions = false; SET TimeZone = 'UTC'; CREATE VIEW cold AS FROM "
      "read_parquet('{}/**/*.parquet', hive_partitioning = true, union_by_name = true); {};",
      absl::StrReplaceAll(folder, {{"'", "''"}}), query);
  ChildProcess duckdb({PeerProgram("duckdb"), "-no-init", "-list", "-noheader", "-c", script});
  if (duckdb.Wait() != 0) throw Error(ErrorKind::kInternal, duckdb.Errors());
  const std::string output = duckdb.Output();
  std::vector<Words> rows;
  for (const std::string_view line : absl::StrSplit(output, '\n', absl::SkipEmpty())) {
    rows.push_back(absl::StrSplit(line, '|'));
  }
  return rows;
}

SeriesBits SamplesInParquet(const std::string& folder) {
  SeriesBits all;
  for (const Words& row : AskDuckDb(folder, "SELECT __name__, id, epoch_ms(timestamp), value FROM cold")) {
    auto& samples = all[LabelsOf(row.at(0), std::stoi(row.at(1)))];
    if (!samples.emplace(std::stoll(row.at(2)), BitsOf(std::stod(row.at(3)))).second) {
      throw Error(ErrorKind::kInternal, "a sample is in the files twice: " + testing::PrintToString(row));
    }
  }
  return all;
}

void Clients::Repeat(std::function<void(server::HttpClient&)> step) {
  threads_.emplace_back([step = std::move(step), url = url_](const std::stop_token& stop) {
    server::HttpClient client(url);
    try {
      while (!stop.stop_requested()) step(client);
    } catch (const Error& error) {
      EXPECT_THAT(error.what(), testing::HasSubstr("no answer"));
    }
  });
}

void Writers::Start(Clients& clients) {
  for (int writer = 0; writer < kCount; ++writer) {
    clients.Repeat([this, writer](server::HttpClient& client) {
      Write(client, {SampleOfWriter(writer, acknowledged_[writer])});
      ++acknowledged_[writer];
      // Or a slow flush would leave ever more days for the next.
      std::this_thread::sleep_for(std::chrono::milliseconds(3));
    });
  }
}

Writers::Counts Writers::acknowledged() const {
  Counts counts;
  std::ranges::copy(acknowledged_, counts.begin());
  return counts;
}

void Writers::ExpectIn(const SeriesBits& found, const Counts& least, const Counts& most) {
  for (int writer = 0; writer < kCount; ++writer) {
    SCOPED_TRACE(writer);
    const server::Fields labels = LabelsOf("v", writer);
    const auto samples = found.contains(labels) ? found.at(labels) : SeriesBits::mapped_type();
    EXPECT_GE(std::ssize(samples), least[writer]);
    EXPECT_LE(std::ssize(samples), most[writer] + 1);
    SeriesBits expected;
    for (int64_t number = 0; number < std::ssize(samples); ++number) AddTo(expected, {SampleOfWriter(writer, number)});
    EXPECT_EQ(samples, expected[labels]);
  }
}

}  // namespace kiln::end_to_end
