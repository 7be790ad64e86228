#include "bench/provocations.h"

#include <absl/strings/numbers.h>
#include <fmt/format.h>

#include <array>
#include <atomic>
#include <future>
#include <random>
#include <thread>

#include "server/compression.h"

namespace kiln::bench {
namespace {

using server::Response;
using server::Socket;

constexpr double kProvokingSecondsMax = 30;
// RE2 can build no small automaton for it, and so takes hundreds of steps for each byte.
constexpr std::string_view kSlowQuery = R"(v{text=~".*a.{300}c"})";

// What the server sends next. Its head stays in the body.
Response NextAnswer(const Socket& socket) {
  std::array<char, 4096> piece;
  Response answer = {.status = 0, .body = {piece.data(), socket.Receive(piece).value_or(0)}};
  constexpr std::string_view kVersion = "HTTP/1.1 ";
  if (answer.body.starts_with(kVersion) && !absl::SimpleAtoi(answer.body.substr(kVersion.size(), 3), &answer.status)) {
    answer.status = -1;
  }
  return answer;
}

// The answer is 100 if the server would read the body.
Response Announce(const Socket& socket, std::string_view path, size_t body_bytes) {
  socket.Send(fmt::format("POST {} HTTP/1.1\r\nContent-Length: {}\r\nExpect: 100-continue\r\n\r\n", path, body_bytes));
  return NextAnswer(socket);
}

// For a limit that takes another client's help, who may be late.
template <typename Ask>
Response UntilNamed(Limit limit, Stopwatch& watch, Ask ask) {
  for (const Stopwatch trying;;) {
    watch = {};
    Response answer = ask();
    const bool is_named = answer.body.find(FactsOf(limit).flag) != std::string::npos;
    if (is_named || trying.Seconds() > kProvokingSecondsMax) return answer;
  }
}

Response HoldAllConnections(ChildServer& server, Stopwatch& watch) {
  std::vector<Socket> held;
  return UntilNamed(Limit::kConnections, watch,
                    [&] { return Announce(held.emplace_back(ConnectTo(server)), "/api/v1/query", 1); });
}

Response Stall(ChildServer& server, Stopwatch& /*watch*/) {
  const Socket socket = ConnectTo(server);
  socket.Send("GET /api/v1/lab");
  return NextAnswer(socket);
}

Response Trickle(ChildServer& server, Stopwatch& watch) {
  return UntilNamed(Limit::kClientBytesPerSecond, watch, [&] {
    const Socket socket = ConnectTo(server);
    socket.SetTimeout(10);
    Response answer = {.status = 0};
    for (const Stopwatch sending; answer.status == 0 && sending.Seconds() < kProvokingSecondsMax;) {
      socket.Send("G");
      answer = NextAnswer(socket);
    }
    return answer;
  });
}

Response PostGzipBomb(ChildServer& server, Stopwatch& watch) {
  Response mebibyte = {.body = std::string(1 << 20, '\n')};
  server::CompressIfAccepted({.headers = {{"accept-encoding", "gzip"}}}, mebibyte);
  const std::string bomb = Repeated(mebibyte.body, 4096);
  watch = {};
  return PostEvents(server, bomb);
}

Response HoldAllBuffers(ChildServer& server, Stopwatch& watch) {
  constexpr size_t kBodyBytes = 900'000;
  const Socket holder = ConnectTo(server);
  Announce(holder, "/api/v1/events", kBodyBytes);
  holder.Send(std::string(kBodyBytes - 1, '\n'));
  return UntilNamed(Limit::kBufferedBytes, watch,
                    [&] { return Announce(ConnectTo(server), "/api/v1/events", kBodyBytes); });
}

Response FloodWithWrites(ChildServer& server, Stopwatch& watch) {
  const std::string body = Repeated(EventsOfNewSeries(100), 100);
  std::promise<Response> refusal;
  std::atomic<bool> is_over = false;
  const auto flood = [&] {
    server::HttpClient client(server.url());
    while (!is_over) {
      Response answer;
      try {
        answer = client.Post("/api/v1/events", body);
      } catch (const std::exception& error) {
        answer = {.status = 0, .body = error.what()};
      }
      if (answer.status == 204 && watch.Seconds() < kProvokingSecondsMax) continue;
      if (!is_over.exchange(true)) refusal.set_value(std::move(answer));
    }
  };
  std::vector<std::jthread> writers(4 * std::max<size_t>(std::thread::hardware_concurrency(), 8));
  for (std::jthread& writer : writers) writer = std::jthread(flood);
  return refusal.get_future().get();
}

Response ExportBesideUnread(ChildServer& server, Stopwatch& watch) {
  // Each row repeats the label, so the file is far larger than a socket's buffers.
  std::string body;
  for (int i = 1; i <= 100; ++i) {
    body += fmt::format(R"({{"ts":{},"l":"{:x>10000}")", i, "");
    for (int field = 0; field < 50; ++field) body += fmt::format(R"(,"v{}":1)", field);
    body += "}\n";
  }
  RequireSuccess(PostEvents(server, body), "samples to export");
  const Socket unread = ConnectTo(server);
  unread.Send("GET /api/v1/export?format=csv HTTP/1.1\r\n\r\n");
  NextAnswer(unread);
  watch = {};
  return server.client().Get("/api/v1/export");
}

Response FillIndex(ChildServer& server, Stopwatch& watch) {
  constexpr size_t kSeries = 10'000;
  size_t sent = 0;
  return UntilNamed(Limit::kIndexBytes, watch, [&] {
    return PostEvents(server, EventsOfNewSeries(kSeries, std::exchange(sent, sent + kSeries)));
  });
}

void StoreTextsForSlowQuery(ChildServer& server) {
  std::minstd_rand random(1);
  std::string body;
  for (int i = 0; i < 1000; ++i) {
    std::string text(2000, 'a');
    for (char& letter : text) letter = random() % 2 == 0 ? 'a' : 'b';
    body += fmt::format(R"({{"ts":1,"text":"{}","v":1}})", text) + '\n';
  }
  RequireSuccess(PostEvents(server, body), "long labels");
}

Response AskSlowQuery(ChildServer& server, Stopwatch& watch) {
  StoreTextsForSlowQuery(server);
  watch = {};
  return PostQuery(server, std::string(kSlowQuery));
}

Response AskBehindSlowQuery(ChildServer& server, Stopwatch& watch) {
  StoreTextsForSlowQuery(server);
  const Socket slow = ConnectTo(server);
  slow.Send(fmt::format("GET /api/v1/query?{} HTTP/1.1\r\n\r\n",
                        server::EncodeForm({{"query", std::string(kSlowQuery)}, {"time", "1"}})));
  return UntilNamed(Limit::kQueriesAtOnce, watch, [&] { return PostQuery(server, "1", {{"timeout", "100ms"}}); });
}

auto Posting(std::string body) {
  return [body = std::move(body)](ChildServer& server, Stopwatch& /*watch*/) { return PostEvents(server, body); };
}

auto Asking(std::string query) {
  return [query = std::move(query)](ChildServer& server, Stopwatch& /*watch*/) { return PostQuery(server, query); };
}

}  // namespace

std::string Repeated(std::string_view text, size_t times) {
  std::string all;
  all.reserve(text.size() * times);
  for (size_t i = 0; i < times; ++i) all += text;
  return all;
}

std::string EventsOfNewSeries(size_t count, size_t first) {
  std::string body;
  for (size_t id = first; id < first + count; ++id) body += fmt::format("{{\"ts\":1,\"id\":{},\"v\":1}}\n", id);
  return body;
}

std::string EventWithLabels(size_t labels, size_t value_bytes, size_t id) {
  std::string event = R"({"ts":1,"v":1)";
  for (size_t i = 0; i < labels; ++i) event += fmt::format(R"(,"l{}":"{:x>{}}")", i, id, value_bytes);
  return event + "}\n";
}

Response PostEvents(ChildServer& server, std::string_view body) { return server.client().Post("/api/v1/events", body); }

Response PostQuery(ChildServer& server, const std::string& query, server::Fields more) {
  more.insert(more.end(), {{"query", query}, {"time", "1"}});
  return server.client().PostForm("/api/v1/query", more);
}

Socket ConnectTo(const ChildServer& server) {
  Socket socket = Socket::Connect({.port = server.port()});
  socket.SetTimeout(kMinuteMs);
  return socket;
}

std::vector<Provocation> Provocations() {
  using enum Limit;
  return {
      {kConnections, "requests that never end, on every connection", {"--max-connections=64"}, HoldAllConnections},
      {kIdleMs,
       "a connection that says nothing",
       {"--idle-timeout=200ms"},
       [](ChildServer& server, Stopwatch& /*watch*/) { return NextAnswer(ConnectTo(server)); }},
      {kClientWaitMs, "half a request line", {"--client-timeout=200ms"}, Stall},
      {kClientBytesPerSecond, "a byte every 10 ms", {"--client-timeout=200ms"}, Trickle},
      {kHeaderBytes,
       "a URL of 512 KiB",
       {},
       [](ChildServer& server, Stopwatch& /*watch*/) {
         return server.client().Get("/api/v1/query", {{"query", std::string(512 << 10, 'a')}});
       }},
      {kBodyBytes,
       "a body of 4 GiB",
       {},
       [](ChildServer& server, Stopwatch& /*watch*/) {
         return Announce(ConnectTo(server), "/api/v1/events", size_t{4} << 30);
       }},
      {kDecodedBytes, "gzip that holds 4 GiB", {}, PostGzipBomb},
      {kBufferedBytes,
       "a write beside one that never ends",
       {"--max-body-bytes=1MiB", "--max-buffered-bytes=2MiB"},
       HoldAllBuffers},
      {kWriteWaitMs, "four times the writers that can work", {"--max-write-wait=1ms"}, FloodWithWrites},
      {kExportsAtOnce, "an export beside one that nobody reads", {"--max-exports=1"}, ExportBesideUnread},
      {kLabels, "10,000 labels", {}, Posting(EventWithLabels(10'000, 1))},
      {kNameBytes, "a metric's name of 100 KB", {}, Posting(fmt::format(R"({{"{:n>100000}":1}})", ""))},
      {kLabelValueBytes, "a label's value of 1 MB", {}, Posting(EventWithLabels(1, 1'000'000))},
      {kFutureMs, "a sample in the year 2200", {}, Posting(R"({"ts":"2200-01-01T00:00:00Z","v":1})")},
      {kActiveSeries, "100,000 new series", {"--max-active-series=10000"}, Posting(EventsOfNewSeries(100'000))},
      {kNewSeriesPerMinute, "100,000 new series", {"--max-new-series=10000"}, Posting(EventsOfNewSeries(100'000))},
      {kIndexBytes, "new series without end", {"--max-index-bytes=4MiB"}, FillIndex},
      {kQueryBytes, "a query of 1 MB", {}, Asking(Repeated("1+", 500'000) + '1')},
      {kQueryDepth, "30,000 parentheses", {}, Asking(Repeated("(", 30'000))},
      {kQueryChain, "30,000 additions", {}, Asking(Repeated("1+", 30'000) + '1')},
      {kQuerySelectors, "10,000 selectors", {}, Asking(Repeated('(' + Repeated("v+", 99) + "v)+", 100) + '1')},
      {kQueryRegexSize,
       "1,000 regexes of 120,000 instructions",
       {},
       Asking("v{" + Repeated("a=~`\\pL{100}`,", 1000) + '}')},
      {kQuerySteps,
       "a billion steps",
       {},
       [](ChildServer& server, Stopwatch& /*watch*/) {
         return server.client().Get("/api/v1/query_range",
                                    {{"query", "1"}, {"start", "0"}, {"end", "1e9"}, {"step", "1"}});
       }},
      {kSubquerySteps, "a subquery of 3 billion steps", {}, Asking("count_over_time(vector(1)[100y:1s])")},
      {kQueryMemoryBytes, "a subquery of 90 million steps", {}, Asking("count_over_time(vector(1)[1000d:1s])")},
      {kQueryMs, "a slow regex over 2 MB of labels", {"--query.timeout=200ms"}, AskSlowQuery},
      {kQueriesAtOnce, "a query that waits 100 ms behind that one", {"--query.max-concurrency=1"}, AskBehindSlowQuery},
  };
}

}  // namespace kiln::bench
