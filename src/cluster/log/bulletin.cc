#include "cluster/log/bulletin.h"

#include <absl/strings/str_cat.h>
#include <fmt/format.h>

#include <utility>

#include "base/error.h"

namespace kiln::cluster {

Bulletin::Bulletin(const KafkaCluster& cluster, const NodeFacts& self, uint64_t process, const Interrupt& interrupt,
                   std::function<void()> on_news)
    : node_(self.id),
      process_(process),
      patience_(cluster.patience_ms),
      on_news_(std::move(on_news)),
      admin_(cluster),
      partitions_(PrepareLogTopic(admin_, cluster, interrupt).shape.partitions),
      facts_(PrepareOwnersTopic(admin_, cluster, interrupt)),
      watch_(admin_, facts_, cluster.patience_ms),
      writer_(cluster, facts_),
      fetchers_(cluster, facts_),
      thread_([this] { ReadOn(); }) {}

Bulletin::~Bulletin() {
  is_stopping_ = true;
  thread_.join();
}

int64_t Bulletin::Post(std::string_view kind, std::string_view name, std::string_view bytes,
                       const Interrupt& interrupt) {
  watch_.RequireSameTopic();
  const std::string key = absl::StrCat(kind, name);
  const KeyedMessage message = {0, key, bytes};
  return writer_.Append({&message, 1}, interrupt).front() + 1;
}

void Bulletin::AwaitPosition(int64_t offset, const Interrupt& interrupt) const {
  const Clock::time_point deadline = Clock::now() + patience_;
  for (; Clock::now() < deadline; interrupt.Check()) {
    std::unique_lock lock(mutex_);
    if (advanced_.wait_for(lock, kWaitSlice, [&] { return reading_.position >= offset; })) return;
    if (!reading_.failure.empty()) throw Error(ErrorKind::kUnavailable, reading_.failure);
  }
  throw Error(ErrorKind::kUnavailable, fmt::format("cannot read the Kafka topic {} to its end", facts_.name));
}

void Bulletin::ReadOn() {
  try {
    while (!is_stopping_) {
      const std::vector<KeyedEntry> entries = reader_.Read(5 * kWaitSlice.count());
      {
        const std::lock_guard lock(mutex_);
        if (std::exchange(reading_.position, reader_.position()) == reader_.position()) continue;
        for (const KeyedEntry& keyed : entries) Apply(keyed);
      }
      advanced_.notify_all();
      on_news_();
    }
  } catch (const std::exception& error) {
    {
      const std::lock_guard lock(mutex_);
      reading_.failure = error.what();
    }
    on_news_();
  }
}

void Bulletin::Apply(const KeyedEntry& keyed) {
  try {
    reading_.directory.Apply(keyed.key, keyed.entry);
  } catch (const Error& error) {
    return WarnOfKafka(
        fmt::format("offset {} of {} is passed over: {}", keyed.entry.offset, facts_.name, error.what()));
  }
  if (!keyed.key.ends_with(node_)) return;
  const std::string_view kind = std::string_view(keyed.key).substr(0, keyed.key.size() - node_.size());
  if (kind == kCallKey) ++reading_.challenges;
  const Announcement* const announcement = reading_.directory.Find(node_);
  if (kind == kNodeKey && announcement != nullptr) HearOwnId(*announcement, keyed.entry.offset);
}

void Bulletin::HearOwnId(const Announcement& announcement, int64_t offset) {
  const int64_t birth = announcement.birth != 0 ? announcement.birth : offset + 1;
  if (announcement.process == process_) {
    reading_.birth = birth;
  } else if (reading_.birth == 0) {
    reading_.has_predecessor = !announcement.has_stopped;
  } else if (birth < reading_.birth) {
    ++reading_.challenges;
  } else {
    reading_.failure = fmt::format("the process at {} has taken the node id {}; give each node its own",
                                   announcement.facts.url, node_);
  }
}

}  // namespace kiln::cluster
