#include <absl/strings/match.h>
#include <fmt/format.h>
#include <gmock/gmock.h>
#include <librdkafka/rdkafka.h>
#include <librdkafka/rdkafka_mock.h>
#include <sys/resource.h>

#include <csignal>

#include "agent/destination.h"
#include "cluster/log/mock_broker.h"
#include "gpu/test_nvml.h"
#include "kafka_broker.h"
#include "scenarios.h"
#include "stream/kafka_partition.h"

namespace kiln::end_to_end {
namespace {

// The events `first` to `end`, each 100 ms after the one before, and dealt to the partitions in turn.
void SendNumbered(KafkaBroker& broker, const std::string& topic, int first, int end, int partitions = 1) {
  for (int i = first; i < end; ++i) {
    broker.Send(topic, i % partitions, {.body = R"({"v":1})", .time_ms = kStreamStartMs + i * 100});
  }
  broker.Flush();
}

void CheckPasswords(KafkaBroker& broker) {
  broker.CreateTopic("guarded", 1);
  SendNumbered(broker, "guarded", 0, 3);
  const TemporaryDirectory directory;
  const std::string file =
      WriteFile(directory.path() / "kafka.properties",
                fmt::format("security.protocol=SASL_SSL\nsasl.mechanism=PLAIN\nsasl.username=kiln\n"
                            "sasl.password={}\nssl.ca.location={}\ngroup.id=guarded\n",
                            KafkaBroker::kPassword, broker.CertificateFile()));
  const Words flags = {"--kafka", broker.secure_address(), "--topic", "guarded", "--kafka-settings-file", file};
  Consuming refused(flags, {"--kafka-setting", "sasl.password=s3cret-wrong,debug=conf,security"});
  Consuming admitted(flags, {});
  EXPECT_TRUE(Eventually([&] { return absl::StrContains(refused.Log(), "Invalid username or password"); }));
  EXPECT_TRUE(Eventually([&] { return admitted.Value("v[2h]") == 3; })) << admitted.Log();
  for (Consuming* kiln : {&refused, &admitted}) {
    EXPECT_THAT(kiln->Log() + kiln->server().client().Get("/api/v1/status/flags").body,
                ::testing::Not(::testing::HasSubstr("s3cret")));
  }
}

void CheckTopicsThatComeAndGo(KafkaBroker& broker) {
  const TemporaryDirectory directory;
  const std::string rules =
      WriteFile(directory.path() / "windows.yml", "- {name: w, match: v, bin: 10s, window: 1h}\n");
  Consuming kiln(broker.Flags(), {"--topic", "fickle", "--live-windows", rules});
  const auto has_counted = [&](int events) {
    return Eventually([&] { return kiln.Value("v[2h]") == events && kiln.Value("w_count[2h]") == events; });
  };
  ASSERT_TRUE(Eventually([&] { return absl::StrContains(kiln.Log(), "fickle"); })) << kiln.Log();
  broker.CreateTopic("fickle", 1);
  SendNumbered(broker, "fickle", 0, 10);
  ASSERT_TRUE(has_counted(10)) << kiln.Log();
  EXPECT_TRUE(Eventually([&] { return broker.Committed("fickle", 0) == 10; }));

  kiln.Restart([&] {
    SendNumbered(broker, "fickle", 10, 20);
    broker.DeleteBefore("fickle", 0, 15);
  });
  ASSERT_TRUE(has_counted(15)) << kiln.Log();
  EXPECT_EQ(kiln.Metric("kiln_stream_gaps_total"), 1) << kiln.Log();

  // The new topic has fewer messages than the offset that was reached, and then more.
  int events = 15;
  for (const int more : {5, 50}) {
    kiln.server().process().Signal(SIGSTOP);
    broker.DeleteTopic("fickle");
    broker.CreateTopic("fickle", 1);
    SendNumbered(broker, "fickle", 100 + events, 100 + events + more);
    kiln.server().process().Signal(SIGCONT);
    ASSERT_TRUE(has_counted(events += more)) << kiln.Value("v[2h]") << " " << kiln.Value("w_count[2h]") << kiln.Log();
  }
}

void CheckRebalances(KafkaBroker& broker, const std::string& strategy) {
  constexpr int kPartitions = 4;
  broker.CreateTopic(strategy, kPartitions);
  const Words flags = {"--kafka",         broker.address(),
                       "--topic",         strategy,
                       "--group",         strategy,
                       "--kafka-setting", "heartbeat.interval.ms=100,partition.assignment.strategy=" + strategy};
  int sent = 0;
  const auto send_until = [&](const std::function<bool()>& condition) {
    return Eventually([&] {
      SendNumbered(broker, strategy, sent, sent + kPartitions, kPartitions);
      sent += kPartitions;
      return condition();
    });
  };
  Consuming first(flags, {"--stream-batch-wait", "200ms"});
  ASSERT_TRUE(send_until([&] { return first.Value("v[2h]") > 0; })) << first.Log();
  Consuming second(flags, {});
  ASSERT_TRUE(send_until([&] { return second.Value("v[2h]") > 0; })) << second.Log();
  EXPECT_TRUE(Eventually([&] { return first.Value("v[2h]") + second.Value("v[2h]") >= sent; }));
  const double share = second.Value("v[2h]");
  EXPECT_EQ(second.server().Stop(SIGTERM), 0);
  SendNumbered(broker, strategy, sent, sent + kPartitions, kPartitions);
  EXPECT_TRUE(Eventually([&] { return first.Value("v[2h]") + share >= sent + kPartitions; })) << first.Log();
  EXPECT_EQ(first.Value("v[2h]") + share, sent + kPartitions) << first.Log();
}

// A limit on the size of files makes the store refuse.
void CheckLagWhilePaused(KafkaBroker& broker) {
  broker.CreateTopic("paused", 1);
  Consuming kiln(broker.Flags(), {"--topic", "paused", "--group", "paused"});
  SendNumbered(broker, "paused", 0, 5);
  ASSERT_TRUE(Eventually([&] { return kiln.Value("v[2h]") == 5; })) << kiln.Log();
  const pid_t pid = kiln.server().process().pid();
  rlimit usual = {};
  ASSERT_EQ(prlimit(pid, RLIMIT_FSIZE, nullptr, &usual), 0);
  const rlimit none = {0, usual.rlim_max};
  ASSERT_EQ(prlimit(pid, RLIMIT_FSIZE, &none, nullptr), 0);
  SendNumbered(broker, "paused", 5, 105);
  EXPECT_TRUE(Eventually(
      [&] { return kiln.Metric("kiln_stream_paused") == 1 && kiln.Metric("kiln_stream_lag_messages") == 100; }));
  ASSERT_EQ(prlimit(pid, RLIMIT_FSIZE, &usual, nullptr), 0);
  EXPECT_TRUE(Eventually([&] { return kiln.Value("v[2h]") == 105 && kiln.Metric("kiln_stream_lag_messages") == 0; }))
      << kiln.Log();
}

// A namesake does at will what a client does to itself now and then, when a broker returns after its session has ended.
void CheckBeingFenced(KafkaBroker& broker) {
  broker.CreateTopic("fenced", 1);
  const Words flags = {
      "--kafka", broker.address(), "--topic",         "fenced",
      "--group", "fenced",         "--kafka-setting", "group.instance.id=one,heartbeat.interval.ms=100"};
  Consuming kiln(flags, {});
  SendNumbered(broker, "fenced", 0, 5);
  ASSERT_TRUE(Eventually([&] { return kiln.Value("v[2h]") == 5; })) << kiln.Log();
  {
    const Consuming namesake(flags, {});
    ASSERT_TRUE(Eventually([&] { return absl::StrContains(kiln.Log(), "fenced by"); })) << kiln.Log();
  }
  SendNumbered(broker, "fenced", 5, 10);
  EXPECT_TRUE(Eventually([&] { return kiln.Value("v[2h]") == 10; })) << kiln.Log();
  EXPECT_THAT(kiln.Log(), ::testing::HasSubstr("joining the group again"));
}

// The first agent finds no broker at its port, so all that it reads is spooled for the second.
void CheckAgent(KafkaBroker& broker) {
  broker.CreateTopic("gpus", 2);
  const gpu::FakeNvml fake(8);
  const TemporaryDirectory spool;
  const auto agent_of = [&](const std::string& address) {
    return Server({"agent", "--kafka", address, "--topic", "gpus", "--interval", "100ms", "--spool", spool.path()},
                  {.environment = fake.Environment()});
  };
  Server cut_off = agent_of(FreeAddress());
  ASSERT_TRUE(Eventually([&] { return std::filesystem::exists(spool.path() / "0000000001.request"); }));
  EXPECT_EQ(cut_off.Stop(SIGTERM), 0);

  fake.Set("* power 500000");
  Server agent = agent_of(broker.address());
  Consuming kiln(broker.Flags(), {"--topic", "gpus", "--group", "gpus"});
  const std::string query = "max_over_time(DCGM_FI_DEV_POWER_USAGE[1h]) - min_over_time(DCGM_FI_DEV_POWER_USAGE[1h])";
  EXPECT_TRUE(Eventually([&] {
    return Query(kiln.server().client(), query + " == 420", Env::System().NowMs()).size() == 8;
  })) << agent.process().Errors();
  EXPECT_EQ(agent.Stop(SIGTERM), 0);
}

TEST(Kafka, IdempotentProducersOutliveAFatalError) {
  constexpr int16_t kProduceRequest = 0;
  const cluster::MockBroker broker(1);
  const std::string topic = broker.cluster().LogTopic();
  stream::KafkaOptions options = {.brokers = broker.cluster().brokers,
                                  .settings = {{"enable.idempotence", "true", "the test"}}};
  options.subscription.topics = {topic};
  options.subscription.dead_letter_topic = topic;
  const auto spoil_next = [&] {
    rd_kafka_mock_push_request_errors(broker.handle(), kProduceRequest, 1,
                                      RD_KAFKA_RESP_ERR_OUT_OF_ORDER_SEQUENCE_NUMBER);
  };

  const std::unique_ptr<agent::Destination> destination = agent::OpenKafkaDestination(options, "host");
  spoil_next();
  EXPECT_EQ(destination->Send("a", {}).outcome, agent::Destination::Outcome::kAway);
  EXPECT_EQ(destination->Send("a", {}).outcome, agent::Destination::Outcome::kTaken);

  const auto shared = std::make_shared<stream::Shared>();
  const std::unique_ptr<stream::DeadLetters> letters = stream::OpenKafkaDeadLetters(options, shared);
  spoil_next();
  for (const uint64_t taken : {0, 1}) {
    letters->Send({.body = "b"});
    ASSERT_TRUE(Eventually([&] { return letters->Await(std::chrono::seconds(1)); }));
    EXPECT_EQ(shared->metrics.dead_letters, taken);
  }
}

TEST(Kafka, WhatPassedForTheOldTopicsIsNotShownAgainInTheNew) {
  const cluster::MockBroker broker(1);
  const std::string topic = broker.cluster().LogTopic();
  stream::KafkaOptions options = {.brokers = broker.cluster().brokers};
  options.subscription.dead_letter_topic = topic;
  const auto shared = std::make_shared<stream::Shared>();
  const std::unique_ptr<stream::DeadLetters> producer = stream::OpenKafkaDeadLetters(options, shared);
  for (const char* body : {"a", "b", "c", "d", "e"}) producer->Send({.body = body});
  ASSERT_TRUE(Eventually([&] { return producer->Await(std::chrono::seconds(1)); }));

  const stream::KafkaClient client(RD_KAFKA_CONSUMER, options, shared);
  const stream::KafkaList start(rd_kafka_topic_partition_list_new(0));
  rd_kafka_topic_partition_list_add(start.get(), topic.c_str(), 0)->offset = RD_KAFKA_OFFSET_BEGINNING;
  stream::TopicFlow flow;
  std::optional<stream::KafkaPartition> partition(std::in_place, client.get(), *shared, flow, topic, 0);
  ASSERT_EQ(rd_kafka_assign(client.get(), start.get()), RD_KAFKA_RESP_ERR_NO_ERROR);
  const auto take = [&](std::string_view id) {
    const bool is_shown = Eventually([&] {
      if (partition->in_doubt_since()) partition->Identify("cluster", id, stream::Clock::now());
      return partition->Peek() != nullptr;
    });
    return is_shown ? partition->Take() : stream::Message();
  };
  EXPECT_EQ(take("old").body, "a");
  partition->Acknowledge(take("old"));
  EXPECT_TRUE(partition->Identify("cluster", "old", stream::Clock::now()));
  const stream::Message unconfirmed = take("old");
  EXPECT_EQ(unconfirmed.body, "c");

  EXPECT_TRUE(partition->Identify("cluster", "new", stream::Clock::now()));
  EXPECT_EQ(partition->Peek(), nullptr);
  partition->Acknowledge(unconfirmed);
  EXPECT_FALSE(partition->Identify("cluster", "new", stream::Clock::now()));
  partition.emplace(client.get(), *shared, flow, topic, 0);
  ASSERT_EQ(rd_kafka_seek_partitions(client.get(), start.get(), 0), nullptr);
  for (const char* body : {"a", "b", "d", "e"}) EXPECT_EQ(take("new").body, body);
}

// Two tests, since a broker is slow to start.
TEST(Kafka, LosesNothingAndDoublesNothing) {
  KILN_NEEDS_PEERS("kafka");
  KafkaBroker broker;
  CheckFormatsAndDeadLetters(broker);
  CheckCrashesOfKilnAndBroker(broker);
  CheckStopAfterCrashOfBroker(broker);
}

TEST(Kafka, CopesWithPasswordsRebalancesPausesAndChangingTopics) {
  KILN_NEEDS_PEERS("kafka");
  KafkaBroker broker;
  CheckPasswords(broker);
  CheckRebalances(broker, "range");
  CheckRebalances(broker, "cooperative-sticky");
  CheckBeingFenced(broker);
  CheckLagWhilePaused(broker);
  CheckTopicsThatComeAndGo(broker);
  CheckAgent(broker);
}

}  // namespace
}  // namespace kiln::end_to_end
