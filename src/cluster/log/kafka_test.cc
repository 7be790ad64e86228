#include <absl/cleanup/cleanup.h>
#include <absl/strings/match.h>
#include <fmt/format.h>
#include <gmock/gmock.h>
#include <librdkafka/rdkafka.h>
#include <librdkafka/rdkafka_mock.h>

#include <atomic>
#include <csignal>
#include <future>
#include <set>

#include "base/expect_error.h"
#include "cluster/log/bulletin.h"
#include "cluster/log/group_member.h"
#include "cluster/log/kafka_log.h"
#include "cluster/log/mock_broker.h"
#include "kafka_broker.h"

namespace kiln::cluster {
namespace {

using end_to_end::KafkaBroker;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr uint32_t kTestPartitions = 6;
constexpr int64_t kShortSessionMs = 2000;
constexpr int64_t kLongSessionMs = 10 * kMinuteMs;  // No test waits so long.
constexpr int kTestDuties = 40;
constexpr int16_t kProduceRequest = 0;

// A member, with what its callbacks have told it. It serves whatever it gains.
class TestNode {
 public:
  // The first letter of its id is its replica set.
  TestNode(const KafkaCluster& cluster, const std::string& id, int64_t session_ms)
      : membership_(
            JoinCluster(cluster, {.self = {id, id.substr(0, 1), "http://" + id, {"rule_of_" + id}, "print"},
                                  .session_ms = session_ms,
                                  .on_gained = [this](uint32_t partition) { Note(partition, /*is_gained=*/true); },
                                  .on_lost = [this](uint32_t partition) { Note(partition, /*is_gained=*/false); },
                                  .on_expelled = [this](const std::string& why) { expulsion.set_value(why); }})) {
    joined_.set_value();
  }

  Membership* operator->() const { return membership_.get(); }
  std::set<uint32_t> held() const {
    const std::lock_guard lock(mutex_);
    return held_;
  }

  std::atomic<int> losses = 0;
  std::promise<std::string> expulsion;
  std::mutex stall;  // Holds its callbacks up.

 private:
  void Note(uint32_t partition, bool is_gained) {
    has_joined_.wait();
    const std::scoped_lock lock(stall, mutex_);
    EXPECT_NE(held_.contains(partition), is_gained);
    if (is_gained) {
      held_.insert(partition);
      serving_->SetServing(partition, true);
    } else {
      held_.erase(partition);
      ++losses;
    }
  }

  mutable std::mutex mutex_;
  std::set<uint32_t> held_;
  std::promise<void> joined_;
  const std::shared_future<void> has_joined_ = joined_.get_future();
  const std::unique_ptr<Membership> membership_;
  Membership* const serving_ = membership_.get();
};
using TestNodes = std::vector<const TestNode*>;

// Whether each has an even share of its set's partitions, and all know who has what.
bool AreSettled(const TestNodes& nodes, const std::vector<std::string>& ids) {
  std::vector<std::set<std::string>> expected(kTestPartitions);
  for (size_t i = 0; i < nodes.size(); ++i) {
    const std::set<uint32_t> held = nodes[i]->held();
    const auto peers = std::ranges::count(ids, ids[i][0], [](const std::string& id) { return id[0]; });
    if (held.size() * peers != kTestPartitions) return false;
    for (const uint32_t partition : held) expected[partition].insert("http://" + ids[i]);
  }
  return std::ranges::all_of(nodes, [&](const TestNode* node) {
    std::vector<std::set<std::string>> known;
    for (const std::vector<Owner>& owners : (*node)->Owners()) {
      known.emplace_back();
      for (const Owner& owner : owners) known.back().insert(owner.url);
    }
    return known == expected;
  });
}

// A duty may move between two looks. It is held twice only if the first holder's term outlasts the second look.
int CountHeldDuties(const TestNodes& nodes) {
  int held = 0;
  for (int number = 0; number < kTestDuties; ++number) {
    const std::string duty = fmt::format("duty {}", number);
    const TestNode* holder = nullptr;
    std::optional<int64_t> term;
    for (const TestNode* node : nodes) {
      const std::optional<int64_t> other = (*node)->TermOf(duty);
      if (!other) continue;
      EXPECT_FALSE(holder != nullptr && (*holder)->TermOf(duty) == term) << duty << " is held twice";
      holder = node;
      term = other;
    }
    if (holder != nullptr) ++held;
  }
  return held;
}

bool Settles(const TestNodes& nodes, const std::vector<std::string>& ids) {
  return Eventually([&] { return CountHeldDuties(nodes) == kTestDuties && AreSettled(nodes, ids); });
}

std::vector<LogEntry> ReadUpTo(LogReader& reader, int64_t end) {
  std::vector<LogEntry> entries;
  EXPECT_TRUE(Eventually([&] {
    for (std::vector<LogEntry> read; reader.position() < end && !(read = reader.Read(500)).empty();) {
      std::ranges::move(read, std::back_inserter(entries));
    }
    return reader.position() >= end;
  }));
  return entries;
}

// The message of the kCorrupt that it comes to.
std::string GapOf(LogReader& reader) {
  std::string gap;
  Eventually([&] {
    gap = ErrorOf(ErrorKind::kCorrupt, [&] { EXPECT_THAT(reader.Read(100), testing::IsEmpty()); });
    return gap != "no error";
  });
  EXPECT_EQ(ErrorOf(ErrorKind::kCorrupt, [&] { reader.Read(0); }), gap);
  return gap;
}

void CheckAppendsAndReads(const KafkaCluster& cluster) {
  const std::unique_ptr<Log> log = OpenKafkaLog(cluster);
  const std::unique_ptr<Log> other = OpenKafkaLog(cluster);
  EXPECT_EQ(log->id(), other->id());
  EXPECT_EQ(log->retention_ms(), cluster.retention_ms);
  const std::string longest(log->message_bytes_max(), 'x');
  EXPECT_THAT(log->Append({{{1, "a"}, {2, longest}, {1, "b"}, {2, longest}}}), ElementsAre(0, 0, 1, 1));
  EXPECT_THAT(other->EndOffsets({}), ElementsAre(0, 2, 2, 0, 0, 0));
  EXPECT_THAT(ErrorOf(ErrorKind::kLimitExceeded, [&] { log->Append({{{0, longest + 'x'}}}); }), HasSubstr("too long"));

  const std::unique_ptr<LogReader> first = other->Read(1, 0);
  const std::unique_ptr<LogReader> second = other->Read(1, 1);
  const std::vector<LogEntry> entries = ReadUpTo(*first, 2);
  ASSERT_EQ(entries.size(), 2);
  EXPECT_EQ(entries[0].bytes + entries[1].bytes, "ab");
  EXPECT_EQ(first->known_end(), 2);
  EXPECT_GT(entries[1].time_ms, Env::System().NowMs() - kHourMs);
  EXPECT_EQ(ReadUpTo(*second, 2).at(0).time_ms, entries[1].time_ms);
  EXPECT_TRUE(ReadUpTo(*other->Read(2, 1), 2).at(0).bytes == longest);
  EXPECT_THAT(GapOf(*other->Read(1, 3)), HasSubstr("no longer has offset 3"));
}

void CheckUnfitTopics(KafkaCluster cluster) {
  const auto error = [&] { return ErrorOf(ErrorKind::kBadInput, [&] { OpenKafkaLog(cluster); }); };
  ++cluster.partitions;
  EXPECT_THAT(error(), HasSubstr("kiln.log has 6 partitions, not 7"));
  cluster.partitions = 0;
  KafkaAdmin admin(cluster);
  for (const auto& [name, value] : TopicSettings{{"cleanup.policy", "compact"},
                                                 {"max.message.bytes", "1000"},
                                                 {"retention.bytes", "1000000"},
                                                 {"retention.ms", "1000"},
                                                 {"unclean.leader.election.enable", "true"}}) {
    cluster.name = name;
    admin.Create(cluster.LogTopic(), {.partitions = 1, .replicas = 1}, {{name, value}}, {});
    EXPECT_THAT(error(), HasSubstr(fmt::format("has {}={}", name, value)));
  }
}

void CheckValues(const TestNode& writer, const TestNode& reader) {
  EXPECT_EQ(reader->Get("key", {}), std::nullopt);
  for (const char* value : {"one", "two"}) {
    writer->Put("key", value);
    EXPECT_EQ(reader->Get("key", {}), value);
  }
  writer->Put("key", "");
  EXPECT_EQ(reader->Get("key", {}), std::nullopt);
}

// No session ends here, so all that moves is handed over.
void CheckHandOvers(KafkaCluster cluster) {
  cluster.name = "long";
  const TestNode a1(cluster, "a1", kLongSessionMs);
  const TestNode b1(cluster, "b1", kLongSessionMs);
  ASSERT_TRUE(Settles({&a1, &b1}, {"a1", "b1"}));
  EXPECT_TRUE(Eventually([&] { return a1->trouble().empty(); }));
  const int64_t first_epoch = b1->Owners()[0][0].epoch;
  std::optional<TestNode> a2(std::in_place, cluster, "a2", kLongSessionMs);
  ASSERT_TRUE(Settles({&a1, &*a2, &b1}, {"a1", "a2", "b1"}));
  EXPECT_EQ(a1.losses, kTestPartitions / 2);
  const std::set<uint32_t> moved = a2->held();
  EXPECT_GT(b1->Owners()[*moved.begin()][0].epoch, first_epoch);
  CheckValues(a1, b1);

  a2.reset();
  ASSERT_TRUE(Eventually([&] { return b1->Nodes().at(1).state == NodeStatus::State::kStopped; }));
  EXPECT_EQ(b1->Owners()[*moved.begin()].size(), 1);
  a2.emplace(cluster, "a2", kLongSessionMs);
  ASSERT_TRUE(Settles({&a1, &*a2, &b1}, {"a1", "a2", "b1"}));
  EXPECT_EQ(a2->held(), moved);
  EXPECT_EQ(a1.losses, kTestPartitions / 2);

  (*a2)->Leave();
  ASSERT_TRUE(Settles({&a1, &b1}, {"a1", "b1"}));
  EXPECT_EQ(CountHeldDuties({&*a2}), 0);
  EXPECT_THAT(b1->LiveRuleNames(), ElementsAre("rule_of_a1", "rule_of_a2", "rule_of_b1"));
  EXPECT_EQ(b1.losses, 0);
}

// What a node that was frozen with a claim on its way would leave behind.
void CheckStaleClaimIsOutbid(const KafkaCluster& cluster, const TestNode& owner) {
  const uint32_t partition = *owner.held().begin();
  Bulletin stale(cluster, {"a9"}, 0, {}, [] {});
  stale.AwaitEnd({});
  const int64_t epoch = stale.WithReading([](const auto& reading) { return reading.position + 1; });
  const Announcement claim = {.facts = {"a9", "a"}, .session_ms = kLongSessionMs, .epochs = {{partition, epoch}}};
  stale.Post(kNodeKey, "a9", EncodeAnnouncement(claim), {});
  EXPECT_TRUE(Eventually([&] {
    const std::vector<Owner> owners = owner->Owners()[partition];
    return !owners.empty() && owners[0].node != "a9" && owners[0].epoch > epoch;
  }));
  stale.Post(kNodeKey, "a9", "", {});
}

// Appends from several threads while the broker is killed and started again.
void CheckRestartUnderAppends(KafkaBroker& broker, const KafkaCluster& cluster, const std::function<void()>& crash) {
  const std::unique_ptr<Log> log = OpenKafkaLog(cluster);
  const std::unique_ptr<Log> other = OpenKafkaLog(cluster);
  constexpr uint32_t kPartition = 4;
  const std::unique_ptr<LogReader> reader = other->Read(kPartition, 0);
  std::atomic<bool> is_done = false;
  std::atomic<int> appended = 0;
  const auto append_once = [&](char writer) {
    std::vector<std::string> acknowledged;
    for (; !is_done; ++appended) {
      log->AppendOnce({{{kPartition, acknowledged.emplace_back(fmt::format("{} {}", writer, acknowledged.size()))}}});
    }
    return acknowledged;
  };
  std::array writers = {std::async(std::launch::async, append_once, 'a'),
                        std::async(std::launch::async, append_once, 'b')};
  std::future locator = std::async(std::launch::async, [&] {
    std::vector<int64_t> offsets;
    for (; !is_done; ++appended) {
      offsets.push_back(log->Append({{{kPartition, fmt::format("c {}", offsets.size())}}}).at(0));
      EXPECT_GT(other->EndOffsets({})[kPartition], offsets.back());
    }
    return offsets;
  });
  {
    const absl::Cleanup stop = [&] { is_done = true; };
    ReadUpTo(*log->Read(kPartition, 0), 100);
    crash();
    broker.CrashAndRestart();
    EXPECT_TRUE(Eventually([&, enough = appended + 100] { return appended >= enough; }));
  }
  const std::array expected = {writers[0].get(), writers[1].get()};
  const std::vector<int64_t> offsets = locator.get();
  const std::vector<LogEntry> entries = ReadUpTo(*reader, other->EndOffsets({})[kPartition]);
  std::map<char, std::vector<std::string>> found;
  for (const LogEntry& entry : entries) found[entry.bytes[0]].push_back(entry.bytes);
  EXPECT_EQ(found['a'], expected[0]);
  EXPECT_EQ(found['b'], expected[1]);
  for (size_t i = 0; i < offsets.size(); ++i) EXPECT_EQ(entries.at(offsets[i]).bytes, fmt::format("c {}", i));
}

void CheckSessions(KafkaBroker& broker, const KafkaCluster& cluster) {
  TestNode a1(cluster, "a1", kShortSessionMs);
  ASSERT_TRUE(Settles({&a1}, {"a1"}));
  std::optional<TestNode> a2;
  {
    const std::lock_guard stalled(a1.stall);
    a2.emplace(cluster, "a2", kShortSessionMs);
    ASSERT_TRUE(Eventually([&] { return a2->held().size() == kTestPartitions / 2; }));
  }
  ASSERT_TRUE(Settles({&a1, &*a2}, {"a1", "a2"}));
  CheckStaleClaimIsOutbid(cluster, a1);

  CheckRestartUnderAppends(broker, cluster, [&] {
    broker.Signal(SIGSTOP);
    std::this_thread::sleep_for(std::chrono::milliseconds(kShortSessionMs));
    EXPECT_EQ(CountHeldDuties({&a1, &*a2}), 0);
    EXPECT_THAT(a1->trouble(), HasSubstr("has not confirmed"));
    EXPECT_EQ(a1.held().size() + a2->held().size(), kTestPartitions);
  });
  ASSERT_TRUE(Settles({&a1, &*a2}, {"a1", "a2"}));
  a2.reset();
  ASSERT_TRUE(Settles({&a1}, {"a1"}));

  // As an older process would that has thawed.
  const int losses = a1.losses;
  {
    GroupMember usurper(cluster, {"kiln.set.a", "a1", kShortSessionMs, [] {}});
    usurper.Start();
    ASSERT_TRUE(Eventually([&] { return !usurper.partitions().empty(); }));
    ASSERT_TRUE(Eventually([&] { return absl::StrContains(usurper.trouble(), "fenced"); }));
  }
  ASSERT_TRUE(Eventually([&] { return a1->trouble().empty(); }));
  ASSERT_TRUE(Settles({&a1}, {"a1"}));
  EXPECT_EQ(a1.losses, losses);

  // As a younger one would that had found a1 frozen.
  Bulletin(cluster, {"a1"}, 1, {}, [] {
  }).Post(kNodeKey, "a1", EncodeAnnouncement({.facts = {"a1", "a", "http://younger"}, .process = 1}), {});
  std::future<std::string> expulsion = a1.expulsion.get_future();
  ASSERT_EQ(expulsion.wait_for(std::chrono::minutes(2)), std::future_status::ready);
  EXPECT_THAT(expulsion.get(), HasSubstr("the process at http://younger has taken the node id a1"));
  EXPECT_THAT(a1.held(), testing::IsEmpty());
  EXPECT_EQ(CountHeldDuties({&a1}), 0);
}

void CheckGaps(KafkaBroker& broker, const KafkaCluster& cluster) {
  const std::unique_ptr<Log> log = OpenKafkaLog(cluster);
  broker.DeleteBefore(cluster.LogTopic(), 1, 1);
  EXPECT_THAT(GapOf(*log->Read(1, 0)), HasSubstr("partition 1 of the Kafka topic kiln.log no longer has offset 0"));
  EXPECT_EQ(ReadUpTo(*log->Read(1, 1), 2).at(0).bytes, "b");

  // At offset 0, the new topic's first entry is just what this reader waits for.
  const std::unique_ptr<LogReader> reader = log->Read(0, 0);
  broker.DeleteTopic(cluster.LogTopic());
  std::unique_ptr<Log> renewed;
  ASSERT_TRUE(Eventually([&] { return (renewed = OpenKafkaLog(cluster))->id() != log->id(); }));
  renewed->Append({{{0, "new"}}});
  EXPECT_THAT(GapOf(*reader), HasSubstr("made anew"));
  EXPECT_THAT(ErrorOf(ErrorKind::kCorrupt, [&] { log->EndOffsets({}); }), HasSubstr("made anew"));
  EXPECT_THAT(ErrorOf(ErrorKind::kCorrupt, [&] { log->Append({{{0, "old"}}}); }), HasSubstr("made anew"));
}

TEST(ClusterOnKafka, KeepsItsLogAndItsMembers) {
  KILN_NEEDS_PEERS("kafka");
  KafkaBroker broker;
  const KafkaCluster cluster = {.brokers = broker.address(),
                                .partitions = kTestPartitions,
                                .retention_ms = kHourMs,
                                .patience_ms = 2 * kMinuteMs};
  KafkaCluster secure = cluster;
  secure.brokers = broker.secure_address();
  secure.settings = stream::ParseKafkaSettings(
      fmt::format("security.protocol=SASL_SSL,sasl.mechanism=PLAIN,sasl.username=kiln,sasl.password={},"
                  "ssl.ca.location={},acks=0,group.id=other",
                  KafkaBroker::kPassword, broker.CertificateFile()),
      "the test");
  CheckAppendsAndReads(secure);
  CheckUnfitTopics(cluster);
  CheckHandOvers(cluster);
  CheckSessions(broker, cluster);
  CheckGaps(broker, cluster);
}

TEST(ClusterOnKafka, RunsOnTheMockBroker) {
  const MockBroker broker(kTestPartitions);
  CheckAppendsAndReads(broker.cluster());
  const TestNode a1(broker.cluster(), "a1", 4 * kSecondMs);
  const TestNode a2(broker.cluster(), "a2", 4 * kSecondMs);
  ASSERT_TRUE(Settles({&a1, &a2}, {"a1", "a2"}));
  CheckValues(a1, a2);
  EXPECT_THAT(ErrorOf(ErrorKind::kBadInput, [&] { TestNode(broker.cluster(), "a1", 4 * kSecondMs); }),
              HasSubstr("the node id a1 is in use by the process at http://a1"));
}

TEST(ClusterOnKafka, FollowsANewLeaderAndOutlivesItsProducer) {
  constexpr int16_t kListOffsetsRequest = 2;
  const MockBroker broker(2);
  const std::unique_ptr<Log> log = OpenKafkaLog(broker.cluster());
  const std::unique_ptr<Log> other = OpenKafkaLog(broker.cluster());
  const std::unique_ptr<LogReader> reader = other->Read(1, 0);
  ASSERT_EQ(rd_kafka_mock_broker_add(broker.handle(), 2), RD_KAFKA_RESP_ERR_NO_ERROR);
  for (int32_t offset = 0; offset < 4; ++offset) {
    rd_kafka_mock_partition_set_leader(broker.handle(), "kiln.log", 1, 2 - offset % 2);
    EXPECT_THAT(log->Append({{{1, std::to_string(offset)}}}), ElementsAre(offset));
    rd_kafka_mock_push_request_errors(broker.handle(), kListOffsetsRequest, 2, RD_KAFKA_RESP_ERR_OFFSET_NOT_AVAILABLE,
                                      RD_KAFKA_RESP_ERR_OFFSET_NOT_AVAILABLE);
    EXPECT_THAT(other->EndOffsets({}), ElementsAre(0, offset + 1));
    EXPECT_EQ(ReadUpTo(*reader, offset + 1).at(0).bytes, std::to_string(offset));
  }

  rd_kafka_mock_push_request_errors(broker.handle(), kProduceRequest, 1,
                                    RD_KAFKA_RESP_ERR_OUT_OF_ORDER_SEQUENCE_NUMBER);
  const auto append = [&] { return ErrorOf(ErrorKind::kUnavailable, [&] { log->Append({{{1, "4"}}}); }); };
  EXPECT_THAT(append(), HasSubstr("has not confirmed a write to kiln.log"));
  EXPECT_TRUE(Eventually([&] { return append() == "no error"; }));
  EXPECT_THAT(other->EndOffsets({}), ElementsAre(0, 5));
}

// The mock keeps nothing of a request that it answers so, and therefore holds only what was sent again.
TEST(ClusterOnKafka, TakesAConfirmationWithoutAnOffset) {
  const MockBroker broker(3);
  const std::unique_ptr<Log> log = OpenKafkaLog(broker.cluster());
  const auto withhold_offsets = [&](int times) {
    const std::vector errors(times, RD_KAFKA_RESP_ERR_DUPLICATE_SEQUENCE_NUMBER);
    rd_kafka_mock_push_request_errors_array(broker.handle(), kProduceRequest, errors.size(), errors.data());
  };
  withhold_offsets(1);
  log->AppendOnce({{{0, "a"}}});
  withhold_offsets(2);
  EXPECT_THAT(log->Append({{{1, "b"}}}), ElementsAre(0));
  withhold_offsets(4);
  EXPECT_THAT(ErrorOf(ErrorKind::kUnavailable, [&] { log->Append({{{2, "c"}}}); }), HasSubstr("does not say where"));
  EXPECT_THAT(log->EndOffsets({}), ElementsAre(0, 1, 0));
}

TEST(ClusterOnKafka, LeavesDutiesToAPredecessorThatMayBeFrozen) {
  const MockBroker broker(kTestPartitions);
  const Announcement frozen = {.facts = {"a1", "a"}, .process = 1, .session_ms = kLongSessionMs};
  Bulletin(broker.cluster(), frozen.facts, 1, {}, [] {}).Post(kNodeKey, "a1", EncodeAnnouncement(frozen), {});
  const TestNode a1(broker.cluster(), "a1", kLongSessionMs);
  ASSERT_TRUE(Eventually([&] { return AreSettled({&a1}, {"a1"}) && a1->trouble().empty(); }));
  EXPECT_EQ(CountHeldDuties({&a1}), 0);
}

TEST(ClusterOnKafka, SaysWhatIsWrongAtTheStart) {
  const auto error = [](ErrorKind kind, const KafkaCluster& cluster, const NodeFacts& self) {
    return ErrorOf(kind, [&] { JoinCluster(cluster, {.self = self}, Interrupt(0, [] { return true; })); });
  };
  const std::string nobody = end_to_end::FreeAddress();
  EXPECT_THAT(error(ErrorKind::kBadInput, {nobody}, {"a b", "a"}), HasSubstr("a node's id must have"));
  EXPECT_THAT(error(ErrorKind::kBadInput, {.brokers = nobody, .name = "a/b"}, {"a", "a"}), HasSubstr("no Kafka topic"));
  EXPECT_THAT(error(ErrorKind::kBadInput, {nobody, {{"no.such", "1", "line 3"}}}, {"a", "a"}), HasSubstr("line 3"));
  EXPECT_THAT(error(ErrorKind::kCanceled, {nobody}, {"a", "a"}), HasSubstr("canceled"));
  EXPECT_THAT(ErrorOf(ErrorKind::kUnavailable, [&] { OpenKafkaLog({.brokers = nobody, .patience_ms = 1}); }),
              HasSubstr(nobody));
}

}  // namespace
}  // namespace kiln::cluster
