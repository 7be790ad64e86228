#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "ingest/report.h"
#include "model/delivery.h"
#include "stream/source.h"

namespace kiln::stream {

// A message on its way to the store.
struct Taken {
  std::shared_ptr<Partition> partition;
  std::string stream_name;
  Message message;
  std::string fault;    // What the decoder rejected. The reading thread's, until the message is finished.
  std::string refusal;  // What the store rejected. The writing thread's.
};

// The events of some messages, as one write. Not thread-safe.
class MicroBatch {
 public:
  // One of the batches that a message decodes to. Nearly all messages have one, but the parts of a large one may be
  // written at different times. So later parts count as streams of their own, in which positions ascend too.
  struct Part {
    std::shared_ptr<Taken> taken;
    size_t number = 0;
  };

  void Add(Part part, const Batch& events) { Add(std::move(part), events, 0, events.events()); }
  // Once this micro-batch and those before it are stored, all of the message is.
  void Finish(std::shared_ptr<Taken> taken, const ingest::Report& report);

  // The parts from `begin` to `end`, and no finished message.
  MicroBatch Slice(size_t begin, size_t end) const;

  bool empty() const { return parts_.empty() && finished_.empty(); }
  // Of the messages or of their events, whichever take more.
  size_t bytes() const;

  const Batch& batch() const { return batch_; }
  const Deliveries& deliveries() const { return deliveries_; }
  std::span<const Part> parts() const { return parts_; }
  std::span<const std::shared_ptr<Taken>> finished() const { return finished_; }
  // The counts of the finished messages.
  const ingest::Report& report() const { return report_; }

 private:
  using Positions = absl::flat_hash_map<size_t, uint32_t>;  // By the hash of a text.

  void Add(Part part, const Batch& from, size_t events_begin, size_t events_end);
  uint32_t Place(std::string_view text, StringList& list, Positions& positions);

  Batch batch_;
  Deliveries deliveries_;
  std::vector<Part> parts_;  // One for each message of `deliveries_`.
  std::vector<std::shared_ptr<Taken>> finished_;
  ingest::Report report_;
  size_t message_bytes_ = 0;
  size_t text_bytes_ = 0;

  Positions label_positions_;
  Positions metric_positions_;
  absl::flat_hash_map<std::string, uint32_t> stream_positions_;
  std::vector<uint32_t> moved_labels_;  // Where the entries of the batch being added went.
  std::vector<uint32_t> moved_metrics_;
};

}  // namespace kiln::stream
