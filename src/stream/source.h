#pragma once

#include <any>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "model/delivery.h"
#include "stream/metrics.h"

// What the consumer needs of a broker.
namespace kiln::stream {

using Clock = std::chrono::steady_clock;
using Headers = std::vector<std::pair<std::string, std::string>>;

struct Message {
  std::string body;
  std::string key;
  Headers headers;
  int64_t time_ms = 0;
  StreamPosition position;
  std::any receipt;  // For Partition::Acknowledge.
};

// One ordered stream, for as long as it is this consumer's. None of its methods waits.
class Partition {
 public:
  Partition(std::string topic, int32_t number) : topic_(std::move(topic)), number_(number) {}
  virtual ~Partition() = default;

  // These three may be called from any thread.
  const std::string& topic() const { return topic_; }
  int32_t number() const { return number_; }
  // The position as the broker's users write it.
  virtual std::string Offset(StreamPosition position) const = 0;

  // Null if no message has arrived.
  virtual const Message* Peek() = 0;
  // What Peek has just shown.
  virtual Message Take() = 0;
  // Whether the broker has, or may have, messages that have not arrived yet.
  virtual bool IsBehind() = 0;
  // As Deliveries wants it. Known once Peek has shown a message, and the same from then on.
  virtual const std::string& StreamName() const = 0;
  // This message and those before it need never be delivered again. Harmless if the partition has moved on to another.
  virtual void Acknowledge(const Message& message) = 0;

 private:
  const std::string topic_;
  const int32_t number_;
};

// Where bad messages go. Counts them in Metrics as the broker answers. For one thread, which need not be the source's.
class DeadLetters {
 public:
  virtual ~DeadLetters() = default;
  // Does not wait. A letter is lost if too many are unanswered.
  virtual void Send(const Message& letter) = 0;
  // True once the broker has taken or refused every letter.
  virtual bool Await(std::chrono::milliseconds timeout) = 0;
};

// Ends one thread's wait, or its next. Thread-safe.
class Wakeup {
 public:
  void Notify() {
    const std::lock_guard lock(mutex_);
    is_notified_ = true;
    changed_.notify_one();
  }
  void WaitUntil(Clock::time_point deadline) {
    std::unique_lock lock(mutex_);
    changed_.wait_until(lock, deadline, [this] { return is_notified_; });
    is_notified_ = false;
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  bool is_notified_ = false;
};

// What the threads of a client library may touch, even after the source has gone.
struct Shared {
  Wakeup wakeup;  // Notified when a message arrives, or Serve has work.
  Metrics metrics;
};

// A member of a consumer group. It fetches a bounded amount ahead, so not taking messages pauses it. Not thread-safe.
class Source {
 public:
  virtual ~Source() = default;

  const std::shared_ptr<Shared>& shared() const { return shared_; }

  // Joins the group and stays in it, passes acknowledgements on and measures the lag. Call it several times a second.
  // It does not wait, and it logs failures and tries again.
  virtual void Serve() = 0;
  // Valid until the next Serve.
  virtual std::span<const std::shared_ptr<Partition>> partitions() const = 0;
  // Null if there is no topic for them.
  virtual DeadLetters* dead_letters() = 0;
  // Passes the last acknowledgements on and leaves the group, or gives up after kCloseTime.
  virtual void Close() = 0;

  static constexpr std::chrono::seconds kCloseTime{2};

 private:
  const std::shared_ptr<Shared> shared_ = std::make_shared<Shared>();
};

// What to read, from either kind of broker.
struct Subscription {
  std::vector<std::string> topics;
  std::string group = "kiln";
  std::string dead_letter_topic;  // Empty for none.
};

}  // namespace kiln::stream
