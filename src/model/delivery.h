#pragma once

#include <compare>
#include <cstdint>
#include <vector>

#include "model/batch.h"

namespace kiln {

// A place in a stream, such as a Kafka offset in `low`.
struct StreamPosition {
  uint64_t high = 0;
  uint64_t low = 0;

  friend auto operator<=>(StreamPosition, StreamPosition) = default;
};

// Says where a batch's events came from. Samples need none of this, since a repeated one is dropped; but live windows
// count events, and must know a redelivery. They count a message only if it lies past all earlier ones of its stream.
struct Deliveries {
  struct Message {
    uint32_t stream = 0;      // A position in `streams`.
    uint32_t events_end = 0;  // Its events run from the end of the message before to here.
    StreamPosition position;
  };

  // A name stands for one ordered stream for good: a topic that is made anew needs another.
  StringList streams;
  std::vector<Message> messages;  // Events after the last one always count.
  // The streams are requests with an Idempotency-Key, of which only the most recent are remembered.
  bool are_requests = false;
};

class DeliverySink {
 public:
  virtual ~DeliverySink() = default;
  // As Sink::Write. If it throws, the same messages can be delivered again, in any batches.
  virtual void Deliver(const Batch& batch, const Deliveries& deliveries) = 0;
};

}  // namespace kiln
