#include "traffic.h"

#include <fmt/format.h>

#include <chrono>
#include <iterator>

#include "base/time.h"
#include "model/sample.h"
#include "test_cluster.h"

namespace kiln::end_to_end {
namespace {

constexpr int kTrafficHosts = 24;
constexpr int64_t kTrafficStartSeconds = 1'700'000'000;
constexpr std::chrono::milliseconds kTrafficPause(100);

// Write number n has one event for each host, at the nth second.
int64_t SecondOfWrite(uint64_t write) { return kTrafficStartSeconds + static_cast<int64_t>(write); }
double UtilOf(uint64_t write, int host) { return static_cast<double>((write * 31 + host * 17) % 101); }

std::string EventsOfWrite(uint64_t write) {
  std::string events;
  for (int host = 0; host < kTrafficHosts; ++host) {
    events += fmt::format(R"({{"timestamp":{},"host":"h{}","util":{},"hit":1}})", SecondOfWrite(write), host,
                          UtilOf(write, host));
    events += '\n';
  }
  return events;
}

double SumOfUtilUpTo(uint64_t last_write) {
  double sum = 0;
  for (uint64_t write = 1; write <= last_write; ++write) {
    for (int host = 0; host < kTrafficHosts; ++host) sum += UtilOf(write, host);
  }
  return sum;
}

}  // namespace

void Traffic::Open(const std::string& id, const std::string& url) {
  const std::lock_guard lock(urls_mutex_);
  written_urls_[id] = asked_urls_[id] = url;
}

void Traffic::StopAsking(const std::string& id) {
  std::unique_lock lock(urls_mutex_);
  asked_urls_.erase(id);
  lock.unlock();
  Await("the end of a query", [this, before = turns_.load()] { return turns_ > before; });
}

void Traffic::AllowRefusals(bool allows) {
  if (!allows) AwaitProgress();
  allows_refusals_ = allows;
}

void Traffic::AwaitProgress() {
  constexpr uint64_t kSeveral = 6;
  Await("writes", [this, wanted = acknowledged_ + kSeveral] { return acknowledged_ >= wanted; });
  Await("answers", [this, wanted = answered_ + kSeveral] { return answered_ >= wanted; });
}

void Traffic::Stop() {
  asker_ = {};
  writer_ = {};
  fmt::print("{} writes were acknowledged, and {} queries answered\n", acknowledged_.load(), answered_.load());
}

std::string Traffic::NextUrl(const std::map<std::string, std::string>& urls, uint64_t turn) {
  const std::lock_guard lock(urls_mutex_);
  return urls.empty() ? "" : std::next(urls.begin(), static_cast<ptrdiff_t>(turn % urls.size()))->second;
}

// Every third write is sent again to another node, as by a client that missed the answer.
void Traffic::KeepWriting(const std::stop_token& stop) {
  constexpr int kAttemptsAfterStop = 20;
  uint64_t turn = 0;
  for (uint64_t write = 1; !stop.stop_requested(); ++write) {
    int last_attempts = 0;
    for (int wanted = write % 3 == 0 ? 2 : 1; wanted > 0;) {
      if (stop.stop_requested() && ++last_attempts > kAttemptsAfterStop) return;
      std::this_thread::sleep_for(kTrafficPause);
      const std::string url = NextUrl(written_urls_, turn++);
      if (url.empty()) continue;
      const net::Reply reply = http_.Fetch(
          {.url = url + "/api/v1/events",
           .headers = {{"Content-Type", "application/x-ndjson"}, {"Idempotency-Key", std::to_string(write)}},
           .body = EventsOfWrite(write),
           .timeout_ms = 2 * kSecondMs});
      EXPECT_TRUE(!reply.error.empty() || reply.status == 204 || reply.status == 503) << reply.body;
      if (!reply.error.empty() || reply.status != 204) continue;
      acknowledged_ = write;
      --wanted;
    }
  }
}

void Traffic::KeepAsking(const std::stop_token& stop) {
  for (; !stop.stop_requested(); ++turns_) {
    std::this_thread::sleep_for(kTrafficPause);
    const std::string url = NextUrl(asked_urls_, turns_ / 2);
    if (!url.empty() && acknowledged_ > 0) Check(url, turns_);
  }
}

net::Reply Traffic::Ask(const std::string& url, const std::string& query, uint64_t write) {
  const net::Fields form = {{"query", query}, {"time", std::to_string(SecondOfWrite(write))}};
  return http_.Fetch({.url = url + "/api/v1/query?" + net::EncodeForm(form), .timeout_ms = 2 * kMinuteMs});
}

// At the time of the last acknowledged write there is one right answer, whatever is being written meanwhile.
void Traffic::Check(const std::string& url, uint64_t turn) {
  const uint64_t write = acknowledged_;
  const bool counts_events = turn % 2 == 0;
  const std::string query = counts_events ? "sum(sum_over_time(hits_count[1d]))" : "sum(sum_over_time(util[1d]))";
  const net::Reply reply = Ask(url, query, write);
  const std::string where = fmt::format("{}: {} after write {}", FormatRfc3339(Env::System().NowMs()), url, write);
  if (reply.status == 503 && allows_refusals_) return fmt::print("{} was refused: {}\n", where, reply.body);
  ASSERT_TRUE(reply.error.empty() && reply.status == 200) << where << ": " << reply.error << reply.body;
  EXPECT_EQ(OnlyValue({.body = reply.body}), counts_events ? write * kTrafficHosts : SumOfUtilUpTo(write))
      << where << ": " << query;
  ++answered_;
}

void Traffic::ExpectAllAt(const std::string& url) {
  const uint64_t last_write = acknowledged_;
  SeriesBits utils;
  SeriesBits hits;
  for (uint64_t write = 1; write <= last_write; ++write) {
    const int64_t time_ms = SecondOfWrite(write) * kSecondMs;
    hits[{{"__name__", "hits_count"}}][time_ms] = BitsOf(kTrafficHosts);
    for (int host = 0; host < kTrafficHosts; ++host) {
      utils[{{"__name__", "util"}, {"host", fmt::format("h{}", host)}}][time_ms] = BitsOf(UtilOf(write, host));
    }
  }
  server::HttpClient client(url);
  const int64_t later_ms = SecondOfWrite(last_write) * kSecondMs + kHourMs;
  EXPECT_TRUE(Query(client, "util[1d]", later_ms) == utils) << url;
  EXPECT_TRUE(Query(client, "hits_count[1d]", later_ms) == hits) << url;
}

}  // namespace kiln::end_to_end
