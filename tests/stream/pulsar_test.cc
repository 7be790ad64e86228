#include <absl/strings/match.h>
#include <gmock/gmock.h>

#include <csignal>

#include "pulsar_broker.h"
#include "scenarios.h"

namespace kiln::end_to_end {
namespace {

void CheckTlsAndTokens(PulsarBroker& broker) {
  broker.Send("guarded", 0, {.body = R"({"v":1})", .time_ms = kStreamStartMs});
  broker.Flush();
  const TemporaryDirectory directory;
  const std::string token = WriteFile(directory.path() / "token", "s3cret.wrong.token\n");
  const Words flags = {"--pulsar",
                       "pulsar+ssl://" + broker.secure_address(),
                       "--topic",
                       "guarded",
                       "--pulsar-token-file",
                       token,
                       "--pulsar-cert-file",
                       broker.CertificateFile(),
                       "--pulsar-key-file",
                       broker.KeyFile()};
  {
    Consuming distrustful(flags, {});
    EXPECT_TRUE(Eventually([&] { return absl::StrContains(distrustful.Log(), "certificate verify failed"); }))
        << distrustful.Log();
  }
  Consuming kiln(flags, {"--pulsar-ca-file", broker.CertificateFile()});
  EXPECT_TRUE(Eventually([&] { return absl::StrContains(kiln.Log(), "check the token"); })) << kiln.Log();
  WriteFile(token, PulsarBroker::Token() + "\r\n");
  EXPECT_TRUE(Eventually([&] { return kiln.Value("v[2h]") == 1; })) << kiln.Log();
  EXPECT_THAT(kiln.Log(), ::testing::Not(::testing::HasSubstr("s3cret")));
}

void CheckFailover(PulsarBroker& broker) {
  broker.CreateTopic("shared", 2);
  const auto send = [&](int64_t time_ms) {
    for (const int partition : {0, 1})
      broker.Send("shared", partition, {.body = R"({"v":1})", .time_ms = time_ms + partition});
    broker.Flush();
  };
  Consuming first(broker.Flags(), {"--topic", "shared"});
  Consuming second(broker.Flags(), {"--topic", "shared"});
  const auto has_one_partition = [](Consuming& kiln) {
    return kiln.Metric(R"(kiln_stream_lag_messages{partition="0")") +
               kiln.Metric(R"(kiln_stream_lag_messages{partition="1")") ==
           -1;
  };
  ASSERT_TRUE(Eventually([&] { return has_one_partition(first) && has_one_partition(second); }))
      << first.Log() << second.Log();
  send(kStreamStartMs);
  ASSERT_TRUE(Eventually([&] { return first.Value("v[2h]") == 1 && second.Value("v[2h]") == 1; }));
  EXPECT_EQ(second.server().Stop(SIGTERM), 0);
  send(kStreamStartMs + 10);
  EXPECT_TRUE(Eventually([&] { return first.Value("v[2h]") == 3; })) << first.Log();
}

// One test, since a broker is slow to start.
TEST(Pulsar, LosesNothingAndDoublesNothing) {
  KILN_NEEDS_PEERS("pulsar");
  PulsarBroker broker;
  CheckFormatsAndDeadLetters(broker);
  CheckTlsAndTokens(broker);
  CheckFailover(broker);
  CheckCrashesOfKilnAndBroker(broker);
  CheckStopAfterCrashOfBroker(broker);
}

}  // namespace
}  // namespace kiln::end_to_end
