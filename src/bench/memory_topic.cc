#include "bench/memory_topic.h"

#include <atomic>
#include <condition_variable>
#include <mutex>

#include "base/error.h"
#include "bench/event_body.h"
#include "bench/fleet_store.h"

namespace kiln::bench {

class MemoryTopic::Log : public stream::Partition {
 public:
  Log() : Partition("bench", 0) {}

  std::string Offset(StreamPosition position) const override { return std::to_string(position.low); }
  const stream::Message* Peek() override {
    if (!next_ && made_ < published) {
      const int64_t time_ms = HistoryOf(kDayMs).min_ms + static_cast<int64_t>(made_);
      body_.Renew(time_ms);
      next_ = {.body = std::string(body_.bytes()), .time_ms = time_ms, .position = {.low = made_++}};
    }
    return next_ ? &*next_ : nullptr;
  }
  stream::Message Take() override { return *std::exchange(next_, std::nullopt); }
  bool IsBehind() override { return false; }
  const std::string& StreamName() const override { return topic(); }
  void Acknowledge(const stream::Message& message) override {
    const std::lock_guard lock(mutex_);
    acknowledged_ = message.position.low + 1;
    changed_.notify_one();
  }

  // Waits until at least `count` messages are acknowledged, and returns how many are.
  uint64_t AwaitAcknowledged(uint64_t count) {
    std::unique_lock lock(mutex_);
    if (!changed_.wait_for(lock, std::chrono::minutes(1), [&] { return acknowledged_ >= count; })) {
      throw Error(ErrorKind::kInternal, "the consumer has acknowledged nothing for a minute");
    }
    return acknowledged_;
  }

  std::atomic<uint64_t> published = 0;

 private:
  EventBody body_{{.fields = 2, .devices = kMessageSamples / 2}};
  uint64_t made_ = 0;
  std::optional<stream::Message> next_;

  std::mutex mutex_;
  std::condition_variable changed_;
  uint64_t acknowledged_ = 0;
};

class MemoryTopic::Reader : public stream::Source {
 public:
  explicit Reader(std::shared_ptr<stream::Partition> partition) : partition_(std::move(partition)) {}

  void Serve() override {}
  std::span<const std::shared_ptr<stream::Partition>> partitions() const override { return {&partition_, 1}; }
  stream::DeadLetters* dead_letters() override { return nullptr; }
  void Close() override {}

 private:
  std::shared_ptr<stream::Partition> partition_;
};

MemoryTopic::MemoryTopic(DeliverySink& sink, tuning::BatchTuner& tuner) : log_(std::make_shared<Log>()) {
  auto reader = std::make_unique<Reader>(log_);
  shared_ = reader->shared();
  consumer_.emplace(std::move(reader), sink, stream::ConsumerOptions{.batch_tuner = &tuner});
}

double MemoryTopic::TimeOneMessage() {
  const Stopwatch stopwatch;
  const uint64_t published = ++log_->published;
  shared_->wakeup.Notify();
  log_->AwaitAcknowledged(published);
  return stopwatch.Seconds();
}

// From one acknowledgement to another, once the micro-batches that were under way have passed.
double MemoryTopic::TimeBacklog(double seconds) {
  log_->published = UINT64_MAX;
  shared_->wakeup.Notify();
  uint64_t first = log_->AwaitAcknowledged(0);
  for (int i = 0; i < 2; ++i) first = log_->AwaitAcknowledged(first + 1);
  const Stopwatch stopwatch;
  uint64_t last = first;
  while (last == first || stopwatch.Seconds() < seconds) last = log_->AwaitAcknowledged(last + 1);
  return stopwatch.Seconds() / static_cast<double>(last - first);
}

uint64_t MemoryTopic::Close() {
  consumer_.reset();
  return log_->AwaitAcknowledged(0);
}

}  // namespace kiln::bench
