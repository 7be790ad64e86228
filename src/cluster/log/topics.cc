#include "cluster/log/topics.h"

#include <absl/strings/numbers.h>
#include <fmt/format.h>

#include <algorithm>
#include <thread>

#include "base/error.h"
#include "base/log.h"
#include "cluster/partitioning.h"

namespace kiln::cluster {
namespace {

constexpr int64_t kRetentionMsMin = 10 * kMinuteMs;
constexpr int64_t kForeverMs = 36'500 * kDayMs;
constexpr int64_t kUsualBatchBytes = 1'048'588;  // Kafka's.
constexpr int64_t kBatchBytesMin = 64 << 10;
constexpr int64_t kBatchBytesMax = 16 << 20;
constexpr size_t kReplicasMax = 3;

int64_t NumberIn(const TopicSettings& settings, const std::string& name, int64_t unknown) {
  const auto found = settings.find(name);
  int64_t number = 0;
  return found != settings.end() && absl::SimpleAtoi(found->second, &number) ? number : unknown;
}

[[noreturn]] void FailUnfit(std::string_view topic, std::string_view why) {
  throw Error(ErrorKind::kBadInput, fmt::format("the Kafka topic {} {}", topic, why));
}

void RequireSetting(std::string_view topic, const TopicSettings& settings, const std::string& name,
                    std::string_view wanted, std::string_view harm) {
  const auto found = settings.find(name);
  if (found == settings.end() || found->second == wanted) return;
  FailUnfit(topic, fmt::format("has {}={}, so {}; set it to {}", name, found->second, harm, wanted));
}

struct FoundTopic {
  TopicShape shape;
  TopicSettings settings;  // Empty if they are not known.
};

// Throws kUnavailable after it has created the topic, since the brokers take a moment to learn of it.
FoundTopic FindOrCreate(KafkaAdmin& admin, const std::string& topic, uint32_t partitions, TopicSettings settings,
                        const Interrupt& interrupt) {
  if (const std::optional<TopicShape> shape = admin.Describe(topic, interrupt)) {
    const std::optional<TopicSettings> found = admin.SettingsOf(topic, interrupt);
    if (!found) LogWarning(fmt::format("Kafka does not tell the settings of {}, so they are not checked", topic));
    return {*shape, found.value_or(TopicSettings())};
  }
  const size_t replicas = std::clamp<size_t>(admin.CountBrokers(interrupt), 1, kReplicasMax);
  settings.insert({{"min.insync.replicas", std::to_string(std::max<size_t>(replicas - 1, 1))},
                   {"unclean.leader.election.enable", "false"},
                   {"message.timestamp.type", "LogAppendTime"}});
  if (admin.Create(topic, {.partitions = partitions, .replicas = replicas}, settings, interrupt)) {
    LogInfo(fmt::format("created the Kafka topic {}: partitions {}, replicas {}", topic, partitions, replicas));
  }
  throw Error(ErrorKind::kUnavailable, fmt::format("Kafka does not show the new topic {}", topic));
}

FoundTopic AwaitTopic(KafkaAdmin& admin, const KafkaCluster& cluster, const std::string& topic, uint32_t partitions,
                      const TopicSettings& settings, const Interrupt& interrupt) {
  stream::CheckKafkaTopic(topic);
  const Clock::time_point deadline = Clock::now() + std::chrono::milliseconds(cluster.patience_ms);
  while (true) {
    try {
      return FindOrCreate(admin, topic, partitions, settings, interrupt);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kUnavailable) throw;
      if (Clock::now() >= deadline) {
        throw Error(ErrorKind::kUnavailable, fmt::format("{} (brokers: {})", error.what(), cluster.brokers));
      }
    }
    std::this_thread::sleep_for(5 * kWaitSlice);
    interrupt.Check();
  }
}

// Checks what both topics need.
TopicFacts FactsOfTopic(const std::string& topic, const FoundTopic& found) {
  RequireSetting(topic, found.settings, "unclean.leader.election.enable", "false",
                 "a change of leader can lose acknowledged writes");
  if (found.shape.replicas >= kReplicasMax && NumberIn(found.settings, "min.insync.replicas", 2) < 2) {
    LogWarning(fmt::format("{} has min.insync.replicas=1, so an acknowledged write may be on one broker only", topic));
  }
  const int64_t batch_bytes = NumberIn(found.settings, "max.message.bytes", kUsualBatchBytes);
  if (batch_bytes < kBatchBytesMin) {
    FailUnfit(topic, fmt::format("has max.message.bytes={}; set it to at least {}", batch_bytes, kBatchBytesMin));
  }
  return {.name = topic,
          .shape = found.shape,
          .batch_bytes_max = static_cast<size_t>(std::min(batch_bytes, kBatchBytesMax))};
}

}  // namespace

int64_t RetentionIn(const TopicSettings& settings, int64_t unknown_ms) {
  const int64_t retention_ms = NumberIn(settings, "retention.ms", unknown_ms);
  return retention_ms < 0 ? kForeverMs : std::min(retention_ms, kForeverMs);
}

TopicFacts PrepareLogTopic(KafkaAdmin& admin, const KafkaCluster& cluster, const Interrupt& interrupt) {
  if (cluster.partitions > kClusterPartitionsMax || cluster.retention_ms < kRetentionMsMin) {
    throw Error(ErrorKind::kBadInput, fmt::format("a cluster's log has at most {} partitions, and is kept at least {}",
                                                  kClusterPartitionsMax, FormatDuration(kRetentionMsMin)));
  }
  const std::string topic = cluster.LogTopic();
  const FoundTopic found =
      AwaitTopic(admin, cluster, topic, cluster.partitions == 0 ? kUsualClusterPartitions : cluster.partitions,
                 {{"cleanup.policy", "delete"},
                  {"retention.ms", std::to_string(cluster.retention_ms)},
                  {"retention.bytes", "-1"},
                  // Only whole segments are dropped.
                  {"segment.ms", std::to_string(cluster.retention_ms / 4)}},
                 interrupt);
  const uint32_t partitions = found.shape.partitions;
  if (cluster.partitions != 0 && partitions != cluster.partitions) {
    FailUnfit(topic, fmt::format("has {} partitions, not {}; a cluster's number never changes", partitions,
                                 cluster.partitions));
  }
  if (partitions > kClusterPartitionsMax) {
    FailUnfit(topic, fmt::format("has {} partitions, and a cluster at most {}", partitions, kClusterPartitionsMax));
  }
  RequireSetting(topic, found.settings, "cleanup.policy", "delete", "it can drop samples that are not stored yet");
  RequireSetting(topic, found.settings, "retention.bytes", "-1", "it can drop samples before their time");
  TopicFacts facts = FactsOfTopic(topic, found);
  facts.retention_ms = RetentionIn(found.settings, cluster.retention_ms);
  if (facts.retention_ms < kRetentionMsMin) {
    FailUnfit(topic, fmt::format("has retention.ms={}; set it to at least {}", facts.retention_ms, kRetentionMsMin));
  }
  return facts;
}

TopicFacts PrepareOwnersTopic(KafkaAdmin& admin, const KafkaCluster& cluster, const Interrupt& interrupt) {
  const std::string topic = cluster.OwnersTopic();
  // A node reads all of it when it starts, and the newest segment is never compacted.
  const FoundTopic found =
      AwaitTopic(admin, cluster, topic, 1,
                 {{"cleanup.policy", "compact"}, {"segment.ms", std::to_string(10 * kMinuteMs)}}, interrupt);
  if (found.shape.partitions != 1) FailUnfit(topic, fmt::format("has {} partitions, not 1", found.shape.partitions));
  RequireSetting(topic, found.settings, "cleanup.policy", "compact", "it forgets what was announced");
  TopicFacts facts = FactsOfTopic(topic, found);
  facts.is_compacted = true;
  return facts;
}

}  // namespace kiln::cluster
