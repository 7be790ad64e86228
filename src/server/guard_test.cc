#include <absl/strings/escaping.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/strip.h>

#include <array>
#include <future>
#include <map>

#include "access/testing.h"
#include "base/faulty_env.h"
#include "ingest/remote_write_sink.h"
#include "ingest/testing.h"
#include "server/routes.h"
#include "server/testing.h"

namespace kiln::server {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

// Who may use each route, written apart from the server's table: a new route fails the walk until it is listed.
// A letter stands for a token that may read, write or administer, and a capital for a narrowed one; n is no token.
const std::map<std::string_view, std::vector<std::string_view>> kRoutesByUsers = {
    {"nrRwWaA", {"/-/healthy", "/-/ready", "/ping", "/", "/graph", "/assets/*"}},
    {"rRaA",
     {"/api/v1/query", "/api/v1/query_range", "/api/v1/series", "/api/v1/labels", "/api/v1/label/*/values",
      "/api/v1/metadata", "/api/v1/query_exemplars", "/api/v1/format_query", "/api/v1/export", "/api/v1/doctor",
      "/api/v1/compare", "/api/v1/fleet", "/api/v1/check_query", "/api/v1/status/buildinfo", "/api/v1/status/tsdb",
      "/api/v1/alerts"}},
    {"ra",
     {"/api/v1/status/cluster", "/api/v1/status/limits", "/api/v1/status/tiers", "/api/v1/status/tuning",
      "/api/v1/status/flags", "/api/v1/status/runtimeinfo", "/api/v1/status/config", "/api/v1/targets",
      "/api/v1/targets/metadata", "/api/v1/scrape_pools", "/api/v1/rules", "/api/v1/alertmanagers", "/metrics"}},
    {"wWaA", {"/api/v1/write", "/api/v1/otlp/v1/metrics", "/v1/metrics", "/write", "/api/v2/write", "/api/v1/events"}},
    {"aA", {"/api/v1/admin/tsdb/delete_series"}},
    {"a", {"/api/v1/admin/flush", "/api/v1/admin/tsdb/clean_tombstones", "/api/v1/admin/tsdb/snapshot", "/-/reload"}},
    {"", {"/api/v1/cluster/peer", "/api/v1/cluster/report"}},
};

constexpr std::string_view kEurope = R"({region="eu"})";

class GuardTest : public testing::Test {
 protected:
  GuardTest() {
    env.SetNowMs(2000 * kSecondMs);
    api.Attach(store);
  }

  Response Ask(const std::string& secret, std::string method, std::string_view target, std::string body = "",
               Fields headers = {}) {
    if (!secret.empty()) headers.emplace_back("authorization", "Bearer " + secret);
    const size_t mark = std::min(target.find('?'), target.size());
    return api.Handle({std::move(method), std::string(target.substr(0, mark)),
                       std::string(absl::StripPrefix(target.substr(mark), "?")), std::move(headers), std::move(body)});
  }
  std::string Metrics() { return api.MetricsText(); }
  // As "metric region", for each series.
  std::string Stored() {
    const compute::Selection all;
    const LabelTable table = store.Series({&all, 1});
    std::string text;
    for (const uint32_t row : LabelRows(table).SortedRows()) {
      text += fmt::format("{} {};", table.Column("__name__")[row], table.Column("region")[row]);
    }
    return text;
  }

  static std::string Basic(const std::string& secret) { return "Basic " + absl::Base64Escape("anyone:" + secret); }

  access::TestTokens tokens;
  FaultyEnv env;
  storage::Store store{{.directory = "/data",
                        .env = &env,
                        .live_rules = {{{.name = "hits",
                                         .matchers = {{"__name__", MatchOp::kEqual, "hit"}},
                                         .bin_ms = kMinuteMs,
                                         .window_ms = kHourMs,
                                         .drops_raw = true}}}}};
  Api api{{.env = &env,
           .queries_at_once_max = 2,
           .guard = {.keyring = tokens.NewKeyring(),
                     .external_url = "http://proxy.example/kiln",
                     .limits = {.read_rate = 100, .sample_rate = 100, .queued_max = 1}}}};
};

TEST_F(GuardTest, EveryRouteAdmitsOnlyThoseWhoMayUseIt) {
  const std::map<char, std::string> secrets = {{'n', ""},
                                               {'r', tokens.Add("r", "read")},
                                               {'R', tokens.Add("R", "read", kEurope)},
                                               {'w', tokens.Add("w", "write")},
                                               {'W', tokens.Add("W", "write", kEurope)},
                                               {'a', tokens.Add("a", "admin")},
                                               {'A', tokens.Add("A", "admin", kEurope)}};
  std::map<std::string_view, std::string_view> users_by_route;
  for (const auto& [users, patterns] : kRoutesByUsers) {
    for (const std::string_view pattern : patterns) users_by_route[pattern] = users;
  }
  EXPECT_EQ(users_by_route.size(), Routes().size());
  for (const Route& route : Routes()) {
    SCOPED_TRACE(route.pattern);
    ASSERT_TRUE(users_by_route.contains(route.pattern)) << "say in kRoutesByUsers who may use it";
    const std::string_view users = users_by_route[route.pattern];
    const std::string path = absl::StrReplaceAll(route.pattern, {{"*", "region"}});
    for (const char* method : {"GET", "HEAD", "POST", "PUT"}) {
      if (!route.Allows(method)) continue;
      for (const auto& [user, secret] : secrets) {
        const Response response = Ask(secret, method, path);
        if (users.find(user) != std::string_view::npos) {
          EXPECT_THAT(response.status, testing::AnyOf(200, 204, 400, 404, 415)) << user << response.body;
          continue;
        }
        EXPECT_EQ(response.status, user == 'n' && !users.empty() ? 401 : 403) << user;
        const Fields header = {{"authorization", Basic(secret)}};
        EXPECT_EQ(api.Deny({method, path, "", header}).value_or(Response()).status, response.status) << user;
      }
      EXPECT_EQ(Ask(access::NewSecret(), method, path).status == 401, !users.empty() && !users.starts_with('n'));
    }
  }
}

TEST_F(GuardTest, TakesATokenInEachSendersWay) {
  const std::string secret = tokens.Add("r", "read");
  const auto ask = [&](const std::string& header) {
    return Ask("", "GET", "/api/v1/labels", "", {{"authorization", header}});
  };
  for (const std::string& header : {"Bearer " + secret, "bearer  " + secret, "Token " + secret, Basic(secret)}) {
    EXPECT_EQ(ask(header).status, 200);
  }
  for (const std::string& header : {secret, "Basic " + secret, "Digest " + secret, "Bearer " + secret + "0", Basic(""),
                                    "Basic " + absl::Base64Escape(secret), std::string("Bearer"), std::string()}) {
    EXPECT_THAT(Shown(ask(header)), AllOf(Fails(401, "unauthorized", "token"), Not(HasSubstr(secret))));
    EXPECT_EQ(FindField(ask(header).headers, "WWW-Authenticate"), R"(Bearer realm="Kiln")");
  }
  EXPECT_THAT(Metrics(), HasSubstr("\nkiln_access_refusals_total{reason=\"bad_token\"} 2\n"));
  std::filesystem::remove(tokens.path());
  EXPECT_THAT(Shown(ask("Bearer " + secret)), Fails(503, "unavailable", "file of tokens"));
  EXPECT_EQ(ask("").status, 503);
}

TEST_F(GuardTest, AStrangersBodyIsNeverAwaited) {
  tokens.Add("w", "write");
  const HttpServer server({.port = 0}, [this](const Request& request) { return api.Handle(request); }, {}, &api);
  for (const char* start : {"POST /api/v1/events", "POST /api/v1/query", "GET /-/healthy", "POST /nowhere"}) {
    const Socket socket = Socket::Connect(server.address());
    socket.SetTimeout(kMinuteMs);
    socket.Send(start, " HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 100000000\r\n\r\n");
    std::array<char, 12> answer = {};
    socket.Receive(answer);
    EXPECT_EQ(std::string_view(answer.data(), answer.size()), "HTTP/1.1 401") << start;
  }
}

TEST_F(GuardTest, ANarrowedTokenWritesAndDeletesOnlyItsOwn) {
  const std::string secret = tokens.Add("eu", "admin", R"({region="eu",__name__!="secret"})");
  const std::string events = R"({"region":"eu","util":1,"secret":2} {"region":"us","util":3} {"util":4}
                                {"exported_region":"eu","util":5} {"region":"","Region":"eu","util":6})";
  EXPECT_THAT(Shown(Ask(secret, "POST", "/api/v1/events", events)),
              Fails(403, "forbidden", R"(1 samples were stored, and 5 refused, the first of secret{region=\"eu\"})"));
  EXPECT_EQ(Ask(secret, "POST", "/write", "line,region=eu value=1\nline,region=us value=1").status, 403);
  const auto otlp = [&](std::string_view region) {
    const std::string body = fmt::format(R"({{"resourceMetrics":[{{"scopeMetrics":[{{"metrics":[{{"name":"otlp","gauge":
        {{"dataPoints":[{{"asInt":1,"timeUnixNano":"1000000000","attributes":[{{"key":"region","value":
        {{"stringValue":"{}"}}}}]}}]}}}}]}}]}}]}})",
                                         region);
    return Ask(secret, "POST", "/v1/metrics", body, {{"content-type", "application/json"}}).status;
  };
  EXPECT_EQ(otlp("eu"), 200);
  EXPECT_EQ(otlp("us"), 403);
  ingest::RemoteWriteSink remote(
      [&](std::string_view body) { EXPECT_EQ(Ask(secret, "POST", "/api/v1/write", std::string(body)).status, 403); });
  ingest::DecodeEvents(R"({"region":"eu","remote":1} {"region":"us","remote":1})", {}, remote);
  EXPECT_EQ(Stored(), "line_value eu;otlp eu;remote eu;util eu;");

  ingest::DecodeEvents(events, {}, store);
  EXPECT_EQ(Ask(secret, "POST", "/api/v1/admin/tsdb/delete_series", "match[]={__name__=~'.%2B'}").status, 204);
  store.Flush();
  EXPECT_EQ(Stored(), "util ;secret eu;util ;util ;util us;");
}

TEST_F(GuardTest, EachTokenHasIdempotencyKeysOfItsOwn) {
  const std::string first = tokens.Add("first", "admin");
  for (const std::string& secret : {first, tokens.Add("second", "write"), first}) {
    EXPECT_EQ(Ask(secret, "POST", "/api/v1/events", R"({"hit":1})", {{"idempotency-key", "1"}}).status, 204);
  }
  EXPECT_EQ(Ask(first, "GET", "/api/v1/query?query=sum(hits_count)").body, Vector("2000", "2"));
}

TEST_F(GuardTest, MetadataStaysWithItsTenant) {
  const auto describe = [&](const std::string& secret, std::string_view help) {
    using ingest::BytesField;
    const std::string request = BytesField(3, BytesField(2, "util") + BytesField(4, help));
    EXPECT_EQ(Ask(secret, "POST", "/api/v1/write", ingest::Snappy(request)).status, 204);
  };
  const std::string all = tokens.Add("all", "admin");
  describe(all, "common");
  describe(tokens.Add("node", "write", R"({host="n1",region="eu"})"), "european");
  describe(tokens.Add("us", "write", R"({region="us"})"), "american");
  const std::string reader = tokens.Add("eu", "read", kEurope);
  EXPECT_EQ(Ask(reader, "GET", "/api/v1/metadata").body, Success("{}"));
  ingest::DecodeEvents(R"({"region":"eu","util_total":1})", {}, store);
  EXPECT_THAT(Ask(reader, "GET", "/api/v1/metadata").body,
              AllOf(HasSubstr("common"), HasSubstr("european"), Not(HasSubstr("american"))));
  EXPECT_THAT(Ask(all, "GET", "/api/v1/metadata").body, AllOf(HasSubstr("european"), HasSubstr("american")));
}

TEST_F(GuardTest, ReadsOverTheRateAreToldWhenToComeBack) {
  const std::string slow = tokens.Add("slow", "read", "", {.read_rate = 1});
  const std::string usual = tokens.Add("usual", "read");
  const std::string free = tokens.Add("free", "read", "", {.read_rate = 0});
  const auto passed = [&](const std::string& secret) {
    int count = 0;
    while (count < 1100 && Ask(secret, "GET", "/api/v1/status/buildinfo").status == 200) ++count;
    return count;
  };
  EXPECT_EQ(passed(slow), 10);
  EXPECT_EQ(passed(usual), 1000);
  EXPECT_EQ(passed(free), 1100);
  const Response refused = Ask(usual, "GET", "/api/v1/labels");
  EXPECT_THAT(Shown(refused),
              Fails(429, "too_many_requests", "100 reads a second; try again, or raise --token-read-rate"));
  EXPECT_EQ(FindField(refused.headers, "Retry-After"), "1");
  env.SetNowMs(env.NowMs() + 3 * kSecondMs);
  EXPECT_EQ(passed(slow), 3);
  env.SetNowMs(env.NowMs() - kHourMs);
  EXPECT_EQ(passed(slow), 0);
  env.SetNowMs(env.NowMs() + kSecondMs);
  EXPECT_EQ(passed(slow), 1);
  EXPECT_THAT(Metrics(), AllOf(HasSubstr("\nkiln_token_reads_total{token=\"slow\"} 14\n"),
                               HasSubstr("\nkiln_token_refusals_total{reason=\"read_rate\",token=\"usual\"} 2\n")));
}

TEST_F(GuardTest, WritesOverTheRateAreRefusedSoThatARetrySucceeds) {
  const std::string secret = tokens.Add("w", "write");
  std::string large;
  for (int gpu = 0; gpu < 1450; ++gpu) large += fmt::format("{{\"gpu\":{},\"util\":1}}\n", gpu);
  EXPECT_EQ(Ask(secret, "POST", "/api/v1/events", large).status, 204);
  const auto write = [&](const std::string& sender) { return Ask(sender, "POST", "/api/v1/events", R"({"late":1})"); };
  const Response refused = write(secret);
  EXPECT_THAT(Shown(refused), Fails(503, "unavailable", "--token-sample-rate"));
  EXPECT_EQ(FindField(refused.headers, "Retry-After"), "5");
  EXPECT_THAT(Stored(), Not(HasSubstr("late")));
  EXPECT_EQ(write(tokens.Add("other", "write")).status, 204);
  env.SetNowMs(env.NowMs() + 4 * kSecondMs);
  EXPECT_EQ(write(secret).status, 503);
  env.SetNowMs(env.NowMs() + kSecondMs);
  EXPECT_EQ(write(secret).status, 204);
}

TEST_F(GuardTest, OneTokensQueriesKeepNoOthersWaiting) {
  const std::string heavy = tokens.Add("heavy", "read");
  const std::string light = tokens.Add("light", "read");
  // Each of the heavy tenant's queries reads the cold tier, and that hangs.
  env.SetNowMs(20 * kDayMs);
  ingest::DecodeEvents(R"({"time":1,"old":1} {"time":1000000,"new":1})", {}, store);
  store.Flush();
  store.EmptyColdCache();
  std::promise<void> thaw;
  env.Intercept([thawed = thaw.get_future().share()](const Env::Path& path, bool /*changes*/) {
    if (path.extension() == ".parquet") thawed.wait();
  });
  const auto ask_heavy = [&] { return Ask(heavy, "GET", "/api/v1/query?query=sum(old)&time=1"); };
  const auto await = [&](std::string_view line) {
    while (Metrics().find(line) == std::string::npos) std::this_thread::yield();
  };
  auto running = std::async(std::launch::async, ask_heavy);
  await("\nkiln_queries_working 1\n");
  auto waiting = std::async(std::launch::async, ask_heavy);
  await("\nkiln_queries_waiting 1\n");
  EXPECT_THAT(Shown(ask_heavy()), Fails(429, "too_many_requests", "--token-queue"));
  EXPECT_EQ(Ask(light, "GET", "/api/v1/query?query=sum(new)&time=1000000").body, Vector("1000000", "1"));
  thaw.set_value();
  EXPECT_EQ(running.get().body, Vector("1", "1"));
  EXPECT_EQ(waiting.get().body, Vector("1", "1"));
}

TEST_F(GuardTest, AForeignPageGainsNothingFromItsVisitorsBrowser) {
  const auto reads = [&](Fields headers) {
    headers.emplace_back("accept-language", "en");
    return Ask("", "GET", "/api/v1/labels", "", std::move(headers)).status == 200;
  };
  for (const char* host : {"localhost:9490", "127.0.0.1:9490", "[::1]:9490", "kiln.localhost", "Proxy.example"}) {
    EXPECT_TRUE(reads({{"host", host}})) << host;
  }
  for (const char* host : {"rebound.example:9490", "localhost.example", "127.0.0.1.example", "proxy.example:9490"}) {
    EXPECT_FALSE(reads({{"host", host}, {"x-forwarded-for", "127.0.0.1"}})) << host;
  }
  EXPECT_TRUE(reads({{"host", "tls.example"}, {"sec-fetch-site", "same-origin"}}));
  EXPECT_TRUE(reads({{"host", "plain.example"}, {"via", "1.1 proxy"}}));
  EXPECT_EQ(Ask("", "POST", "/api/v1/admin/flush", "", {{"host", "any.example"}}).status, 204);
  Api open({.guard = {.allows_anonymous = true}});
  open.Attach(store);
  EXPECT_EQ(open.Handle({"GET", "/api/v1/labels", "", {{"host", "kiln"}, {"accept-language", "en"}}}).status, 200);

  const std::string secret = tokens.Add("a", "admin");
  const auto flushes = [&](const std::string& authorization, const char* origin) {
    const Fields headers = {{"authorization", authorization}, {"origin", origin}, {"host", "kiln.example"}};
    return Ask("", "POST", "/api/v1/admin/flush", "", headers).status == 204;
  };
  for (const char* origin :
       {"https://pages.example", "null", "", "https://kiln.example:8443", "https://proxy.example"}) {
    EXPECT_FALSE(flushes(Basic(secret), origin)) << origin;
  }
  EXPECT_TRUE(flushes(Basic(secret), "https://kiln.example"));
  EXPECT_TRUE(flushes(Basic(secret), "http://proxy.example"));
  EXPECT_TRUE(flushes("Bearer " + secret, "http://kiln.example"));
}

}  // namespace
}  // namespace kiln::server
