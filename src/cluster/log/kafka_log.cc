#include "cluster/log/kafka_log.h"

#include <utility>

#include "base/error.h"
#include "cluster/log/topic_reader.h"
#include "cluster/log/topic_writer.h"

namespace kiln::cluster {
namespace {

class KafkaLogReader : public LogReader {
 public:
  KafkaLogReader(Fetchers& fetchers, TopicWatch& watch, uint32_t partition, int64_t offset)
      : reader_(fetchers, watch, partition, offset) {}

  std::vector<LogEntry> Read(int64_t wait_ms) override {
    std::vector<LogEntry> entries;
    for (KeyedEntry& keyed : reader_.Read(wait_ms)) entries.push_back(std::move(keyed.entry));
    return entries;
  }
  int64_t position() const override { return reader_.position(); }
  int64_t known_end() const override { return reader_.known_end(); }

 private:
  TopicReader reader_;
};

class KafkaLog : public Log {
 public:
  KafkaLog(const KafkaCluster& cluster, const Interrupt& interrupt)
      : admin_(cluster),
        facts_(PrepareLogTopic(admin_, cluster, interrupt)),
        watch_(admin_, facts_, cluster.patience_ms),
        writer_(cluster, facts_),
        fetchers_(cluster, facts_) {}

  uint32_t partitions() const override { return facts_.shape.partitions; }
  std::string id() const override { return facts_.shape.id; }
  int64_t retention_ms() const override { return watch_.retention_ms(); }
  size_t message_bytes_max() const override { return writer_.value_bytes_max(); }

  void AppendOnce(std::span<const LogMessage> messages) override { AppendBy(&TopicWriter::AppendOnce, messages); }
  std::vector<int64_t> Append(std::span<const LogMessage> messages) override {
    return AppendBy(&TopicWriter::Append, messages);
  }

  std::vector<int64_t> EndOffsets(const Interrupt& interrupt) override { return watch_.EndOffsets(interrupt); }

  std::unique_ptr<LogReader> Read(uint32_t partition, int64_t offset) override {
    KILN_CHECK(offset >= 0);
    return std::make_unique<KafkaLogReader>(fetchers_, watch_, partition, offset);
  }

 private:
  std::vector<int64_t> AppendBy(decltype(&TopicWriter::Append) append, std::span<const LogMessage> messages) {
    watch_.RequireSameTopic();
    std::vector<KeyedMessage> keyed;
    keyed.reserve(messages.size());
    for (const LogMessage& message : messages) keyed.push_back({message.partition, facts_.shape.id, message.bytes});
    std::vector<int64_t> offsets = (writer_.*append)(keyed, {});
    for (size_t i = 0; i < offsets.size(); ++i) watch_.NoteAcknowledged(messages[i].partition, offsets[i] + 1);
    return offsets;
  }

  KafkaAdmin admin_;
  const TopicFacts facts_;
  TopicWatch watch_;
  TopicWriter writer_;
  Fetchers fetchers_;
};

}  // namespace

std::unique_ptr<Log> OpenKafkaLog(const KafkaCluster& cluster, const Interrupt& interrupt) {
  return std::make_unique<KafkaLog>(cluster, interrupt);
}

}  // namespace kiln::cluster
