#include <gmock/gmock.h>

#include <csignal>

#include "scenarios.h"

namespace kiln::end_to_end {
namespace {

TEST(Streams, ServeStartsAndStopsWithoutItsBroker) {
  for (const Words& source : {Words{"--kafka", FreeAddress()}, Words{"--pulsar", "pulsar://" + FreeAddress()}}) {
    Consuming kiln(source, {"--topic", "t", "--dead-letter-topic", "dead"});
    EXPECT_TRUE(Eventually([&] { return kiln.Metric("kiln_stream_client_errors_total") > 0; }));
    EXPECT_THAT(kiln.Log(), ::testing::HasSubstr("onnection refused"));
    EXPECT_EQ(kiln.server().Stop(SIGTERM), 0) << kiln.Log();
  }
}

TEST(Streams, BadSettingsStopTheStartAndShowNoSecret) {
  const TemporaryDirectory directory;
  const std::string address = FreeAddress();
  const std::string file = WriteFile(directory.path() / "file", "# a comment\nsasl.password s3cret\n");
  const auto kafka = [&](const char* flag, const std::string& value) {
    return Words{"--kafka", address, "--topic", "t", flag, value};
  };
  const auto pulsar = [&](const char* flag, const std::string& value) {
    return Words{"--pulsar", "pulsar+ssl://" + address, "--topic", "t", flag, value};
  };
  const std::vector<std::pair<Words, std::string>> cases = {
      {{"--kafka", address}, "--kafka needs --topic"},
      {{"--topic", "t"}, "--topic needs --kafka or --pulsar"},
      {{"--kafka", "kiln:s3cret@" + address, "--topic", "t"}, "--kafka takes brokers"},
      {kafka("--pulsar", "pulsar://" + address), "cannot be given together"},
      {kafka("--topic", "^a.*"), "is no Kafka topic"},
      {kafka("--dead-letter-topic", "t"), "cannot be one of those that are read"},
      {kafka("--stream-batch-bytes", "1GiB"), "up to 16MiB"},
      {kafka("--kafka-settings-file", file), "file, line 2: expected name=value"},
      {kafka("--kafka-settings-file", file + "-not"), "file-not"},
      {kafka("--kafka-setting", "sasl.pasword=s3cret"), "sasl.pasword"},
      {kafka("--kafka-setting", "sasl.password=a,s3cret=b"), "item 2: librdkafka has no such setting"},
      {kafka("--kafka-setting", "security.protocol=tls"), "\"tls\""},
      {kafka("--kafka-setting", "security.protocol=ssl sasl.password=s3cret"), "security.protocol cannot"},
      {kafka("--kafka-setting", "sasl.jaas.config=Module password=s3cret;"), "JAAS"},
      {kafka("--kafka-setting", "enable.auto.commit=true"), "cannot be changed"},
      {kafka("--kafka-setting", "security.protocol=ssl,ssl.ca.location=" + file), "ssl.ca.location"},
      {{"--pulsar", "pulsar://kiln:s3cret@" + address, "--topic", "t"}, "without a user"},
      {{"--pulsar", address, "--topic", "t"}, "pulsar://HOST:PORT"},
      {{"--pulsar", "pulsar://", "--topic", "t"}, "pulsar://HOST:PORT"},
      {pulsar("--topic", "non-persistent://a/b/c"), "is no persistent Pulsar topic"},
      {pulsar("--dead-letter-topic", "public/default/t"), "cannot be one of those that are read"},
      {pulsar("--pulsar-token-file", "/dev/null"), "holds no token"},
      {pulsar("--pulsar-ca-file", file), "is not a PEM file"},
      {pulsar("--pulsar-key-file", file), "must be given together"},
  };
  for (auto [words, cause] : cases) {
    words.insert(words.begin(), {"serve", "--listen", "127.0.0.1:0", "--data", directory.path() / "data"});
    const Outcome outcome = RunKiln(words);
    EXPECT_EQ(outcome.status, 2) << outcome.errors;
    EXPECT_THAT(outcome.errors, ::testing::HasSubstr(cause));
    EXPECT_THAT(outcome.errors, ::testing::Not(::testing::HasSubstr("s3cret")));
  }
  EXPECT_FALSE(std::filesystem::exists(directory.path() / "data"));
}

}  // namespace
}  // namespace kiln::end_to_end
