#include <absl/strings/ascii.h>
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <csignal>

#include "gpu/test_nvml.h"
#include "harness.h"
#include "net/test_server.h"
#include "peers.h"

namespace kiln::end_to_end {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

// A server with TLS that asks for a client's certificate, and with an admin's token.
class AccessTest : public ::testing::Test {
 protected:
  void Start(Words flags = {}) {
    flags.insert(flags.begin(), {"serve", "--data", Path("data"), "--tls-cert", pem, "--tls-client-ca", pem});
    kiln.emplace(std::move(flags));
  }
  void TearDown() override {
    if (!kiln) return;
    const std::string shown = kiln->process().Errors() + Get(admin, "/api/v1/status/flags") + Get(admin, "/metrics");
    for (const std::string& secret : secrets) EXPECT_THAT(shown, Not(HasSubstr(secret)));
  }

  std::string Path(const std::string& name) const { return directory.path() / name; }
  Outcome Token(Words words) const {
    words.insert(words.begin(), {"token", "--data", Path("data")});
    return RunKiln(words);
  }
  std::string Create(const std::string& name, Words flags) {
    flags.insert(flags.begin(), {"create", name});
    const Outcome created = Token(flags);
    EXPECT_EQ(created.status, 0) << created.errors;
    return secrets.emplace_back(absl::StripAsciiWhitespace(created.output));
  }

  Words ToServer(Words words) const {
    words.insert(words.begin() + 1, {"--url", kiln->url(), "--ca-cert", pem, "--client-cert", pem});
    return words;
  }
  Outcome Run(const std::string& secret, Words words) const {
    return RunKiln(ToServer(std::move(words)), {.environment = {"KILN_TOKEN=" + secret}});
  }
  server::HttpClient Client(const std::string& secret) const {
    return server::HttpClient(kiln->url(), {.authorization = net::Authorization{.credentials = {secret}},
                                            .tls = {{certificate.cert}, {certificate.cert}, {certificate.key}}});
  }
  std::string Get(const std::string& secret, std::string_view path, const server::Fields& parameters = {}) const {
    return Client(secret).Get(path, parameters).body;
  }

  const TemporaryDirectory directory;
  const net::TestCertificate certificate{"IP:127.0.0.1"};
  const std::string pem = WriteFile(Path("both.pem"), certificate.cert + certificate.key);
  Words secrets;
  const std::string admin = Create("root", {"--role", "admin"});
  std::optional<Server> kiln;
};

TEST_F(AccessTest, CommandsFollowTokensAsTheyComeAndGo) {
  Start();
  const std::string file =
      WriteFile(Path("in.csv"), "time,region,gpu,DCGM_FI_DEV_GPU_UTIL\n1000,eu,0,7\n1000,us,1,8\n");
  const std::string eu = Create("eu", {"--role", "read", "--match", R"({region="eu"})"});
  EXPECT_THAT(Run("", {"import", file}).errors, HasSubstr("KILN_TOKEN or --token-file"));
  EXPECT_THAT(Run(eu, {"import", file}).errors, HasSubstr("the token eu lacks the role write"));
  EXPECT_EQ(Run(eu, {"import", file, "--token-file", WriteFile(Path("token"), "\xEF\xBB\xBF" + admin + "\r\n")}).status,
            0);

  const Words query = {"query", "sum(DCGM_FI_DEV_GPU_UTIL)", "--time", "1000", "--format", "json"};
  EXPECT_THAT(Run(admin, query).output, HasSubstr(R"("15")"));
  EXPECT_THAT(Run(eu, query).output, HasSubstr(R"("7")"));
  EXPECT_THAT(Run(eu, {"export"}).output, AllOf(HasSubstr("eu"), Not(HasSubstr("us"))));
  EXPECT_THAT(Run(eu, {"doctor", "--format", "json"}).output, HasSubstr(R"("gpus":1,)"));
  for (const Words& words : {Words{"compare", "{gpu='0'}", "{gpu='1'}"}, {"power", "--host", "n1"}}) {
    EXPECT_THAT(Run("wrong", words).errors, HasSubstr("the token is unknown or revoked")) << words[0];
  }
  EXPECT_EQ(Client(admin).Post("/api/v1/admin/flush", "").status, 204);

  EXPECT_THAT(Token({"list"}).output,
              ::testing::ContainsRegex(R"(eu +read +20.*Z +default +default +\{region="eu"\})"));
  EXPECT_THAT(Token({"create", "eu", "--role", "admin"}).errors, HasSubstr("named eu already"));
  EXPECT_EQ(Token({"create", "x", "--role", "read", "--match", "region=eu"}).status, 2);
  EXPECT_EQ(Token({"revoke", "eu"}).status, 0);
  EXPECT_EQ(Token({"revoke", "eu"}).status, 1);
  EXPECT_THAT(Run(eu, query).errors, HasSubstr("unknown or revoked"));
  EXPECT_THAT(kiln->process().Errors(), AllOf(HasSubstr(R"(the token eu (read of {region="eu"}) is added)"),
                                              HasSubstr(R"(the token eu (read of {region="eu"}) is revoked)"),
                                              HasSubstr("/api/v1/admin/flush by the token root answered 204")));
}

TEST_F(AccessTest, ATenantSeesOnlyItsOwnOfTheRulesOutput) {
  Start({"--rules", WriteFile(Path("rules.yml"), R"(
groups:
  - name: all
    interval: 100ms
    rules:
      - {record: by_region, expr: sum by (region) (util)}
      - {record: overall, expr: sum(util)}
      - {alert: Busy, expr: by_region > 0}
      - {alert: BusyOverall, expr: overall > 0})")});
  ASSERT_EQ(Client(admin).Post("/api/v1/events", R"({"region":"eu","util":7} {"region":"us","util":8})").status, 204);
  const server::Fields firing = {{"query", "count(ALERTS)"}};
  ASSERT_TRUE(Eventually([&] {
    return ::testing::Value(Get(admin, "/api/v1/query", firing), HasSubstr(R"("3")")) &&
           ::testing::Value(Get(admin, "/api/v1/alerts"), AllOf(HasSubstr("BusyOverall"), HasSubstr(R"("us")")));
  }));
  const std::string eu = Create("eu", {"--role", "read", "--match", R"({region="eu"})"});
  EXPECT_THAT(Get(eu, "/api/v1/alerts"),
              AllOf(HasSubstr(R"("eu")"), Not(HasSubstr(R"("us")")), Not(HasSubstr("Overall"))));
  EXPECT_THAT(Get(eu, "/api/v1/query", firing), HasSubstr(R"("1")"));
  EXPECT_THAT(Get(eu, "/api/v1/query", {{"query", "sum(by_region) + absent(overall)"}}), HasSubstr(R"("8")"));
}

TEST_F(AccessTest, TheAgentKeepsItsSamplesUntilItsTokenIsGood) {
  Start();
  const gpu::FakeNvml nvml(1);
  const std::string file = WriteFile(Path("token"), Create("reader", {"--role", "read"}));
  Server agent(ToServer({"agent", "--interval", "100ms", "--label", "region=eu", "--spool", Path("spool"),
                         "--token-file", file}),
               {.environment = nvml.Environment()});
  ASSERT_TRUE(Eventually([&] { return ::testing::Value(agent.process().Errors(), HasSubstr("answered 403")); }));
  const std::string refused_at = FormatRfc3339(Env::System().NowMs());
  WriteFile(file, Create("node", {"--role", "write", "--match", R"({region="eu"})"}));
  EXPECT_TRUE(Eventually([&] {
    const server::Fields query = {{"query", "DCGM_FI_DEV_POWER_USAGE"}, {"time", refused_at}};
    return ::testing::Value(Get(admin, "/api/v1/query", query), HasSubstr(R"("region":"eu")"));
  })) << agent.process().Errors();
  EXPECT_EQ(agent.Stop(SIGTERM), 0);
  EXPECT_THAT(Get(admin, "/metrics"), HasSubstr(R"(kiln_token_refusals_total{reason="narrowed",token="node"} 0)"));
}

TEST_F(AccessTest, PrometheusScrapesAndWritesWithEitherKindOfAuth) {
  KILN_NEEDS_PEERS("prometheus");
  Start();
  const std::string tls = fmt::format("tls_config: {{ca_file: {0}, cert_file: {0}, key_file: {0}}}", pem);
  const std::string remote =
      fmt::format("url: {}/api/v1/write, {}, queue_config: {{batch_send_deadline: 100ms}}", kiln->url(), tls);
  const Prometheus prometheus(fmt::format(R"(
scrape_configs:
  - {{job_name: kiln, scrape_interval: 200ms, scheme: https, static_configs: [{{targets: ["{}"]}}], {},
      authorization: {{credentials: {}}}}}
remote_write:
  - {{{}, basic_auth: {{username: any, password: {}}}, write_relabel_configs: [{{target_label: by, replacement: basic}}]}}
  - {{{}, authorization: {{credentials: {}}}, write_relabel_configs: [{{target_label: by, replacement: bearer}}]}})",
                                          kiln->address(), tls, Create("scraper", {"--role", "read"}), remote,
                                          Create("basic", {"--role", "write", "--match", "{by='basic'}"}), remote,
                                          Create("bearer", {"--role", "write"})),
                              {"--scrape.discovery-reload-interval=100ms"});
  EXPECT_TRUE(Eventually([&] {
    return ::testing::Value(Get(admin, "/api/v1/query", {{"query", "sum(kiln_tokens)"}}), HasSubstr(R"("8")"));
  }));
}

}  // namespace
}  // namespace kiln::end_to_end
