#include "server/tls.h"

#include <absl/strings/str_replace.h>

#include <array>
#include <atomic>

#include "base/expect_error.h"
#include "net/http_loop.h"
#include "net/test_server.h"
#include "server/testing.h"

namespace kiln::server {
namespace {

using testing::HasSubstr;

class TlsTest : public testing::Test {
 protected:
  std::filesystem::path Save(const char* name, std::string_view text) const {
    Env::System().Create(directory.path() / name)->Append(text);
    return directory.path() / name;
  }

  void Serve(const HttpLimits& limits = {}) {
    server.emplace(
        Address{.port = 0}, [this](const Request& request) { return Answer(request); }, limits, nullptr,
        &credentials.emplace(files));
  }
  Response Answer(const Request& request) {
    if (request.path == "/wait") was_abandoned = net::Await(request.is_abandoned);
    return {200, "text/plain", request.body + request.body};
  }

  std::string url() const { return "https://" + server->address().ToString(); }
  // The answer, or why there is none.
  std::string Greet(net::TlsOptions tls) const {
    std::string answer;
    const auto post = [&] { answer = HttpClient(url(), {.tls = std::move(tls)}).Post("/", "hi").body; };
    const std::string failure = ErrorOf(ErrorKind::kUnavailable, post);
    return answer.empty() ? failure : answer;
  }

  const TemporaryDirectory directory;
  const net::TestCertificate own{"IP:127.0.0.1"};
  const net::TestCertificate other{"IP:127.0.0.1,DNS:other.test"};
  TlsFiles files = {Save("cert.pem", own.cert), Save("key.pem", own.key)};
  std::atomic<bool> was_abandoned = false;
  std::optional<TlsCredentials> credentials;
  std::optional<HttpServer> server;
};

TEST_F(TlsTest, CarriesBodiesOfAnySizeOverOneConnection) {
  Serve();
  for (const net::TlsVersion version : {net::TlsVersion::k12, net::TlsVersion::k13}) {
    HttpClient client(url(), {.tls = {.ca = {own.cert}, .min_version = version, .max_version = version}});
    for (const size_t bytes : {0, 1, 8100, 8193, 5'000'000}) {
      std::string body(bytes, ' ');
      for (size_t i = 0; i < bytes; i += 97) body[i] = static_cast<char>(i);
      EXPECT_TRUE(client.Post("/", body).body == body + body) << bytes;
    }
  }
  EXPECT_THAT(Greet({.ca = {other.cert}}), HasSubstr("certificate"));
  EXPECT_EQ(Shown(HttpClient(server->address().ToString()).Post("/", "hi")),
            "426 this server speaks only https://\r\n");
}

TEST_F(TlsTest, AsksForAClientsCertificateIfItHasAuthorities) {
  files.client_authorities = Save("clients.pem", other.cert);
  Serve();
  EXPECT_EQ(Greet({.ca = {own.cert}, .cert = {other.cert}, .key = {other.key}}), "hihi");
  EXPECT_THAT(Greet({.ca = {own.cert}}), HasSubstr("certificate required"));
  EXPECT_THAT(Greet({.ca = {own.cert}, .cert = {own.cert}, .key = {own.key}}), HasSubstr("unknown ca"));
}

TEST_F(TlsTest, TakesARenewedCertificateOnceItsKeyIsThere) {
  Serve();
  HttpClient lasting(url(), {.tls = {.ca = {own.cert}}});
  EXPECT_EQ(lasting.Post("/", "a").body, "aa");
  Save("cert.pem", other.cert);
  EXPECT_EQ(Greet({.ca = {own.cert}}), "hihi");
  Save("key.pem", other.key);
  EXPECT_EQ(Greet({.ca = {other.cert}}), "hihi");
  EXPECT_EQ(lasting.Post("/", "b").body, "bb");
}

TEST_F(TlsTest, NamesTheFileThatWillNotDo) {
  const auto failure = [&](std::string_view cert, std::string_view key) {
    return ErrorOf(ErrorKind::kBadInput, [&] { TlsCredentials({Save("cert.pem", cert), Save("key.pem", key)}); });
  };
  EXPECT_THAT(failure(own.key, own.cert), HasSubstr("cert.pem holds no certificate"));
  EXPECT_THAT(failure("", own.key), HasSubstr("cert.pem holds no certificate"));
  EXPECT_THAT(failure(own.cert + other.cert.substr(0, 200), own.key), HasSubstr("cert.pem holds a damaged"));
  EXPECT_THAT(failure(own.cert, own.cert), HasSubstr("key.pem holds no private key"));
  EXPECT_THAT(failure(own.cert, other.key), HasSubstr("key.pem is not the key"));
  const std::string both = "\xEF\xBB\xBF" + absl::StrReplaceAll(own.cert + other.cert + own.key, {{"\n", "\r\n"}});
  EXPECT_EQ(failure(both, both), "no error");
}

TEST_F(TlsTest, AStalledHandshakeEndsAndHoldsUpNobody) {
  Serve({.silence_ms_max = 100});
  const Socket stalled = Socket::Connect(server->address());
  stalled.SetTimeout(kMinuteMs);
  stalled.Send("\x16\x03\x01\x02");
  std::array<char, 16> answer = {};
  EXPECT_EQ(stalled.Receive(answer), 0U);

  server.reset();
  Serve();
  const Socket silent = Socket::Connect(server->address());
  EXPECT_EQ(Greet({.ca = {own.cert}}), "hihi");
}

TEST_F(TlsTest, NoticesAClientThatLeaves) {
  Serve();
  net::HttpLoop().Fetch({.url = url() + "/wait",
                         .options = std::make_shared<net::HttpOptions>(net::HttpOptions{.tls = {.ca = {own.cert}}}),
                         .timeout_ms = kSecondMs});
  EXPECT_TRUE(net::Await([&] { return was_abandoned.load(); }));
}

}  // namespace
}  // namespace kiln::server
