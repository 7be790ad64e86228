#include <array>
#include <atomic>
#include <future>
#include <thread>

#include "base/faulty_env.h"
#include "server/testing.h"

namespace kiln::server {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::StartsWith;

constexpr size_t kLargeBodyBytes = 100'000;

template <typename Condition>
bool Eventually(Condition condition) {
  for (const Stopwatch waited; waited.Seconds() < 60; std::this_thread::sleep_for(std::chrono::milliseconds(2))) {
    if (condition()) return true;
  }
  return false;
}

WriteLimits OneAtATime(WriteLimits limits) {
  limits.at_once_max = 1;
  return limits;
}

// A server that works on one large write at a time, and whose disk can be made to hang.
class SlowServer {
 public:
  explicit SlowServer(WriteLimits writes, const HttpLimits& limits = {})
      : api_({.writes = OneAtATime(std::move(writes))}),
        http_({.port = 0}, [this](const Request& request) { return api_.Handle(request); }, limits, &api_) {
    env_.Intercept([this](const std::filesystem::path& /*path*/, bool changes) {
      if (changes) hangs_.wait(true);
    });
    api_.Attach(store_);
  }
  ~SlowServer() { SetHanging(false); }

  void SetHanging(bool hangs) {
    hangs_ = hangs;
    hangs_.notify_all();
  }

  Response Get(std::string_view path, const Fields& parameters = {}) {
    return HttpClient(http_.address().ToString()).Get(path, parameters);
  }
  std::string Query(const std::string& query) { return Get("/api/v1/query", {{"query", query}, {"time", "100"}}).body; }
  bool Shows(std::string_view metric) {
    return Eventually([&] { return Get("/metrics").body.find(fmt::format("\n{}\n", metric)) != std::string::npos; });
  }

  // Of an event at that second, with three fields.
  std::future<Response> StartWrite(int second) {
    return std::async(std::launch::async, [=, this] {
      std::string body = fmt::format(R"({{"ts":{},"vital":1,"debug_a":1,"nice":1}})", second);
      body.resize(kLargeBodyBytes, '\n');
      return HttpClient(http_.address().ToString()).Post("/api/v1/events", body);
    });
  }

  // The head of the answer to a write whose body is never sent. `socket` stays open.
  static std::string Announce(const Socket& socket, std::string_view path, size_t body_bytes) {
    socket.SetTimeout(60 * kSecondMs);
    socket.Send(
        fmt::format("POST {} HTTP/1.1\r\nContent-Length: {}\r\nExpect: 100-continue\r\n\r\n", path, body_bytes));
    std::array<char, 4096> answer;
    return {answer.data(), socket.Receive(answer).value_or(0)};
  }
  Socket Connect() const { return Socket::Connect(http_.address()); }
  bool IsOverloaded() const { return api_.IsOverloaded(); }

 private:
  std::atomic<bool> hangs_ = false;
  FaultyEnv env_;
  storage::Store store_{{.directory = "/data", .env = &env_}};
  Api api_;
  HttpServer http_;
};

TEST(Overload, RefusesWritesBeforeTheirBodiesAndGoesOnAnsweringReads) {
  std::vector<std::future<Response>> writes;
  SlowServer server({.overload_wait_ms = 200, .wait_ms_max = kHourMs});
  ASSERT_EQ(server.StartWrite(1).get().status, 204);
  server.SetHanging(true);
  writes.push_back(server.StartWrite(2));
  ASSERT_TRUE(server.Shows("kiln_writes_working 1"));
  EXPECT_FALSE(server.IsOverloaded());
  writes.push_back(server.StartWrite(3));
  ASSERT_TRUE(Eventually([&] { return server.IsOverloaded(); }));

  const Response refused = server.StartWrite(4).get();
  EXPECT_THAT(Shown(refused), Fails(503, "unavailable", "overloaded"));
  EXPECT_EQ(FindField(refused.headers, "retry-after"), "1");
  for (const char* path : {"/api/v1/write", "/v1/metrics", "/write"}) {
    EXPECT_THAT(SlowServer::Announce(server.Connect(), path, 10),
                AllOf(StartsWith("HTTP/1.1 503"), HasSubstr("Retry-After: 1")));
  }
  EXPECT_EQ(server.Get("/-/ready").status, 200);
  EXPECT_EQ(server.Query("count_over_time(vital[5m])"), Vector("100", "1"));
  EXPECT_TRUE(server.Shows("kiln_writes_waiting 1"));
  EXPECT_TRUE(server.Shows(R"(kiln_http_requests_total{code="503",handler="/api/v1/events"} 1)"));

  server.SetHanging(false);
  for (auto& write : writes) EXPECT_EQ(write.get().status, 204);
  EXPECT_EQ(server.StartWrite(5).get().status, 204);
  EXPECT_EQ(server.Query("sum(count_over_time({__name__='debug_a'}[5m]))"), Vector("100", "4"));
}

TEST(Overload, AWriteThatWaitsTooLongIsRefusedAndNotStored) {
  std::future<Response> first;
  SlowServer server({.overload_wait_ms = kHourMs, .wait_ms_max = 20});
  server.SetHanging(true);
  first = server.StartWrite(1);
  ASSERT_TRUE(server.Shows("kiln_writes_working 1"));
  EXPECT_THAT(Shown(server.StartWrite(2).get()), Fails(503, "unavailable", "waited 20ms"));
  server.SetHanging(false);
  EXPECT_EQ(first.get().status, 204);
  EXPECT_EQ(server.Query("count_over_time(vital[5m])"), Vector("100", "1"));
}

TEST(Overload, ShedsTheListedMetricsOnlyUnderPressureAndSaysSo) {
  std::vector<std::future<Response>> writes;
  const auto named = [](const char* regex) { return Matcher("__name__", MatchOp::kRegex, regex); };
  SlowServer server({.overload_wait_ms = 400, .wait_ms_max = kHourMs, .shed = {named("debug_.*"), named("nice|vit")}});
  server.SetHanging(true);
  writes.push_back(server.StartWrite(1));
  ASSERT_TRUE(server.Shows("kiln_writes_working 1"));
  writes.push_back(server.StartWrite(2));
  ASSERT_TRUE(Eventually([&] { return server.IsOverloaded(); }));
  server.SetHanging(false);

  EXPECT_EQ(FindField(writes[0].get().headers, "kiln-shed-samples"), std::nullopt);
  const Response pressed = writes[1].get();
  EXPECT_EQ(pressed.status, 204);
  EXPECT_EQ(FindField(pressed.headers, "kiln-shed-samples"), "2");
  EXPECT_EQ(server.Query("count_over_time(vital[5m])"), Vector("100", "2"));
  EXPECT_EQ(server.Query("count_over_time(debug_a[5m]) + count_over_time(nice[5m])"), Vector("100", "2"));
  EXPECT_TRUE(server.Shows("kiln_ingest_shed_samples_total 2"));
}

TEST(Overload, WritersLeaveConnectionsAndBodyMemoryToReaders) {
  SlowServer server({}, {.connections_max = 8, .all_bodies_bytes_max = 1000});
  EXPECT_THAT(SlowServer::Announce(server.Connect(), "/api/v1/events", 501), StartsWith("HTTP/1.1 503"));
  EXPECT_THAT(SlowServer::Announce(server.Connect(), "/api/v1/query", 900), StartsWith("HTTP/1.1 100"));

  // Connections that have ended take a moment to be seen so.
  std::vector<Socket> writers;
  ASSERT_TRUE(Eventually([&] {
    Socket socket = server.Connect();
    if (SlowServer::Announce(socket, "/write", 1).starts_with("HTTP/1.1 100")) writers.push_back(std::move(socket));
    return writers.size() == 7;
  }));
  EXPECT_THAT(SlowServer::Announce(server.Connect(), "/write", 1), StartsWith("HTTP/1.1 503"));
  EXPECT_TRUE(Eventually([&] { return server.Get("/-/ready").status == 200; }));

  // So that idle writers cannot keep others out, the last places are given up after each request.
  writers[0].Send("\n");
  std::array<char, 4096> answer;
  EXPECT_THAT(std::string(answer.data(), writers[0].Receive(answer).value_or(0)),
              AllOf(StartsWith("HTTP/1.1 204"), HasSubstr("Connection: close")));
}

}  // namespace
}  // namespace kiln::server
