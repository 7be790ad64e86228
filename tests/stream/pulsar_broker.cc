#include "pulsar_broker.h"

#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <fmt/format.h>
#include <openssl/hmac.h>
#include <pulsar/ConsoleLoggerFactory.h>

#include <array>

#include "base/bytes.h"
#include "base/error.h"
#include "server/http_client.h"
#include "server/socket.h"

namespace kiln::end_to_end {
namespace {

constexpr std::string_view kTokenSecret = "thirty-two bytes, as HS256 needs";

constexpr std::string_view kPulsarProperties = R"(
clusterName=standalone
bindAddress=127.0.0.1
advertisedAddress=127.0.0.1
listeningInterface=lo
allowLoopback=true
brokerServicePort={}
webServicePort={}
brokerServicePortTls={}
tlsCertificateFilePath={}
tlsKeyFilePath={}
tlsTrustCertsFilePath={}
tlsRequireTrustedClientCertOnConnect=true
authenticationEnabled=true
authenticationProviders=org.apache.pulsar.broker.authentication.AuthenticationProviderToken
tokenSecretKey=data:;base64,{}
anonymousUserRole=anonymous
managedLedgerDefaultEnsembleSize=1
managedLedgerDefaultWriteQuorum=1
managedLedgerDefaultAckQuorum=1
brokerDeduplicationEnabled=true
brokerDeleteInactiveTopicsEnabled=false
activeConsumerFailoverDelayTimeMillis=0
defaultRetentionTimeInMinutes=-1
defaultRetentionSizeInMB=-1
defaultNumberOfNamespaceBundles=1
systemTopicEnabled=false
topicLevelPoliciesEnabled=false
loadBalancerEnabled=false
diskUsageThreshold=0.999
diskUsageWarnThreshold=0.999
journalPreAllocSizeMB=1
dbStorage_writeCacheMaxSizeMb=16
dbStorage_readAheadCacheMaxSizeMb=16
)";

void RequirePulsar(pulsar::Result result) {
  if (result != pulsar::ResultOk) throw Error(ErrorKind::kInternal, pulsar::strResult(result));
}

std::string PortOf(const std::string& address) { return address.substr(address.find(':') + 1); }

}  // namespace

PulsarBroker::PulsarBroker() {
  Save("standalone.conf",
       fmt::format(kPulsarProperties, PortOf(address_), PortOf(web_address_), PortOf(secure_address()),
                   CertificateFile(), KeyFile(), CertificateFile(), absl::Base64Escape(kTokenSecret)));
  PulsarBroker::CrashAndRestart();
  pulsar::ClientConfiguration configuration;
  configuration.setLogger(new pulsar::ConsoleLoggerFactory(pulsar::Logger::LEVEL_ERROR));
  configuration.setOperationTimeoutSeconds(120).setMaxBackoffIntervalMs(500);
  client_.emplace("pulsar://" + address_, configuration);
}

PulsarBroker::~PulsarBroker() { client_->shutdown(); }

std::string PulsarBroker::Token() {
  const std::string text =
      absl::WebSafeBase64Escape(R"({"alg":"HS256"})") + '.' + absl::WebSafeBase64Escape(R"({"sub":"kiln"})");
  std::array<unsigned char, 32> signature = {};
  HMAC(EVP_sha256(), kTokenSecret.data(), kTokenSecret.size(), reinterpret_cast<const unsigned char*>(text.data()),
       text.size(), signature.data(), nullptr);
  return text + '.' + absl::WebSafeBase64Escape(AsChars(std::span<unsigned char>(signature)));
}

void PulsarBroker::CrashAndRestart() {
  Launch(Java("pulsar", {"--add-opens=java.base/java.io=ALL-UNNAMED", "--add-opens=java.base/sun.net=ALL-UNNAMED",
                         "-Djava.io.tmpdir=" + PathOf(""), "org.apache.pulsar.PulsarStandaloneStarter", "--config",
                         PathOf("standalone.conf"), "--no-functions-worker", "--no-stream-storage",
                         "--advertised-address", "127.0.0.1", "--bookkeeper-port", std::to_string(bookie_port_),
                         "--metadata-dir", PathOf("metadata"), "--bookkeeper-dir", PathOf("bookie")}),
         [&] {
           return absl::StrContains(server::HttpClient(web_address_).Get("/admin/v2/namespaces/public").body,
                                    "default");
         });
}

// The broker makes a topic without partitions when it is first used.
void PulsarBroker::CreateTopic(const std::string& topic, int partitions) {
  if (partitions == 1) return;
  const std::string body = std::to_string(partitions);
  const server::Socket socket = server::Socket::Connect(*server::Address::Parse(web_address_));
  socket.Send(fmt::format("PUT /admin/v2/persistent/public/default/{}/partitions HTTP/1.0\r\n"
                          "Content-Type: application/json\r\nContent-Length: {}\r\n\r\n",
                          topic, body.size()),
              body);
  std::string answer(1024, ' ');
  answer.resize(socket.Receive(answer).value_or(0));
  if (!absl::StrContains(answer, " 204 ")) throw Error(ErrorKind::kInternal, answer);
  partitioned_.insert(topic);
}

std::string PulsarBroker::NameOf(const std::string& topic, int partition) const {
  return partitioned_.contains(topic) ? fmt::format("{}-partition-{}", topic, partition) : topic;
}

void PulsarBroker::Send(const std::string& topic, int partition, const stream::Message& message) {
  const std::string name = NameOf(topic, partition);
  const auto [producer, is_new] = producers_.try_emplace(name);
  if (is_new) {
    pulsar::ProducerConfiguration configuration;
    configuration.setSendTimeout(0).setMaxPendingMessages(0);
    RequirePulsar(client_->createProducer(name, configuration, producer->second));
  }
  pulsar::MessageBuilder builder;
  builder.setContent(message.body).setEventTimestamp(message.time_ms).setPartitionKey(message.key);
  for (const auto& [header, value] : message.headers) builder.setProperty(header, value);
  ++unconfirmed_;
  producer->second.sendAsync(builder.build(), [this](pulsar::Result result, const pulsar::MessageId& /*id*/) {
    if (result == pulsar::ResultOk) --unconfirmed_;
  });
}

void PulsarBroker::Flush() {
  KILN_CHECK(Eventually([&] { return unconfirmed_ == 0; }));
}

std::vector<stream::Message> PulsarBroker::Read(const std::string& topic, int partition) {
  pulsar::Reader reader;
  RequirePulsar(client_->createReader(NameOf(topic, partition), pulsar::MessageId::earliest(), {}, reader));
  std::vector<stream::Message> messages;
  for (bool has_more = false; RequirePulsar(reader.hasMessageAvailable(has_more)), has_more;) {
    pulsar::Message message;
    RequirePulsar(reader.readNext(message, 120'000));
    messages.push_back({.body = message.getDataAsString(),
                        .key = message.getPartitionKey(),
                        .headers = {message.getProperties().begin(), message.getProperties().end()},
                        .time_ms = static_cast<int64_t>(message.getEventTimestamp())});
  }
  reader.close();
  return messages;
}

}  // namespace kiln::end_to_end
