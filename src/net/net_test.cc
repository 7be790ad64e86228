#include <gtest/gtest.h>

#include <atomic>
#include <cstdlib>
#include <fstream>
#include <random>

#include "base/env.h"
#include "base/process.h"
#include "net/http_loop.h"
#include "net/test_server.h"
#include "net/url.h"

namespace kiln::net {
namespace {

using Asked = TestServer::Request;

std::string Ok(const Asked& /*request*/) { return TestServer::Answer(200, "ok"); }
std::string Silence(const Asked& /*request*/) { return ""; }

testing::AssertionResult Fails(const Reply& reply, const std::string& cause) {
  if (!reply.error.empty() && reply.error.find(cause) != std::string::npos) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "status " << reply.status << ", error: " << reply.error;
}

class Http : public testing::Test {
 protected:
  Reply Get(const std::string& url, const HttpOptions& options = {}) {
    return loop_.Fetch({.url = url, .options = std::make_shared<HttpOptions>(options), .timeout_ms = 60'000});
  }
  std::filesystem::path Write(const std::string& name, const std::string& text) {
    std::ofstream(folder_.path() / name) << text;
    return folder_.path() / name;
  }

  TemporaryDirectory folder_;
  HttpLoop loop_;
};

TEST(Url, IsTakenApart) {
  const Url url = Url::Parse("HTTPS://me:p%40ss@[::1]:9400/a%20b?x=1").value();
  EXPECT_EQ(url.user + ' ' + url.password, "me p@ss");
  EXPECT_EQ(url.Text(), "https://[::1]:9400/a%20b?x=1");
  EXPECT_EQ(url.Resolve("../c d?y").value().Text(), "https://[::1]:9400/c%20d?y");
  EXPECT_EQ(url.Resolve("/e%2Ff?g=%26&h").value().Text(), "https://[::1]:9400/e%2Ff?g=%26&h");
  EXPECT_EQ(url.Resolve("//other/").value().Text(), "https://other/");
  for (const char* bad : {"", "host:80", "http:/host", "http:///host", "http://", "http://a b", "http://h:99999"}) {
    EXPECT_FALSE(Url::Parse(bad)) << bad;
  }
}

TEST(Url, HidesPasswords) {
  EXPECT_EQ(HidePassword("http://me:secret@host:1/a@b"), "http://me:xxxxx@host:1/a@b");
  EXPECT_EQ(HidePassword("http://me:se/cr@et@host"), "http://me:xxxxx@host");
  EXPECT_EQ(HidePassword("me:secret@host:1"), "me:xxxxx@host:1");
  EXPECT_EQ(HidePassword("http://host:1/a@b"), "http://host:1/a@b");
}

TEST(Url, AnyBytesSurviveEncoding) {
  std::mt19937 random(1);
  for (int round = 0; round < 500; ++round) {
    Fields fields(1 + random() % 3);
    for (auto& [name, value] : fields) {
      while (random() % 8 != 0) (random() % 2 == 0 ? name : value).push_back(static_cast<char>(random()));
    }
    ASSERT_EQ(DecodeForm(EncodeForm(fields)), fields);
    ASSERT_EQ(DecodePath(EncodePath(fields[0].second)), fields[0].second);
  }
}

TEST_F(Http, GetsAndPostsOverOneConnection) {
  const TestServer server([](const Asked& request) {
    return TestServer::Answer(418, request.method + request.target + request.body, {{"Content-Type", "a/b"}});
  });
  const Reply reply = Get(server.url() + "/x?y=1");
  EXPECT_EQ(reply.status, 418);
  EXPECT_EQ(reply.content_type, "a/b");
  EXPECT_EQ(reply.body, "GET/x?y=1");
  const std::string body(2 << 20, 'b');
  EXPECT_TRUE(loop_.Fetch({.url = server.url(), .body = body}).body == "POST/" + body);
  EXPECT_EQ(server.connections(), 1);
}

TEST_F(Http, BoundsTheUnpackedBody) {
  const TestServer server([](const Asked&) {
    return TestServer::Answer(200, TestServer::Gzip(std::string(100'000, 'z')), {{"Content-Encoding", "gzip"}});
  });
  EXPECT_EQ(loop_.Fetch({.url = server.url(), .reply_bytes_max = 100'000}).body.size(), 100'000);
  EXPECT_TRUE(Fails(loop_.Fetch({.url = server.url(), .reply_bytes_max = 99'999}), "body size limit exceeded"));
}

TEST_F(Http, SaysWhyThereIsNoAnswer) {
  const TestServer silent(Silence);
  const TestServer cut(
      [](const Asked&) { return "HTTP/1.1 200 OK\r\nContent-Length: 9\r\nConnection: close\r\n\r\nab"; });
  EXPECT_TRUE(Fails(loop_.Fetch({.url = silent.url(), .timeout_ms = 30}), "timed out"));
  EXPECT_TRUE(Fails(Get(cut.url()), "7 bytes"));
  EXPECT_TRUE(Fails(Get("http://127.0.0.1:" + std::to_string(FreeLoopbackPort())), "connect"));
  EXPECT_TRUE(Fails(Get("ftp://" + silent.address()), "not an http or https URL"));
  EXPECT_TRUE(Fails(Get("file://" + Write("private", "text").string()), "URL"));
}

TEST_F(Http, RequestsThatHangDelayNoOtherAndCanBeCanceled) {
  const TestServer silent(Silence);
  const TestServer server(Ok);
  std::atomic<int> canceled = 0;
  {
    HttpLoop loop;
    for (int i = 0; i < 100; ++i) {
      loop.Start({.url = silent.url()}, [&](const Reply& reply) { canceled += Fails(reply, "canceled") ? 1 : 0; });
    }
    const std::jthread waiter(
        [&](const std::stop_token& stop) { EXPECT_TRUE(Fails(loop.Fetch({.url = silent.url()}, stop), "canceled")); });
    ASSERT_TRUE(Await([&] { return silent.requests().size() == 101; }));
    EXPECT_EQ(loop.Fetch({.url = server.url()}).body, "ok");
    EXPECT_EQ(canceled, 0);
  }
  EXPECT_EQ(canceled, 100);
}

TEST_F(Http, SendsCredentialsAndReadsTheirFilesAnew) {
  const TestServer server([](const Asked& request) {
    return TestServer::Answer(200, request.Header("authorization") + '|' + request.Header("x-a"));
  });
  EXPECT_EQ(Get(server.url(), {.basic_auth = {{{"me"}, {.file = Write("password", "pw\r\n")}}}}).body,
            "Basic bWU6cHc=|");
  EXPECT_EQ(Get("http://me:pw@" + server.address()).body, "Basic bWU6cHc=|");
  const HttpOptions options{.authorization = {{.credentials = {.file = Write("token", "one\n")}}},
                            .headers = {{"X-A", {"1"}}, {"X-A", {.file = Write("header", "2\n")}}}};
  EXPECT_EQ(Get(server.url(), options).body, "Bearer one|1,2");
  Write("token", "two");
  EXPECT_EQ(Get(server.url(), options).body, "Bearer two|1,2");

  Write("token", "hush\r\nX-A: 3");
  const Reply broken = Get(server.url(), options);
  EXPECT_TRUE(Fails(broken, "line break"));
  EXPECT_FALSE(Fails(broken, "hush"));
  std::filesystem::remove(folder_.path() / "token");
  EXPECT_TRUE(Fails(Get(server.url(), options), "token: No such file"));
}

TEST_F(Http, CredentialsFollowRedirectsOnlyOnTheSameServer) {
  const TestServer other(Ok);
  const TestServer server([&](const Asked& request) {
    const std::string to = request.target == "/" ? "next" : request.target == "/next" ? other.url() : request.target;
    return TestServer::Answer(307, "", {{"Location", request.target == "/ftp" ? "ftp://" + other.address() : to}});
  });
  const HttpOptions options{.authorization = {{.credentials = {"t"}}}, .headers = {{"X-Key", {"k"}}}};
  EXPECT_EQ(loop_.Fetch({.url = server.url(), .options = std::make_shared<HttpOptions>(options), .body = "b"}).body,
            "ok");
  EXPECT_EQ(server.requests().at(1).Header("authorization") + server.requests().at(1).Header("x-key"), "Bearer tk");
  EXPECT_EQ(Get("http://me:pw@" + server.address()).body, "ok");
  EXPECT_EQ(other.requests().at(0).body, "b");
  for (const Asked& request : other.requests())
    EXPECT_EQ(request.Header("authorization") + request.Header("x-key"), "");

  EXPECT_EQ(Get(server.url(), {.follow_redirects = false}).status, 307);
  EXPECT_TRUE(Fails(Get(server.url() + "/round"), "stopped after 10 redirects"));
  EXPECT_TRUE(Fails(Get(server.url() + "/ftp"), "not an http or https URL"));
}

TEST_F(Http, GetsOneOAuth2TokenForMany) {
  const TestServer issuer([](const Asked& request) {
    const bool is_short = request.body.ends_with("&client_id=id&client_secret=new%26");
    if (!is_short && request.Header("authorization") != "Basic aWQ6b2xk") {
      return TestServer::Answer(401, R"({"error": "invalid_client"})");
    }
    return TestServer::Answer(200, is_short
                                       ? R"({"access_token": "short", "expires_in": "1"})"
                                       : R"({"access_token": "long", "token_type": "bearer", "expires_in": 3600})");
  });
  const TestServer server(
      [](const Asked& request) { return TestServer::Answer(200, request.Header("authorization")); });
  const HttpOptions options{.oauth2 = {{.client_id = "id",
                                        .client_secret = {.file = Write("secret", "old")},
                                        .token_url = issuer.url(),
                                        .scopes = {"a", "b"},
                                        .endpoint_params = {{"audience", "x"}}}}};
  {
    std::vector<std::jthread> users(10);
    for (auto& user : users) user = std::jthread([&] { EXPECT_EQ(Get(server.url(), options).body, "Bearer long"); });
  }
  ASSERT_EQ(issuer.requests().size(), 1);
  EXPECT_EQ(issuer.requests()[0].body, "audience=x&grant_type=client_credentials&scope=a+b");

  Write("secret", "new&");  // This one is taken only in the body, and its tokens expire at once.
  EXPECT_EQ(Get(server.url(), options).body, "Bearer short");
  EXPECT_EQ(Get(server.url(), options).body, "Bearer short");
  EXPECT_EQ(issuer.requests().size(), 4);
  Write("secret", "wrong");
  EXPECT_TRUE(Fails(Get(server.url(), options), "HTTP status 401, invalid_client"));
}

TEST_F(Http, ChecksTheServersCertificate) {
  const TestCertificate certificate("DNS:exporter.test");
  const TestServer server(Ok, {{.certificate = certificate, .is_at_most_tls12 = true}});
  const Secret ca{.file = Write("ca", certificate.cert)};
  const TlsOptions right{.ca = ca, .server_name = "exporter.test"};
  EXPECT_EQ(Get(server.url(), {.tls = right}).body, "ok");
  EXPECT_EQ(server.requests().at(0).Header("host"), server.address());
  EXPECT_EQ(Get(server.url(), {.tls = {.insecure_skip_verify = true}}).body, "ok");
  // The open connections must not serve those who would not have made them.
  EXPECT_TRUE(Fails(Get(server.url(), {.tls = {.server_name = "exporter.test"}}), "certificate"));
  EXPECT_TRUE(Fails(Get(server.url(), {.tls = {.ca = ca}}), "127.0.0.1"));
  EXPECT_TRUE(Fails(Get(server.url(), {.tls = {.ca = ca, .server_name = "other.test"}}), "other.test"));
  EXPECT_TRUE(
      Fails(Get(server.url(), {.tls = {.insecure_skip_verify = true, .min_version = TlsVersion::k13}}), "version"));
  Write("ca", TestCertificate("DNS:stranger.test").cert);
  EXPECT_TRUE(Fails(Get(server.url(), {.tls = right}), "certificate"));
  Write("ca", "");
  EXPECT_TRUE(Fails(Get(server.url(), {.tls = right}), "CA is not in PEM form"));
}

TEST_F(Http, ShowsAClientCertificate) {
  const TestCertificate certificate("IP:127.0.0.1");
  const TestCertificate client("DNS:client.test");
  const TestCertificate stranger("DNS:stranger.test");
  const TestServer server(Ok, {{.certificate = certificate, .client_authority = client.cert}});
  const Secret ca{certificate.cert};
  EXPECT_EQ(Get(server.url(), {.tls = {ca, {client.cert}, {.file = Write("key", client.key)}}}).body, "ok");
  EXPECT_NE(Get(server.url(), {.tls = {ca}}).error, "");
  EXPECT_NE(Get(server.url(), {.tls = {ca, {stranger.cert}, {stranger.key}}}).error, "");
  EXPECT_EQ(server.requests().size(), 1);
}

TEST_F(Http, UsesAProxyOnlyWhenTold) {
  const TestServer proxy([](const Asked& request) {
    return TestServer::Answer(request.method == "CONNECT" ? 403 : 200, "proxied " + request.target);
  });
  const TestServer server(Ok);
  const std::string url = server.url() + "/m";
  EXPECT_EQ(Get(url, {.proxy = {.url = proxy.url()}}).body, "proxied " + url);
  EXPECT_EQ(Get(url, {.proxy = {.url = proxy.url(), .no_proxy = "127.0.0.0/8"}}).body, "ok");
  EXPECT_TRUE(Fails(
      Get("https://" + server.address(), {.proxy = {.url = proxy.url(), .connect_headers = {{"X-P", "1"}}}}), "403"));
  EXPECT_EQ(proxy.requests().back().Header("x-p"), "1");

  // libcurl itself resolves names under localhost, to loopback.
  const std::string named = "http://exporter.localhost" + server.address().substr(server.address().find(':')) + "/m";
  for (const char* name : {"HTTP_PROXY", "http_proxy"}) setenv(name, proxy.url().c_str(), 1);
  setenv("NO_PROXY", "unrelated.test", 1);
  EXPECT_EQ(Get(named).body, "ok");
  EXPECT_EQ(Get(named, {.proxy = {.from_environment = true}}).body, "proxied " + named);
  EXPECT_EQ(Get(url, {.proxy = {.from_environment = true}}).body, "ok");
  for (const char* name : {"HTTP_PROXY", "http_proxy", "NO_PROXY"}) unsetenv(name);
}

}  // namespace
}  // namespace kiln::net
