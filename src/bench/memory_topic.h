#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "model/delivery.h"
#include "stream/consumer.h"
#include "tuning/batch_tuner.h"

namespace kiln::bench {

// A topic whose messages are made as they are read, and the real consumer that reads it. Methods throw kInternal if the
// consumer stands still for a minute. Not thread-safe.
class MemoryTopic {
 public:
  static constexpr uint64_t kMessageSamples = 400;

  // Borrows both.
  MemoryTopic(DeliverySink& sink, tuning::BatchTuner& tuner);

  // Publishes a message, and returns the seconds until it is acknowledged.
  double TimeOneMessage();
  // Gives the topic an endless backlog, and returns the seconds that each message takes over about `seconds`.
  double TimeBacklog(double seconds);
  // Stops the consumer, and returns how many messages it has acknowledged.
  uint64_t Close();

 private:
  class Log;
  class Reader;

  std::shared_ptr<Log> log_;
  std::shared_ptr<stream::Shared> shared_;
  std::optional<stream::Consumer> consumer_;
};

}  // namespace kiln::bench
