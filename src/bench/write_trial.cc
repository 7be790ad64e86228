#include "bench/write_trial.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <random>
#include <thread>

#include "base/bytes.h"
#include "base/error.h"
#include "bench/answer.h"

namespace kiln::bench {

WriteTrial::WriteTrial(const Options& options, size_t fields, int64_t first_ms)
    : options_(options), fields_(fields), first_ms_(first_ms), newest_ms_(first_ms) {
  Start();
}

void WriteTrial::Start() { server_ = ChildServer::NewKiln(options_, options_.device(), directory_.path()); }

bool WriteTrial::Offer(server::HttpClient& client, const EventBody& body, int64_t first_ms) {
  server::HttpClient::Reply reply =
      client.Post("/api/v1/events", body.bytes(), {{"Content-Type", std::string(body.content_type())}});
  if (reply.status == 503 && server::FindField(reply.headers, "retry-after")) return false;
  RequireSuccess(std::move(reply), "posting events");
  const std::lock_guard lock(mutex_);
  events_ += body.events();
  sum_ += body.sum_of_first_field();
  newest_ms_ = std::max(newest_ms_.load(), first_ms + body.length_ms() - 1);
  return true;
}

void WriteTrial::CheckAfterCrash() {
  server_->Stop(SIGKILL);
  Start();
  const int64_t end_ms = newest_ms_;
  const auto check = [&](std::string_view function, size_t field, uint64_t expected) {
    const std::string query =
        fmt::format("sum({}({}[{}]))", function, EventBody::FieldName(field), FormatDuration(end_ms - first_ms_ + 1));
    const Answer got = ParseAnswer(server_->Query({.text = query, .start_ms = end_ms, .end_ms = end_ms}));
    // Sums of whole numbers are exact, and one event in a billion must show.
    const double total = got.size() == 1 ? got.begin()->second.values.at(0) : 0;
    if (total != static_cast<double>(expected)) FailAnswer(query, fmt::format("{} in place of {}", total, expected));
  };
  for (size_t field = 0; field < fields_; ++field) check("count_over_time", field, events_);
  check("sum_over_time", 0, sum_);
}

QueryLoad::QueryLoad(WriteTrial& trial)
    : asking_(std::async(std::launch::async, [this, &trial, url = trial.server().url()] {
        constexpr std::chrono::milliseconds kInterval(100);
        constexpr std::array kQueries = {"avg by (region) (field0)", "max by (region) (max_over_time(field1[1m]))"};
        server::HttpClient client(url);
        std::vector<double> seconds;
        do {
          const auto next = std::chrono::steady_clock::now() + kInterval;
          const std::string query = kQueries[seconds.size() % kQueries.size()];
          const Stopwatch stopwatch;
          const std::string answer = RequireSuccess(
              client.Get("/api/v1/query", {{"query", query}, {"time", FormatRfc3339(trial.newest_ms())}}), query);
          seconds.push_back(stopwatch.Seconds());
          if (ParseAnswer(answer).empty()) FailAnswer(query, "it lacks the events that were just acknowledged");
          std::this_thread::sleep_until(next);
        } while (!stopping_);
        return seconds;
      })) {}

std::vector<double> QueryLoad::Stop() {
  stopping_ = true;
  return asking_.get();
}

void AddLatencies(std::string_view name, std::vector<double> seconds, Row& row) {
  if (seconds.empty()) return;
  std::ranges::sort(seconds);
  for (const auto& [label, percent] : {std::pair("p50", 50), {"p99", 99}, {"max", 100}}) {
    const size_t rank = CeilDiv<size_t>(seconds.size() * percent, 100);
    row.figures.push_back({fmt::format("{}_{}_ms", name, label), seconds[rank - 1] * kSecondMs});
  }
}

double SyncedBytesPerSecond(double seconds) {
  constexpr size_t kAppendBytes = 4 << 20;
  constexpr size_t kFileBytesMax = 1 << 30;
  std::vector<uint64_t> noise(kAppendBytes / sizeof(uint64_t));
  std::ranges::generate(noise, std::mt19937_64());
  const TemporaryDirectory directory;
  const std::unique_ptr<WritableFile> file = Env::System().Create(directory.path() / "probe");
  const Stopwatch stopwatch;
  size_t bytes = 0;
  for (; bytes == 0 || (bytes < kFileBytesMax && stopwatch.Seconds() < seconds); bytes += kAppendBytes) {
    file->Append(AsChars(std::span(noise)));
    file->Sync();
  }
  return static_cast<double>(bytes) / stopwatch.Seconds();
}

}  // namespace kiln::bench
