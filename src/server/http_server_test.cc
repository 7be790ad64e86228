#include "server/http_server.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <array>
#include <future>
#include <latch>
#include <random>

#include "base/error.h"
#include "server/http_client.h"

namespace kiln::server {
namespace {

using testing::AllOf;
using testing::EndsWith;
using testing::HasSubstr;
using testing::StartsWith;

const Address kAnyPort = {.port = 0};

Response Echo(const Request& request) {
  return {200, "text/plain", fmt::format("{}|{}|{}|{}", request.method, request.path, request.query, request.body)};
}

Socket Connect(const HttpServer& server) {
  Socket socket = Socket::Connect(server.address());
  socket.SetTimeout(60 * kSecondMs);
  return socket;
}

// Until the server closes the connection or, if given, `ending` has arrived.
std::string Read(const Socket& socket, std::string_view ending = "") {
  std::string text;
  std::array<char, 4096> piece;
  while (ending.empty() || !text.ends_with(ending)) {
    const std::optional<size_t> count = socket.Receive(piece);
    if (!count) return text + "(timed out)";
    if (*count == 0) break;
    text.append(piece.data(), *count);
  }
  return text;
}

std::string Exchange(const HttpServer& server, std::string_view bytes) {
  const Socket socket = Connect(server);
  socket.Send(bytes);
  socket.ShutWriting();
  return Read(socket);
}

std::string UrlOf(const HttpServer& server) { return "http://" + server.address().ToString(); }

// Says whether the client has left within `seconds`.
bool Leaves(const Request& request, double seconds) {
  for (const Stopwatch waited; waited.Seconds() < seconds; std::this_thread::sleep_for(std::chrono::milliseconds(5))) {
    if (request.is_abandoned()) return true;
  }
  return false;
}

// Streams the letters of the path one by one, and fails at a `!`.
Response Spell(const Request& request) {
  return {.stream = [&](const BodyOutput& output) {
    output("");
    for (const char letter : request.path.substr(1)) {
      if (letter == '!') throw Error(ErrorKind::kUnavailable, "the bucket is down");
      output(std::string(16, letter));
    }
  }};
}

TEST(HttpServer, StreamsABodyInChunks) {
  const HttpServer server(kAnyPort, Spell);
  const std::string head = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n";
  EXPECT_EQ(Exchange(server, "GET /ab HTTP/1.1\r\n\r\nHEAD /! HTTP/1.1\r\n\r\nGET / HTTP/1.1\r\n\r\n"),
            head + "10\r\naaaaaaaaaaaaaaaa\r\n10\r\nbbbbbbbbbbbbbbbb\r\n0\r\n\r\n" + head + head + "0\r\n\r\n");
  EXPECT_THAT(Exchange(server, "GET /ab HTTP/1.0\r\n\r\n"), AllOf(StartsWith("HTTP/1.1 505"), HasSubstr("needs")));
}

TEST(HttpServer, AStreamThatFailsIsNeverTakenForWhole) {
  const HttpServer server(kAnyPort, Spell);
  HttpClient client(UrlOf(server));
  std::string body;
  const BodyOutput keep = [&](std::string_view bytes) { body += bytes; };
  const Response early = client.Download("/!", {}, keep);
  EXPECT_EQ(early.status, 503);
  EXPECT_THAT(early.body, HasSubstr("the bucket is down"));
  EXPECT_EQ(body, "");
  EXPECT_THAT([&] { client.Download("/ab!", {}, keep); },
              testing::ThrowsMessage<Error>(HasSubstr("broke off after 32 bytes")));

  struct DiskFull {};
  EXPECT_THROW(client.Download("/ab", {}, [](std::string_view) { throw DiskFull(); }), DiskFull);
  EXPECT_EQ(client.Get("/c").body, "cccccccccccccccc");
}

TEST(HttpServer, AHandlerLearnsThatItsClientHasLeft) {
  std::promise<bool> left;
  const HttpServer server(kAnyPort, [&](const Request& request) {
    left.set_value(Leaves(request, 60));
    return Response();
  });
  Connect(server).Send("POST / HTTP/1.1\r\nContent-Length: 1\r\n\r\nx\r\n");
  EXPECT_TRUE(left.get_future().get());
}

TEST(HttpServer, AClientThatWaitsOrPipelinesHasNotLeft) {
  std::latch handling(1);
  const HttpServer server(kAnyPort, [&](const Request& request) {
    if (request.path == "/late") handling.count_down();
    return Response{.body = request.path == "/next" ? "next" : Leaves(request, 0.5) ? "left" : "stayed"};
  });
  const std::string next = "GET /next HTTP/1.1\r\n\r\n";
  const Socket waiting = Connect(server);
  waiting.Send("GET / HTTP/1.0\r\n\r\n");
  // The next request is still in the socket, or already in the server's buffer.
  const Socket late = Connect(server);
  late.Send("GET /late HTTP/1.1\r\n\r\n");
  handling.wait();
  late.Send(next);
  late.ShutWriting();
  EXPECT_THAT(Exchange(server, "GET / HTTP/1.1\r\n\r\n" + next), AllOf(HasSubstr("stayed"), EndsWith("next")));
  EXPECT_THAT(Read(late), AllOf(HasSubstr("stayed"), EndsWith("next")));
  EXPECT_THAT(Read(waiting), EndsWith("stayed"));
}

TEST(HttpServer, AnswersPipelinedRequestsHoweverTheBytesAreCut) {
  const HttpServer server(kAnyPort, Echo);
  const std::string_view requests =
      "POST /a?x=1 HTTP/1.1\r\nContent-Length: 3\r\n\r\nabc\r\n"
      "POST /b HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n2;note=1\r\nde\r\n1\r\nf\r\n0\r\nTrailer: t\r\n\r\n"
      "HEAD /c HTTP/1.0\r\nConnection: keep-alive\r\n\r\n"
      "GET /d HTTP/1.1\r\nConnection: close\r\n\r\n";
  const std::string_view expected =
      "HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nContent-Length: 15\r\n\r\nPOST|/a|x=1|abc"
      "HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nContent-Length: 12\r\n\r\nPOST|/b||def"
      "HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nContent-Length: 9\r\nConnection: keep-alive\r\n\r\n"
      "HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nContent-Length: 8\r\nConnection: close\r\n\r\nGET|/d||";
  for (size_t cut = 0; cut < requests.size(); ++cut) {
    const Socket socket = Connect(server);
    socket.Send(requests.substr(0, cut));
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    socket.Send(requests.substr(cut));
    ASSERT_EQ(Read(socket), expected) << "cut at " << cut;
  }
}

TEST(HttpServer, SaysContinueOnlyToABodyThatFits) {
  const HttpServer server(kAnyPort, Echo, {.body_bytes_max = 4});
  const Socket socket = Connect(server);
  socket.Send("POST / HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 4\r\n\r\n");
  ASSERT_EQ(Read(socket, "\r\n\r\n"), "HTTP/1.1 100 Continue\r\n\r\n");
  socket.Send("abcd");
  EXPECT_THAT(Read(socket, "abcd"), StartsWith("HTTP/1.1 200"));
  socket.Send("POST / HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 5\r\n\r\n");
  EXPECT_THAT(Read(socket), AllOf(StartsWith("HTTP/1.1 413"), HasSubstr("longer than 4 bytes")));
}

TEST(HttpServer, CarriesLongQueriesAndLargeBodies) {
  const HttpServer server(kAnyPort, Echo);
  HttpClient client(UrlOf(server));
  const Fields query = {{"query", std::string(64 << 10, '{')}};
  EXPECT_EQ(client.Get("/q", query).body, "GET|/q|" + EncodeForm(query) + "|");
  const std::string body(20 << 20, 'x');
  EXPECT_TRUE(client.Post("/p", body).body == "POST|/p||" + body);
  EXPECT_EQ(client.Get("/q", {{"query", std::string(300 << 10, 'x')}}).status, 431);
  EXPECT_EQ(client.Get("/again").status, 200);
}

TEST(HttpServer, NamesWhatIsWrongWithARequest) {
  const HttpServer server(kAnyPort, Echo, {.body_bytes_max = 8});
  const std::string chunked = "POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n";
  struct Case {
    std::string request;
    std::string_view status;
    std::string_view cause;
  };
  for (const auto& [request, status, cause] : std::vector<Case>{
           {"\x16\x03\x01 hello\r\n\r\n", "400", "bad method"},
           {"GET / HTTP/2.0\r\n\r\n", "400", "bad version"},
           {"GET / HTTP/1.1\r\nno colon\r\n\r\n", "400", "bad field"},
           {"POST / HTTP/1.1\r\nContent-Length: -1\r\n\r\n", "400", "Content-Length"},
           {"POST / HTTP/1.1\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nab", "400", "Content-Length"},
           {"POST / HTTP/1.1\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n", "400", "Transfer-Encoding"},
           {"POST / HTTP/1.1\r\nTransfer-Encoding: gzip\r\n\r\n", "400", "Transfer-Encoding"},
           {"POST / HTTP/1.1\r\nContent-Length: 5\r\n\r\nab", "400", "ends too early"},
           {chunked + "zz\r\n", "400", "chunk"},
           {chunked + "1;" + std::string(1 << 20, 'x'), "400", "chunk"},
           {chunked + std::string(1 << 20, '0'), "400", "chunk"},
           {chunked + "5\r\nabcde\r\n5\r\nabcde\r\n0\r\n\r\n", "413", "longer than 8 bytes"},
       }) {
    EXPECT_THAT(Exchange(server, request), AllOf(StartsWith(fmt::format("HTTP/1.1 {}", status)), HasSubstr(cause)))
        << request.substr(0, 100);
  }
}

TEST(HttpServer, AnswersEveryDamagedRequest) {
  const HttpServer server(kAnyPort, Echo);
  std::mt19937 random(1);
  for (int round = 0; round < 1000; ++round) {
    std::string request = round % 2 == 0 ? "POST /a?b HTTP/1.1\r\nHost: h\r\nContent-Length: 10\r\n\r\n0123456789"
                                         : "POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n0\r\n\r\n";
    for (int edit = 0; edit < 3; ++edit) {
      request.replace(random() % request.size(), random() % 3, random() % 3, static_cast<char>(random()));
    }
    ASSERT_THAT(Exchange(server, request), testing::ContainsRegex("^HTTP/1.1 (200|400|413) "))
        << testing::PrintToString(request);
  }
}

TEST(HttpServer, ClosesSilentConnections) {
  const HttpServer server(kAnyPort, Echo, {.silence_ms_max = 500});
  const Socket idle = Connect(server);
  const Socket stalled = Connect(server);
  stalled.Send("GET / HT");
  EXPECT_THAT(Read(stalled), AllOf(StartsWith("HTTP/1.1 408"), HasSubstr("stalled for 500ms")));
  EXPECT_EQ(Read(idle), "");
}

TEST(HttpServer, BoundsConnections) {
  const HttpServer server(kAnyPort, Echo, {.connections_max = 2, .crowded_wait_ms = kHourMs});
  const Socket first = Connect(server);
  const Socket second = Connect(server);
  EXPECT_THAT(Exchange(server, "GET / HTTP/1.1\r\n\r\n"),
              AllOf(StartsWith("HTTP/1.1 503"), HasSubstr("2 connections")));
  second.Send("GET / HTTP/1.0\r\n\r\n");
  EXPECT_THAT(Read(second), StartsWith("HTTP/1.1 200"));
}

TEST(HttpServer, IdleConnectionsAndUnfinishedHeadsMakeWayButNoRequestAtWork) {
  std::latch working(1);
  std::latch done(1);
  const auto handle = [&](const Request& request) {
    if (request.path == "/work") {
      working.count_down();
      done.wait();
    }
    return Echo(request);
  };
  for (const std::string_view sent : {"", "GET / HT"}) {
    const HttpServer server(kAnyPort, Echo, {.connections_max = 1, .crowded_wait_ms = 0});
    const Socket waiting = Connect(server);
    waiting.Send(sent);
    // The first may not have begun to wait yet.
    std::string answer;
    for (const Stopwatch trying; !answer.starts_with("HTTP/1.1 200") && trying.Seconds() < 60;) {
      answer = Exchange(server, "GET / HTTP/1.1\r\n\r\n");
    }
    EXPECT_THAT(answer, StartsWith("HTTP/1.1 200"));
    EXPECT_EQ(Read(waiting), "");
  }
  const HttpServer server(kAnyPort, handle, {.connections_max = 1, .crowded_wait_ms = 0});
  const Socket busy = Connect(server);
  busy.Send("GET /work HTTP/1.0\r\n\r\n");
  working.wait();
  EXPECT_THAT(Exchange(server, "GET / HTTP/1.1\r\n\r\n"),
              AllOf(StartsWith("HTTP/1.1 503"), HasSubstr("--max-connections")));
  done.count_down();
  EXPECT_THAT(Read(busy), EndsWith("/work||"));
}

TEST(HttpServer, LetsGoOfAnAnswerThatIsNotRead) {
  std::promise<void> freed;
  const uint64_t refusals = RefusalsOf(Limit::kClientWaitMs) + RefusalsOf(Limit::kClientBytesPerSecond);
  const auto handle = [&](const Request& /*request*/) {
    return Response{.body = std::string(64 << 20, 'x'),
                    .charge = {nullptr, [&](void* /*none*/) { freed.set_value(); }}};
  };
  const HttpServer server(kAnyPort, handle, {.lag_ms_max = 100});
  const Socket socket = Connect(server);
  socket.Send("GET / HTTP/1.1\r\n\r\n");
  ASSERT_EQ(freed.get_future().wait_for(std::chrono::minutes(1)), std::future_status::ready);
  EXPECT_EQ(RefusalsOf(Limit::kClientWaitMs) + RefusalsOf(Limit::kClientBytesPerSecond), refusals + 1);
}

TEST(ClientPace, ForgivesWhatIsMadeUpForButGivesNoCredit) {
  ClientPace pace(1000);
  pace.Add(0, 1'000'000);
  pace.Add(3, 1000);
  EXPECT_EQ(pace.lag_ms(), 2000);
  pace.Add(1, 2500);
  EXPECT_EQ(pace.lag_ms(), 500);
}

TEST(HttpServer, BoundsTheBodiesHeldAtOnce) {
  const HttpServer server(kAnyPort, Echo, {.all_bodies_bytes_max = 100});
  HttpClient client(UrlOf(server));
  EXPECT_EQ(client.Post("/", std::string(101, 'x')).status, 503);
  for (int i = 0; i < 3; ++i) EXPECT_EQ(client.Post("/", std::string(100, 'x')).status, 200);
}

TEST(HttpServer, BlockedRequestsHoldUpNoOthersAndAreAnsweredBeforeItStops) {
  constexpr int kWriters = 64;
  std::latch arrived(kWriters);
  std::promise<void> disk;
  HttpServer server(kAnyPort,
                    [&, synced = disk.get_future().share()](const Request& request) {
                      if (request.path == "/write") {
                        arrived.count_down();
                        synced.wait();
                      }
                      return Echo(request);
                    },
                    {.stop_grace_ms = kMinuteMs});
  std::vector<Socket> writers;
  for (int i = 0; i < kWriters; ++i) writers.emplace_back(Connect(server)).Send("GET /write HTTP/1.1\r\n\r\n");
  arrived.wait();

  const Socket reader = Connect(server);
  reader.Send("GET /query HTTP/1.1\r\n\r\n");
  EXPECT_THAT(Read(reader, "||"), EndsWith("GET|/query||"));

  const std::jthread stopper([&] { server.Stop(); });
  EXPECT_EQ(Read(reader), "");
  disk.set_value();
  for (const Socket& writer : writers) EXPECT_THAT(Read(writer), EndsWith("GET|/write||"));
}

TEST(HttpServer, StopsAlthoughAClientNeverFinishes) {
  HttpServer server(kAnyPort, Echo, {.stop_grace_ms = 50});
  const Socket socket = Connect(server);
  socket.Send("POST / HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 4\r\n\r\n");
  ASSERT_THAT(Read(socket, "\r\n\r\n"), HasSubstr("100 Continue"));
  server.Stop();
  EXPECT_EQ(Read(socket), "");
}

TEST(HttpServer, KeepsUsersTextOutOfTheFraming) {
  const HttpServer server(kAnyPort,
                          [](const Request&) { return Response{.status = 204, .headers = {{"Note", "a\r\nB: c"}}}; });
  EXPECT_EQ(Exchange(server, "GET / HTTP/1.1\r\n\r\n"), "HTTP/1.1 204 No Content\r\nNote: a  B: c\r\n\r\n");
}

TEST(HttpServer, NamesABusyPort) {
  const HttpServer server(kAnyPort, Echo);
  EXPECT_THAT([&] { HttpServer(server.address(), Echo).Stop(); },
              testing::ThrowsMessage<Error>(HasSubstr(server.address().ToString() + ": Address already in use")));
}

TEST(Address, ParsesHostAndPort) {
  EXPECT_EQ(Address::Parse("localhost:80")->ToString(), "localhost:80");
  EXPECT_EQ(Address::Parse("[::1]:0")->host, "::1");
  EXPECT_EQ(Address::Parse(":9490")->ToString(), "0.0.0.0:9490");
  for (const char* text : {"9490", "host:", "host:65536", "host:-1", "host:80x", "::1:80", "http://host:80"}) {
    EXPECT_FALSE(Address::Parse(text)) << text;
  }
}

}  // namespace
}  // namespace kiln::server
