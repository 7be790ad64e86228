#include "cluster/log/topic_watch.h"

#include <absl/cleanup/cleanup.h>
#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace kiln::cluster {
namespace {

constexpr std::chrono::seconds kPatrolInterval{2};
constexpr int kPatrolsPerRetentionCheck = 30;

}  // namespace

TopicWatch::TopicWatch(KafkaAdmin& admin, TopicFacts facts, int64_t patience_ms)
    : admin_(admin),
      facts_(std::move(facts)),
      patience_(patience_ms),
      handle_(OpenTopicHandle(admin.client(), facts_.name)),
      ends_(facts_.shape.partitions),
      retention_ms_(facts_.retention_ms),
      answering_([this] { AnswerCallers(); }),
      patrolling_([this] { Patrol(); }) {}

TopicWatch::~TopicWatch() {
  {
    const std::lock_guard lock(mutex_);
    is_stopping_ = true;
  }
  wanted_.notify_all();
  stopped_.notify_all();
  answering_.join();
  patrolling_.join();
}

Interrupt TopicWatch::UntilStopped() {
  return {0, [this] {
            const std::lock_guard lock(mutex_);
            return is_stopping_;
          }};
}

std::vector<int64_t> TopicWatch::EndOffsets(const Interrupt& interrupt) {
  const Clock::time_point deadline = Clock::now() + patience_;
  std::unique_lock lock(mutex_);
  const uint64_t request = last_wanted_ = last_begun_ + 1;
  ++callers_;
  const absl::Cleanup leave = [&] {
    if (!lock) lock.lock();
    --callers_;
  };
  wanted_.notify_one();
  while (!answered_.wait_for(lock, kWaitSlice, [&] { return last_answered_ >= request || !replacement_.empty(); })) {
    if (Clock::now() >= deadline) {
      throw Error(ErrorKind::kUnavailable,
                  failure_.empty() ? fmt::format("Kafka does not tell the end of {}", facts_.name) : failure_);
    }
    lock.unlock();
    interrupt.Check();
    lock.lock();
  }
  if (!replacement_.empty()) throw Error(ErrorKind::kCorrupt, replacement_);
  return ends_;
}

void TopicWatch::AnswerCallers() {
  const Interrupt interrupt = UntilStopped();
  std::unique_lock lock(mutex_);
  while (true) {
    wanted_.wait(lock, [this] { return is_stopping_ || (callers_ > 0 && last_wanted_ > last_answered_); });
    if (is_stopping_) return;
    const uint64_t request = ++last_begun_;
    lock.unlock();
    try {
      const std::vector<int64_t> ends = admin_.ListEnds(facts_.name, facts_.shape.partitions, interrupt);
      lock.lock();
      for (size_t i = 0; i < ends.size(); ++i) ends_[i] = std::max(ends_[i], ends[i]);
      last_answered_ = request;
      failure_.clear();
      answered_.notify_all();
    } catch (const std::exception& error) {
      lock.lock();
      failure_ = error.what();
      if (stopped_.wait_for(lock, kWaitSlice, [this] { return is_stopping_; })) return;
      lock.unlock();
      RefreshLeaders(admin_.client(), handle_.get());
      lock.lock();
    }
  }
}

void TopicWatch::NoteAcknowledged(uint32_t partition, int64_t end) {
  const std::lock_guard lock(mutex_);
  ends_[partition] = std::max(ends_[partition], end);
}

void TopicWatch::RequireSameTopic() const {
  const std::lock_guard lock(mutex_);
  if (!replacement_.empty()) throw Error(ErrorKind::kCorrupt, replacement_);
}

bool TopicWatch::VerifySameTopic(const Interrupt& interrupt) {
  std::optional<TopicShape> shape;
  try {
    shape = admin_.Describe(facts_.name, interrupt);
    if (!shape) WarnOfKafka(fmt::format("the topic {} is missing", facts_.name));
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kCanceled) WarnOfKafka(error.what());
  }
  if (shape && shape->id != facts_.shape.id) {
    const std::lock_guard lock(mutex_);
    replacement_ = fmt::format(
        "the Kafka topic {} has been made anew or has got more partitions, so its offsets mean something else: it was "
        "{}, and is {}",
        facts_.name, facts_.shape.id, shape->id);
  }
  RequireSameTopic();
  return shape.has_value();
}

int64_t TopicWatch::retention_ms() const {
  const std::lock_guard lock(mutex_);
  return retention_ms_;
}

void TopicWatch::Patrol() {
  const Interrupt interrupt = UntilStopped();
  for (int64_t patrols = 1;; ++patrols) {
    if (std::unique_lock lock(mutex_); stopped_.wait_for(lock, kPatrolInterval, [this] { return is_stopping_; }))
      return;
    try {
      if (!VerifySameTopic(interrupt) || facts_.is_compacted || patrols % kPatrolsPerRetentionCheck != 0) continue;
      const std::optional<TopicSettings> settings = admin_.SettingsOf(facts_.name, interrupt);
      const std::lock_guard lock(mutex_);
      if (settings) retention_ms_ = RetentionIn(*settings, retention_ms_);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kCanceled) WarnOfKafka(error.what());
      if (error.kind() == ErrorKind::kCorrupt) return;
    }
  }
}

}  // namespace kiln::cluster
